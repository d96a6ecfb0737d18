package bootstrap

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/slots"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// startEvery is how often servers that were created stopped are looked for.
const startEvery = 2 * time.Second

// wave is the servers that are ordered beside the first control plane, so that all boot at once. It is only a head
// start: the claim names them all, and the controller orders those that are missing and reports what stands in the way.
type wave struct {
	name  hetznerdata.Wave
	state hetznerdata.WaveState
	// address is the first control plane's, as the orders under way have it.
	address string
	// first is its node, and lacking are the others. Record is the one in which they have their slots.
	first   *hkctlv1.NodeRecord
	lacking []*hkctlv1.NodeRecord
	record  *hkctlv1.Record

	cancel        context.CancelFunc
	nats, running sync.WaitGroup

	mu sync.Mutex
	// made has the servers of this run and of earlier ones, by name.
	made map[string]*hetznerapi.Server
}

// stop returns once no order is under way.
func (w *wave) stop() {
	if w.cancel != nil {
		w.cancel()
	}
	w.running.Wait()
}

func (w *wave) servers() map[string]*hetznerapi.Server {
	w.mu.Lock()
	defer w.mu.Unlock()
	return maps.Clone(w.made)
}

func (w *wave) add(name string, server *hetznerapi.Server) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.made[name] = server
}

// derive returns a secret that is the same in every run of a job, and that no server can work out from its own user data.
func (j Job) derive(purpose string) string {
	mac := hmac.New(sha256.New, []byte(j.Saved.Operator.Key))
	mac.Write([]byte(j.Saved.Setup.FirstToken + " " + purpose))
	return hex.EncodeToString(mac.Sum(nil))
}

// token returns the join token of a server other than the first.
func (r *run) token(name string) string {
	if pool, ok := hetznerdata.Pool(r.Cluster, spec.NATPool); ok && name == r.serverName(pool) {
		return r.Saved.Setup.NATToken
	}
	return r.derive("token " + name)
}

// beginWave orders the other servers in the background, once it is known where they find the first. It may be repeated.
func (r *run) beginWave(ctx context.Context, pool spec.Pool, first *hetznerapi.Server) (err error) {
	w, address := &r.wave, r.addressOf(first)
	if first.Labels[hetznerdata.LabelWave] != string(w.name) {
		return nil // Another restore made it, or an older hkctl.
	}
	// Before its address is known too: only a server that is still being made is sure never to have been claimed.
	if w.first.GetServer().GetId() != first.GetId() {
		w.stop()
		r.planWave(pool, first)
		if w.address = ""; len(w.lacking)+len(w.made) == 0 {
			return nil
		}
		to := hetznerdata.WaveUnknown
		if first.Status == hetznerdata.StatusInitializing {
			to = hetznerdata.WaveOpen
		}
		if w.state, err = provision.AdvanceWave(ctx, r.Hetzner, r.infrastructure.GetSshKeyId(), w.name, to); err != nil {
			return err
		}
	}
	if w.state != hetznerdata.WaveOpen || len(w.lacking) == 0 || address == "" || address == w.address {
		return nil
	}
	w.stop()
	r.Progress.Step("creating server %s, and %d more beside it", first.Name, len(w.lacking))
	w.address = address
	ctx, w.cancel = context.WithCancel(ctx)
	w.nats.Add(1)
	w.running.Go(func() {
		// In this order, so that a quota leaves out workers.
		r.orderAll(ctx, hkctlv1.Role_ROLE_NAT)
		w.nats.Done()
		r.orderAll(ctx, hkctlv1.Role_ROLE_CONTROL_PLANE)
		r.orderAll(ctx, hkctlv1.Role_ROLE_WORKER)
		if hetznerdata.ChoosesSubnet(r.Cluster) {
			r.startStopped(ctx)
		}
	})
	return nil
}

// planWave names the servers, as the controller would.
func (r *run) planWave(pool spec.Pool, first *hetznerapi.Server) {
	w := &r.wave
	w.first, w.record = node.OnServer(first, pool), &hkctlv1.Record{Name: r.Cluster.Name}
	if r.restored != nil {
		w.record = record.Clone(r.restored)
	}
	w.lacking = node.Lacking(w.record, r.Cluster, w.first, r.survivors)
	if len(r.survivors) == 0 {
		return
	}
	// Survivors know only the lost control planes' private addresses, so one must stay free for the first.
	w.lacking = slices.DeleteFunc(w.lacking, func(n *hkctlv1.NodeRecord) bool { return !node.IsControlPlane(n) })
	if len(r.privateIPs) > 0 {
		w.lacking = w.lacking[:min(len(w.lacking), len(r.privateIPs)-1)]
	}
}

