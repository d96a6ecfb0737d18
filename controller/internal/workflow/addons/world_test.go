package addons

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/redact"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/kube"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const hetznerToken = "the-hetzner-token"

// world is a Workflow on a fake cluster of one control plane and one worker, in virtual time.
type world struct {
	*testing.T
	*fakeCluster
	workflow *Workflow
	stop     func()
	spec     *spec.Cluster
	record   *hkctlv1.Record
	view     atomic.Pointer[record.View]

	// The cluster's lock guards these.
	targets     Targets
	targetErr   error
	targetCalls int
	userData    string
}

func inWorld(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, fakeCluster: newFakeCluster(), userData: "#cloud-config"}
		w.spec = &spec.Cluster{
			Name:          "prod",
			ControlPlanes: []spec.Pool{{Name: "cp", Type: "cx23", Location: "fsn1", Count: 1}},
			Workers:       []spec.Pool{{Name: "general", Type: "cx23", Location: "fsn1", Count: 1}},
			Addons:        map[spec.AddonName]spec.Addon{},
		}
		w.record = &hkctlv1.Record{
			ClusterId: "0123456789abcdef", Secrets: &hkctlv1.Secrets{HetznerToken: hetznerToken},
			Infrastructure: &hkctlv1.Infrastructure{NetworkId: 7},
			Revisions:      []*hkctlv1.Revision{{Images: []*hkctlv1.Image{{Name: "microos", Arch: hkctlv1.Arch_ARCH_AMD64, Id: 1}}}},
		}
		w.setNodes(2)
		w.start()
		defer func() { w.stop() }()
		test(w)
	})
}

func (w *world) start() {
	workflow := New(Options{
		Event: func(*hkctlv1.Event) {}, Changed: func() {},
		Redact:       redact.New(w.view.Load).Text,
		PoolUserData: func(*hkctlv1.Record, string) (string, error) { defer w.lock()(); return w.userData, nil },
		Targets: func(context.Context, spec.AddonName, string) (Targets, error) {
			defer w.lock()()
			w.targetCalls++
			return w.targets, w.targetErr
		},
	})
	ctx, cancel := context.WithCancel(w.Context())
	done := make(chan struct{})
	go func() { defer close(done); workflow.Run(ctx) }()
	w.workflow, w.stop = workflow, func() { cancel(); <-done }
}

func (w *world) failOver() {
	w.stop()
	w.start()
	w.set()
}

func (w *world) change(f func()) {
	defer w.lock()()
	f()
}

func (w *world) setNodes(count int) {
	w.change(func() { w.nodes = slices.Repeat([]kube.Node{{Ready: true, ProviderID: "hcloud://1"}}, count) })
	w.change(func() { w.targets = Targets{Healthy: max(count, 1)} }) // As the CCM would.
	w.nodesChanged.Notify()
}

func (w *world) autoscale() {
	w.spec.Workers = append(w.spec.Workers, spec.Pool{Name: "burst", Type: "cx23", Location: "fsn1", Autoscale: &spec.Autoscale{Max: 3}})
}

// set hands over the inputs as they are now, and gives the Workflow a moment.
func (w *world) set() {
	c := w.spec.Clone()
	c.Defaults()
	view := &record.View{Record: proto.CloneOf(w.record), Spec: c}
	w.view.Store(view)
	w.workflow.Set(Inputs{Record: view.Record, Spec: c, Cluster: w.fakeCluster})
	w.pass(2 * replanPause)
}

func (w *world) apply() {
	w.record.Attempt++
	w.set()
}

func (w *world) applyAllowingDelete() {
	w.record.Revisions[0].ApprovedLosses = []*hkctlv1.Loss{loss.Object("PersistentVolumeClaim"), loss.Release("longhorn-system", "longhorn")}
	w.apply()
}

// converge applies, expects readiness, and forgets the writes so far.
func (w *world) converge() {
	w.Helper()
	w.apply()
	w.expectReadyWithin(time.Second)
	w.takeWrites()
}

func (w *world) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (w *world) takeWrites() (writes []string) {
	w.change(func() { writes, w.writes = w.writes, nil })
	return writes
}

// expectWrites ignores order, and the Secrets, which take two writes each.
func (w *world) expectWrites(want ...string) {
	w.Helper()
	got := slices.DeleteFunc(w.takeWrites(), func(write string) bool { return strings.HasPrefix(write, "put ") })
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		w.Fatalf("got the writes %q, want %q", got, want)
	}
}

func (w *world) within(limit time.Duration, what string, holds func(Status) bool) {
	w.Helper()
	for end := time.Now().Add(limit); ; w.pass(50 * time.Millisecond) {
		status := w.workflow.Status()
		if status.Attempt == w.record.GetAttempt() && holds(status) {
			return
		}
		if !time.Now().Before(end) {
			w.Fatalf("not %s within %s: waiting for %q, findings %v", what, limit, status.WaitingFor, status.Findings)
		}
	}
}

func (w *world) expectReadyWithin(limit time.Duration) {
	w.Helper()
	w.within(limit, "ready", func(s Status) bool { return s.Ready && len(s.Findings) == 0 })
}

// expectError waits for an error of the kind that says all of the texts, and wants it to be the only finding.
func (w *world) expectError(limit time.Duration, kind finding.Kind, texts ...string) (found *hkctlv1.Finding) {
	w.Helper()
	w.within(limit, "named as "+kind.Code, func(s Status) bool {
		if s.Ready || len(s.Findings) != 1 || !kind.Is(s.Findings[0]) || !s.Findings.HasError() {
			return false
		}
		found = s.Findings[0]
		return true
	})
	all := fmt.Sprint(found.GetMessage(), found.GetEvidence(), found.GetFix(), found.GetNode())
	for _, text := range texts {
		if !strings.Contains(all, text) {
			w.Errorf("the finding does not say %q: %v", text, found)
		}
	}
	return found
}

func (w *world) expectNoErrorFor(d time.Duration) {
	w.Helper()
	for end := time.Now().Add(d); time.Now().Before(end); w.pass(fastPoll) {
		if found := w.workflow.Status().Findings; found.HasError() {
			w.Fatalf("got %v", found)
		}
	}
}

func (w *world) expectWaitingFor(line string) {
	w.Helper()
	if status := w.workflow.Status(); status.Ready || !slices.Contains(status.WaitingFor, line) {
		w.Fatalf("waiting for %q, want %q among them", status.WaitingFor, line)
	}
}
