package virtual

import (
	"strings"
	"testing"
	"time"
)

const blockedWorker = "prod-general-1"

// blockDrain starts a command on a worker whose drain is blocked, and returns while that drain goes on.
func (w world) blockDrain(verb string) {
	w.t.Helper()
	w.Fault("stuck-drain", blockedWorker)
	w.Hkctl(w.t.Context(), "node", verb, blockedWorker, "--yes", "--timeout", "30s")
	if !w.kubeNode(blockedWorker).Unschedulable {
		w.t.Fatalf("%s is not being drained", blockedWorker)
	}
}

// expectDrainBlocked waits for the rollout to stop, and checks that the worker runs on as it did.
func (w world) expectDrainBlocked(within time.Duration, bootID string) {
	w.t.Helper()
	for deadline := time.Now().Add(within); ; time.Sleep(within / 30) {
		if _, exists := w.API.Server(blockedWorker); !exists {
			w.t.Fatalf("%s was deleted", blockedWorker)
		}
		node := w.kubeNode(blockedWorker)
		if node.BootID != bootID {
			w.t.Fatalf("%s was rebooted", blockedWorker)
		}
		status := w.status()
		if f, found := status.Find("drain-blocked"); found && !node.Unschedulable {
			w.mentions(f, blockedWorker, "disruption budget")
			return
		}
		if time.Now().After(deadline) {
			w.t.Fatalf("no drain-blocked within %s, or the node is still cordoned: %+v", within, status)
		}
	}
}

// interruption takes the active controller away in the middle of its work.
type interruption struct {
	name          string
	controlPlanes int
	strike        func(w world, active string)
}

var interruptions = []interruption{
	{"power cut", 1, func(w world, active string) {
		w.Fault("power-off", active)
		time.Sleep(5 * time.Second)
		w.Fault("power-on", active)
	}},
	{"controller restart", 1, func(w world, active string) { w.Fault("kill-controller", active) }},
	{"failover", 3, func(w world, active string) { w.Fault("power-off", active) }},
	{"failover to a controller that has just started", 3, func(w world, active string) {
		w.Fault("stop-controller", active)
		for _, other := range []string{"prod-cp-1", "prod-cp-2", "prod-cp-3"} {
			if other != active {
				w.Fault("reset", other)
			}
		}
	}},
}

// A controller that has not yet heard from Kubernetes must not take a node for down.
func TestBlockedDrainOutlivesItsController(t *testing.T) {
	for _, verb := range []string{"replace", "reboot"} {
		for _, i := range interruptions {
			t.Run(verb+"/"+i.name, func(t *testing.T) {
				inWorld(t, func(w world) {
					w.Apply(cluster(i.controlPlanes, 2, "rollout: {drain_timeout: 2m}"))
					bootID := w.kubeNode(blockedWorker).BootID
					w.blockDrain(verb)
					i.strike(w, w.status().Controller)
					w.expectDrainBlocked(5*time.Minute, bootID)
				})
			})
		}
	}
}

func TestBlockedDrainEndsAfterATimeoutOfHours(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 2, "rollout: {drain_timeout: 3h}", "addons: {hcloud-csi: {enabled: false}, metrics-server: {enabled: false}, traefik: {enabled: false}}"))
		bootID := w.kubeNode(blockedWorker).BootID
		w.blockDrain("reboot")
		time.Sleep(3*time.Hour - 5*time.Minute)
		if _, early := w.status().Find("drain-blocked"); early || !w.kubeNode(blockedWorker).Unschedulable {
			w.t.Fatal("the drain ended before its timeout")
		}
		w.expectDrainBlocked(10*time.Minute, bootID)
	})
}

func TestDeadWorkersClockOutlivesItsController(t *testing.T) {
	for _, i := range interruptions {
		t.Run(i.name, func(t *testing.T) {
			inWorld(t, func(w world) {
				const after = 6 * time.Minute
				w.Apply(cluster(i.controlPlanes, 2, "rollout: {replace_dead_workers: {enabled: true, after: 6m}}"))
				w.Fault("power-off", "prod-general-1")
				died := time.Now()
				time.Sleep(4 * time.Minute)
				i.strike(w, w.status().Controller)
				time.Sleep(time.Until(died.Add(after - 5*time.Second)))
				if _, early := w.API.Server("prod-general-3"); early {
					w.t.Error("the worker was replaced before its time")
				}
				time.Sleep(2 * time.Minute)
				var workers []string
				for _, server := range w.API.Servers() {
					if strings.Contains(server.Name, "general") {
						workers = append(workers, server.Name)
					}
				}
				w.expect("workers, two minutes after the replacement was due", workers, "prod-general-2", "prod-general-3")
			})
		})
	}
}
