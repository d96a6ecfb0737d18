package virtual

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hkctl/hkctl/controller/kube"
	"github.com/hkctl/hkctl/lab"
	"github.com/hkctl/hkctl/lab/labtest"
	"github.com/hkctl/hkctl/lab/scenarios"
	"github.com/hkctl/hkctl/lab/sim/k3smodel"
)

// world is a lab in virtual time.
type world struct {
	*labtest.Lab
	t *testing.T
}

// inWorld runs a scenario in a fresh lab where k3s takes a few seconds to start.
func inWorld(t *testing.T, scenario func(w world)) {
	inLab(t, lab.Options{Delays: lab.Delays{Boot: 2 * time.Second, K3sStart: 2 * time.Second}}, scenario)
}

// seedVariable gives every scenario other latencies. Any text will do.
const seedVariable = "HKCTL_LATENCY_SEED"

// inLab runs a scenario with latencies that follow from its name.
func inLab(t *testing.T, options lab.Options, scenario func(w world)) {
	options.Delays.Seed = 1 + uint64(crc32.ChecksumIEEE([]byte(t.Name()+os.Getenv(seedVariable))))
	inExactLab(t, options, scenario)
}

// inExactLab runs a scenario with no delays but those of options, and holds it to invariant 16.
func inExactLab(t *testing.T, options lab.Options, scenario func(w world)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := world{labtest.Start(t, options), t}
		defer func() {
			for _, disruption := range w.Undrained() {
				t.Errorf("invariant 16: %s", disruption)
			}
		}()
		scenario(w)
	})
}

// cluster returns a cluster file; more is added at its top level.
func cluster(controlPlanes, workers int, more ...string) string {
	return fmt.Sprintf(`version: 1
name: prod
control_planes:
  - {name: cp, type: cx23, location: fsn1, count: %d}
workers:
  - {name: general, type: cx33, location: fsn1, count: %d}
`, controlPlanes, workers) + strings.Join(more, "\n") + "\n"
}

func decode[T any](w world, text string) (document T) {
	w.t.Helper()
	if err := json.Unmarshal([]byte(text), &document); err != nil {
		w.t.Fatalf("%v in %q", err, text)
	}
	return document
}

func (w world) status() scenarios.Status {
	w.t.Helper()
	return decode[scenarios.Status](w, w.Hkctl(w.t.Context(), "status", "-o", "json").Stdout)
}

func (w world) events() []scenarios.Event {
	w.t.Helper()
	return decode[struct{ Events []scenarios.Event }](w, w.Must("events", "-o", "json")).Events
}

// nodesWith lists the nodes of the events of a kind, in order.
func (w world) nodesWith(kind string) []string {
	w.t.Helper()
	var nodes []string
	for _, event := range w.events() {
		if event.Kind == kind {
			nodes = append(nodes, event.Node)
		}
	}
	return nodes
}

// fails runs hkctl, and returns the finding that it must fail with.
func (w world) fails(exit int, code string, args ...string) scenarios.Finding {
	w.t.Helper()
	result := w.Hkctl(w.t.Context(), append(args, "-o", "json")...)
	f, found := decode[scenarios.Report](w, result.Stdout).Find(code)
	if result.Status != exit || !found {
		w.t.Fatalf("hkctl %v: exit status %d, want %d with %s\n%s%s", args, result.Status, exit, code, result.Stderr, result.Stdout)
	}
	return f
}

func (w world) awaitReady() time.Duration {
	w.t.Helper()
	return w.Eventually("the cluster is ready", func() bool { return w.status().Ready })
}

func (w world) expectServers(want ...string) {
	w.t.Helper()
	var got []string
	for _, server := range w.API.Servers() {
		got = append(got, server.Name)
	}
	slices.Sort(got)
	w.expect("servers", got, want...)
}

func (w world) expect(what string, got []string, want ...string) {
	w.t.Helper()
	if !slices.Equal(got, want) {
		w.t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// etcd returns the cluster's datastore, and fails if more than one was ever founded.
func (w world) etcd() k3smodel.Datastore {
	w.t.Helper()
	all := w.Sim().Datastores()
	if len(all) != 1 {
		w.t.Fatalf("%d etcd clusters were made, want 1", len(all))
	}
	return all[0]
}

func (w world) kubeNode(name string) kube.Node {
	w.t.Helper()
	node, exists := w.etcd().Kubernetes.Node(name)
	if !exists {
		w.t.Fatalf("Kubernetes has no node %s", name)
	}
	return node
}

func (w world) expectMembers(want ...string) {
	w.t.Helper()
	w.expect("etcd members", slices.Sorted(slices.Values(w.etcd().Members)), want...)
}

// throughout checks a condition several times a second while work runs.
func (w world) throughout(what string, holds func() bool, work func()) {
	w.t.Helper()
	done := make(chan struct{})
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer close(done)
	watcher.Go(func() {
		for holds() {
			select {
			case <-done:
				return
			case <-time.After(200 * time.Millisecond):
			}
		}
		w.t.Errorf("not so all along: %s", what)
	})
	work()
}

func (w world) hasQuorum() bool { return w.Sim().Datastores()[0].Quorum }
