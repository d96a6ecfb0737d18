package leader

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	ct "github.com/hkctl/hkctl/controller/internal/adapter/clusterstate/clustertest"
	"github.com/hkctl/hkctl/controller/internal/adapter/store"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/kube"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// etcd holds the Lease and the Secret, each behind a compare-and-swap.
type etcd struct {
	parts   map[string]kube.Secret
	mu      sync.Mutex
	lease   kube.Lease
	secret  kube.Secret
	version int
}

// apiServer is one control plane's way to etcd.
type apiServer struct {
	kube.Cluster
	*etcd
	cut, losesAnswers atomic.Bool
}

var errCut = errors.New("no answer")

func (a *apiServer) read(version string) error {
	switch {
	case a.cut.Load():
		return errCut
	case version == "":
		return kube.ErrNotFound
	}
	return nil
}

func (a *apiServer) swap(held string, given *string) error {
	switch {
	case a.cut.Load():
		return errCut
	case held != *given:
		return kube.ErrConflict
	}
	a.version++
	*given = strconv.Itoa(a.version)
	return nil
}

func (a *apiServer) GetLease(context.Context, string, string) (kube.Lease, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.lease, a.read(a.lease.Version)
}

func (a *apiServer) SecretNames(context.Context, string, string) ([]string, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Collect(maps.Keys(a.parts)), a.read("any")
}

func (a *apiServer) GetSecret(_ context.Context, _, name string) (kube.Secret, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if name != secretName {
		return a.parts[name], a.read(a.parts[name].Version)
	}
	return a.secret, a.read(a.secret.Version)
}

func (a *apiServer) PutLease(_ context.Context, next kube.Lease) (_ kube.Lease, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err = a.swap(a.lease.Version, &next.Version); err == nil {
		a.lease = next
	}
	return next, err
}

func (a *apiServer) PutSecret(_ context.Context, next kube.Secret) (_ kube.Secret, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if next.Name != secretName {
		if err = a.swap(a.parts[next.Name].Version, &next.Version); err == nil {
			if a.parts == nil {
				a.parts = map[string]kube.Secret{}
			}
			a.parts[next.Name] = next
		}
		return next, err
	}
	if err = a.swap(a.secret.Version, &next.Version); err == nil {
		if a.secret = next; a.losesAnswers.Load() {
			return kube.Secret{}, errCut
		}
	}
	return next, err
}

type controller struct {
	*clusterstate.Shared
	api    *apiServer
	acting atomic.Bool
}

func (c *controller) change(t *testing.T) error {
	return c.Store.Update(t.Context(), func(r *hkctlv1.Record) error { r.Attempt++; return nil })
}

// elect runs two controllers of a cluster whose sole writer is the first. No node has an address, so neither dials.
func elect(t *testing.T, controlPlanes int) (first, second *controller) {
	held := new(etcd)
	start := func(name string) *controller {
		c := &controller{api: &apiServer{etcd: held}}
		c.Shared = ct.New(t, controlPlanes, 0, func(s *ct.Scene) {
			s.Writer, s.Seen.Standing.Active = ct.CP1, false
			for _, n := range s.Nodes {
				n.Server = &hkctlv1.Server{Id: n.GetServer().GetId()}
			}
		}).Start(c.api)
		c.SetSelf(name)
		c.Store.SetCommit(nil)
		ct.Background(t, func(ctx context.Context) {
			Election{Shared: c.Shared}.Run(ctx, func(ctx context.Context) { c.acting.Store(true); <-ctx.Done(); c.acting.Store(false) })
		})
		return c
	}
	first, second = start(ct.CP1), start(ct.CP2)
	time.Sleep(time.Minute)
	if !first.acting.Load() || second.acting.Load() || !errors.Is(second.change(t), store.ErrReadOnly) {
		t.Fatal("the first controller is not the only active one")
	}
	return first, second
}

func TestACutOffHolderStopsBeforeAnotherTakesOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second := elect(t, 3)
		ct.Must(t, first.change(t))
		first.api.cut.Store(true)
		cutAt := time.Now()
		if err := first.change(t); !errors.Is(err, store.ErrReadOnly) || time.Since(cutAt) > 10*time.Second {
			t.Errorf("a change without etcd got %v after %s", err, time.Since(cutAt))
		}
		if time.Sleep(time.Until(cutAt.Add(12 * time.Second))); first.acting.Load() || second.acting.Load() {
			t.Error("there is no gap between the two terms")
		}
		time.Sleep(6 * time.Second)
		if view := second.Store.View(); !second.acting.Load() || view.GetActive() != ct.CP2 || view.GetAttempt() != 2 {
			t.Errorf("after the Lease ran out, %s is active, at attempt %d", view.GetActive(), view.GetAttempt())
		}
		first.api.cut.Store(false)
		if time.Sleep(time.Minute); first.acting.Load() || first.Store.View().GetActive() != ct.CP2 {
			t.Error("the first controller does not follow once it is back")
		}
	})
}

func TestALeavingHolderHandsOverAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second := elect(t, 3)
		ct.Must(t, first.Store.UpdateNode(t.Context(), ct.CP1, func(n *hkctlv1.NodeRecord) { node.Retire(n) }))
		if time.Sleep(3 * time.Second); first.acting.Load() || !second.acting.Load() {
			t.Error("the second controller has not taken over")
		}
	})
}

func TestAWriteWhoseAnswerIsLostCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second := elect(t, 3)
		first.api.losesAnswers.Store(true)
		ct.Must(t, errors.Join(first.change(t), first.change(t)))
		if time.Sleep(2 * time.Second); second.Store.View().GetAttempt() != 3 {
			t.Errorf("the follower has attempt %d, want 3", second.Store.View().GetAttempt())
		}
	})
}

func TestASoleWriterWorksWithoutKubernetes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second := elect(t, 2)
		first.api.cut.Store(true)
		time.Sleep(time.Minute)
		if err := first.change(t); err != nil || second.acting.Load() {
			t.Errorf("its change got %v; the other is active: %t", err, second.acting.Load())
		}
	})
}