// orderAll orders the missing servers of one role at once. It keeps no error, since the controller tries again.
func (r *run) orderAll(ctx context.Context, role hkctlv1.Role) {
	var orders sync.WaitGroup
	defer orders.Wait()
	made := r.wave.servers()
	hasNAT := r.Cluster.Network.NAT == nil || r.natSurvives()
	siblings := map[string]map[string]string{r.wave.first.GetPool(): {r.wave.first.GetName(): r.wave.first.GetServer().GetLocation()}}
	for _, n := range r.wave.lacking {
		if siblings[n.GetPool()] == nil {
			siblings[n.GetPool()] = map[string]string{}
		}
		if server := made[n.GetName()]; server != nil {
			siblings[n.GetPool()][n.GetName()], hasNAT = server.GetLocation(), hasNAT || node.IsNAT(n)
		}
	}
	for _, n := range r.wave.lacking {
		pool, _ := hetznerdata.Pool(r.Cluster, n.GetPool())
		if n.GetRole() != role || made[n.GetName()] != nil || !pool.PublicIPv4.On() && !hasNAT {
			continue
		}
		orders.Go(func() {
			order := r.orderBeside(pool, n.GetName(), r.wave.address)
			order.Siblings, order.Slot = siblings[pool.Name], node.SlotOf(r.wave.record, n)
			var err error
			if order.PrimaryIPs, err = provision.Inheritable(ctx, r.Hetzner, r.Saved.ID, slots.PrimaryIPs(order.Slot, pool)); err != nil {
				return
			}
			// A server of that name may be an older one of the cluster's, which a listing left out.
			if server, _ := r.creator.CreateServer(ctx, order); server != nil && hetznerdata.WaveOf(server) == r.wave.name {
				r.wave.add(n.GetName(), server)
			}
		})
	}
}

// orderBeside returns the order for a server that finds the first control plane at an address.
func (r *run) orderBeside(pool spec.Pool, name, address string) provision.Order {
	order := r.order(pool, name)
	order.UserDataFor, order.Wave = r.userDataBeside(pool, name, address), r.wave.name.Dialling(address)
	return order
}

// startStopped attaches and starts the servers that had to be created stopped, as Hetzner finishes them.
func (r *run) startStopped(ctx context.Context) {
	var starts sync.WaitGroup
	defer starts.Wait()
	for waiting := r.wave.servers(); len(waiting) > 0 && sleep.For(ctx, startEvery); {
		listed, err := r.Hetzner.Servers(ctx, hetznerdata.Selector(r.Saved.ID)+","+hetznerdata.LabelWave+"="+r.wave.name.Dialling(r.wave.address))
		if err != nil {
			return
		}
		unfinished := map[string]*hetznerapi.Server{}
		for _, server := range listed {
			switch {
			case waiting[server.Name] == nil || server.Name == r.neededNAT():
			case server.Busy || server.Status == hetznerdata.StatusInitializing:
				unfinished[server.Name] = server
			case server.Status == hetznerdata.StatusOff:
				// The controller starts any that this leaves off.
				starts.Go(func() {
					_, _ = r.creator.Unstick(ctx, r.Cluster, r.infrastructure.GetNetworkId(), node.Unwanted(server))
				})
			}
		}
		waiting = unfinished
	}
}

// closeWave ends the ordering, records at Hetzner that a claim may have been made, and returns the claim's early nodes.
func (r *run) closeWave(ctx context.Context, first *hetznerapi.Server, taken []*hkctlv1.NodeRecord) (early []*hkctlv1.NodeRecord, err error) {
	w := &r.wave
	w.stop()
	if w.state == hetznerdata.WaveOpen {
		if _, err := provision.AdvanceWave(ctx, r.Hetzner, r.infrastructure.GetSshKeyId(), w.name, hetznerdata.WaveClosed); err != nil {
			return nil, err
		}
		w.state = hetznerdata.WaveClosed
	}
	isTaken := func(name string) bool {
		return slices.ContainsFunc(taken, func(n *hkctlv1.NodeRecord) bool { return n.GetName() == name })
	}
	left := w.servers()
	for _, n := range w.lacking {
		switch name, server := n.GetName(), left[n.GetName()]; {
		case isTaken(name):
		case server == nil:
			early = append(early, node.Early(n, nil, pki.HashToken(r.token(name))))
		case r.canJoin(server, first):
			early = append(early, node.Early(n, server.Server, pki.HashToken(r.token(name))))
			delete(left, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(left)) {
		if !isTaken(name) {
			early = append(early, node.Unwanted(left[name]))
		}
	}
	return early, nil
}
