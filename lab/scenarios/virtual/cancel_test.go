package virtual

import (
	"slices"
	"strings"
	"testing"
	"time"
)

type droppedTasks struct {
	State            string
	Dropped, Pending []struct{ Node, Kind string }
}

func (w world) cancel(want ...string) {
	w.t.Helper()
	document := decode[droppedTasks](w, w.Must("rollout", "cancel", "-o", "json"))
	var dropped []string
	for _, task := range document.Dropped {
		dropped = append(dropped, task.Kind+" "+task.Node)
	}
	if w.expect("dropped", dropped, want...); len(document.Pending) > 0 || document.State == "stopped" {
		w.t.Fatalf("after the cancellation: %+v", document)
	}
}

func TestBlockedRebootIsKeptUntilItIsDoneOrCancelled(t *testing.T) {
	for _, then := range []string{"apply --yes", "rollout resume", "rollout cancel"} {
		t.Run(then, func(t *testing.T) {
			inWorld(t, func(w world) {
				w.Apply(cluster(1, 2, "rollout: {drain_timeout: 30s}"))
				w.Fault("stuck-drain", blockedWorker)
				w.fails(1, "drain-blocked", "node", "reboot", blockedWorker, "--yes")
				w.expectText(w.Must("plan"), []string{blockedWorker, "a reboot"}, nil)
				w.fails(1, "drain-blocked", "apply", "--yes")
				w.Fault("heal", blockedWorker)
				w.Must(strings.Fields(then)...)
				w.awaitReady()
				w.expectNoChanges()
				if rebooted := len(w.nodesWith("node-rebooted")) == 1; rebooted == (then == "rollout cancel") {
					w.t.Errorf("rebooted: %t", rebooted)
				}
			})
		})
	}
}

func TestCancelDropsWhatHasNotBegunAndFinishesTheRest(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 3))
		w.cancel()
		w.Fault("stuck-drain", "prod-general-1")
		command := w.begin("node", "reboot", "prod-general-1", "prod-general-2", "prod-general-3", "--yes")
		time.Sleep(10 * time.Second)
		w.cancel("reboot prod-general-2", "reboot prod-general-3")
		w.Fault("heal", "prod-general-1")
		if result := <-command; result.Status != 1 || !strings.Contains(result.Stderr, "rollout-cancelled") {
			w.t.Errorf("the command that asked for them: %+v", result)
		}
		w.awaitReady()
		w.Must("node", "reboot", "prod-general-3", "--yes")
		w.expect("rebooted", w.nodesWith("node-rebooted"), "prod-general-1", "prod-general-3")
	})
}

func TestCancelDropsATaskThatWaitsAtTheGate(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 2))
		w.Fault("stop-agent", "prod-general-1")
		time.Sleep(10 * time.Second)
		w.interrupted(10*time.Second, "node", "reboot", "prod-general-1", "--yes")
		w.cancel("reboot prod-general-1")
		w.Fault("heal", "prod-general-1")
		w.awaitReady()
		time.Sleep(time.Minute)
		w.expect("rebooted", w.nodesWith("node-rebooted"))
	})
}

func TestCancelledChangeOfTheFileWaitsForTheNextApply(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 3))
		w.Fault("stuck-drain", "prod-general-1")
		w.WriteFile("cluster.yaml", cluster(1, 2)+morePods)
		apply := w.begin("apply", "--yes", "--allow-delete")
		w.Eventually("the first worker is drained", func() bool { return slices.Contains(w.nodesWith("node-draining"), "prod-general-1") })
		w.cancel("reconfigure prod-general-2", "remove prod-general-3")
		if result := <-apply; result.Status != 1 || !strings.Contains(result.Stderr, "rollout-cancelled") {
			w.t.Errorf("the apply: %+v", result)
		}
		w.Fault("heal", "prod-general-1")
		w.Must("node", "reboot", "prod-general-2", "--yes")
		time.Sleep(5 * time.Minute)
		w.expect("reconfigured", w.nodesWith("node-reconfigured"), "prod-cp-1", "prod-general-1")
		w.mentions(w.fails(1, "rollout-cancelled", "doctor"), "prod-general-2", "prod-general-3")
		w.Must("apply", "--yes", "--allow-delete")
		w.expectServers("prod-cp-1", "prod-general-1", "prod-general-2")
		w.expectNoChanges()
	})
}

func TestResetCuresAHungServer(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1))
		w.fails(2, "not-confirmed", "node", "reset", "prod-general-1")
		w.fails(2, "node-unknown", "node", "reset", "prod-general-9", "--yes")
		w.elsewhere(w.grant("looker", "--role", "viewer")).fails(2, "admin-needed", "node", "reset", "prod-general-1", "--yes")
		w.Fault("stop-agent", "prod-general-1")
		w.expectText(w.onlyError("node-unreachable").Fix, []string{"`hkctl node reset prod-general-1`"}, nil)
		w.Must("node", "reset", "prod-general-1", "--yes")
		w.awaitReady()
		w.expect("resets in the events", w.nodesWith("node-reset"), "prod-general-1")

		// With no controller, it finds the server by its name and the cluster's ID.
		w.Fault("stop-agent", "prod-cp-1")
		w.Fault("stop-unit", "prod-cp-1", "hk-controller")
		w.expectText(w.fails(1, "controller-unreachable", "doctor").Fix, []string{"`hkctl node reset prod-cp-1`"}, nil)
		w.fails(2, "node-unknown", "node", "reset", "prod-general-9", "--yes")
		w.Must("node", "reset", "prod-cp-1", "--yes")
		w.awaitReady()
	})
}

func TestResetKeepsTheQuorum(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(3, 0))
		w.Fault("power-off", "prod-cp-3")
		w.onlyError("node-server-off")
		w.throughout("etcd has its quorum", w.hasQuorum, func() {
			w.fails(2, "node-reset-refused", "node", "reset", "prod-cp-2", "--yes")
			w.expectText(w.Must("node", "reset", "prod-cp-3", "--yes"), []string{"powered on"}, nil)
			w.awaitReady()
		})
	})
}
