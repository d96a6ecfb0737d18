package virtual

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hkctl/hkctl/proto/layout"
)

const restartingChange = "k3s: {kubelet_args: [max-pods=111]}"

// growUnready adds two members to etcd which never count as joined, since no CCM initialises them.
func (w world) growUnready() {
	w.t.Helper()
	w.Apply(cluster(1, 1))
	w.Fault("ccm-crash", "prod-cp-1")
	w.start(cluster(3, 1))
	w.Eventually("etcd has three members", func() bool { return len(w.etcd().Members) == 3 })
	time.Sleep(5 * time.Second)
	w.expect("nodes that have joined", slices.Sorted(slices.Values(w.nodesWith("joined"))), "prod-cp-1", "prod-general-1")
}

// start commits a file, and does not wait for the cluster to follow.
func (w world) start(file string, flags ...string) {
	w.t.Helper()
	w.WriteFile("cluster.yaml", file)
	w.Hkctl(w.t.Context(), append([]string{"apply", "--yes", "--timeout", "5s"}, flags...)...)
}

func TestMembersThatAreNotYetReadyRestartInTurn(t *testing.T) {
	inWorld(t, func(w world) {
		w.growUnready()
		w.throughout("etcd has its quorum", w.hasQuorum, func() {
			w.start(cluster(3, 1, restartingChange))
			time.Sleep(20 * time.Second)
			w.Fault("heal", "prod-cp-1")
			w.awaitReady()
		})
		w.expect("nodes that were restarted", w.nodesWith("node-reconfigured"), "prod-cp-2", "prod-cp-3", "prod-cp-1", "prod-general-1")
	})
}

func TestMemberThatWentDownBeforeItWasReadyCountsAtTheGate(t *testing.T) {
	inWorld(t, func(w world) {
		w.growUnready()
		w.Fault("power-off", "prod-cp-3")
		time.Sleep(time.Minute) // Until its agent is missed.
		w.Fault("heal", "prod-cp-1")
		time.Sleep(30 * time.Second)
		w.throughout("etcd has its quorum", w.hasQuorum, func() {
			w.start(cluster(3, 1, restartingChange))
			time.Sleep(30 * time.Second)
			w.Fault("power-on", "prod-cp-3")
			w.awaitReady()
		})
	})
}

func TestChangeCuresAMemberThatFailedBeforeItWasReady(t *testing.T) {
	inWorld(t, func(w world) {
		w.growUnready()
		w.Fault("k3s-failure", "prod-cp-3", "crash")
		w.Fault("heal", "prod-cp-1")
		time.Sleep(30 * time.Second)
		w.throughout("etcd has its quorum", w.hasQuorum, func() {
			w.start(cluster(3, 1, restartingChange))
			w.Eventually("the failing node has the change", func() bool {
				config, _ := w.Output(w.t.Context(), "prod-cp-3", "cat", layout.K3sConfig)
				return strings.Contains(config, "max-pods=111")
			})
			w.Fault("heal", "prod-cp-3")
			w.awaitReady()
		})
	})
}

func TestUndoingAStuckGrowthRemovesTheMemberThatIsDownFirst(t *testing.T) {
	for _, down := range []string{"prod-cp-2", "prod-cp-3"} {
		t.Run(down, func(t *testing.T) {
			inWorld(t, func(w world) {
				w.growUnready()
				w.Fault("k3s-failure", down, "crash")
				time.Sleep(time.Minute)
				w.throughout("etcd has its quorum", w.hasQuorum, func() {
					w.start(cluster(1, 1), "--allow-delete")
					w.Eventually("a member has left", func() bool { return len(w.nodesWith("etcd-member-removed")) > 0 })
					w.Eventually("etcd has one member", func() bool { return len(w.etcd().Members) == 1 })
				})
				w.expect("the member that left first", w.nodesWith("etcd-member-removed")[:1], down)
			})
		})
	}
}

func TestMemberThatIsNotYetReadyStaysWhileTheQuorumNeedsIt(t *testing.T) {
	inWorld(t, func(w world) {
		w.growUnready()
		w.Fault("k3s-failure", "prod-cp-3", "crash")
		time.Sleep(time.Minute)
		w.Hkctl(w.t.Context(), "node", "replace", "prod-cp-2", "--yes", "--timeout", "5s")
		w.Eventually("the removal waits for the member that is down", func() bool {
			return strings.Contains(w.Hkctl(w.t.Context(), "status").Stdout, "prod-cp-3 to be healthy")
		})
		w.expectMembers("prod-cp-1", "prod-cp-2", "prod-cp-3")
	})
}
