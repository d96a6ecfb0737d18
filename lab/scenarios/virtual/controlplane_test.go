package virtual

import (
	"strings"
	"testing"
	"time"
)

func TestControlPlanesGrowAndShrink(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1))
		w.Apply(cluster(3, 1))
		w.expectMembers("prod-cp-1", "prod-cp-2", "prod-cp-3")
		w.throughout("etcd has its quorum", w.hasQuorum, func() { w.Apply(cluster(1, 1), "--allow-delete") })
		w.expectMembers("prod-cp-1")
		w.expectServers("prod-cp-1", "prod-general-1")

		// A sole writer again, it takes changes while Kubernetes is down.
		w.Fault("k3s-failure", "prod-cp-1", "no-quorum")
		time.Sleep(time.Minute)
		w.Must("rollout", "pause")
	})
}

// hetzner-k3s #311, hetzner-k3s #632.
func TestFirstControlPlaneIsDeletedAtHetzner(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(3, 1))
		w.Fault("delete-server", "prod-cp-1")
		if took := w.Eventually("another controller is active", func() bool { return w.Hkctl(w.t.Context(), "rollout", "resume").Status == 0 }); took > 30*time.Second {
			w.t.Errorf("the takeover took %s", took)
		}
		w.Eventually("the loss is named", func() bool { _, named := w.status().Find("node-server-gone"); return named })
		w.Apply(cluster(3, 2))
		w.expectMembers("prod-cp-2", "prod-cp-3", "prod-cp-4")
		w.expectServers("prod-cp-2", "prod-cp-3", "prod-cp-4", "prod-general-1", "prod-general-2")
		w.expect("claims in the events", w.nodesWith("claimed"), "")
	})
}

func TestEveryControlPlaneIsReplaced(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(3, 1))
		w.throughout("etcd has its quorum", w.hasQuorum, func() { w.Apply(strings.Replace(cluster(3, 1), "cx23", "cax11", 1), "--allow-delete") })
		w.expectMembers("prod-cp-4", "prod-cp-5", "prod-cp-6")
		w.Must("node", "replace", "prod-cp-5", "--yes")
		w.expectMembers("prod-cp-4", "prod-cp-6", "prod-cp-7")
	})
}

func TestSoleControlPlaneIsResizedInPlace(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1))
		before := w.status().Node("prod-cp-1")
		w.fails(2, "node-task-refused", "node", "replace", "prod-cp-1", "--yes")
		w.Apply(strings.Replace(cluster(1, 1), "cx23", "cx43", 1))
		if after := w.status().Node("prod-cp-1"); after.ServerID != before.ServerID || after.ServerType != "cx43" {
			w.t.Errorf("before: %+v; after: %+v", before, after)
		}
	})
}

func TestCutOffControllerChangesNothing(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(3, 1, "rollout: {replace_dead_workers: {enabled: true, after: 1m}}"))
		w.Fault("private-partition", "prod-cp-1")
		writes := w.API.Stats().Writes
		time.Sleep(5 * time.Minute)
		if status := w.status(); status.Controller == "prod-cp-1" || w.API.Stats().Writes != writes {
			w.t.Errorf("%s answers, after %d writes at Hetzner", status.Controller, w.API.Stats().Writes-writes)
		}
		w.Fault("heal", "prod-cp-1")
		w.awaitReady()
	})
}

func TestRebootWaitsRatherThanBreakTheQuorum(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(3, 1, "controller: {boot_timeout: 1m}"))
		w.Fault("power-off", "prod-cp-3")
		time.Sleep(30 * time.Second)
		w.throughout("etcd has its quorum", w.hasQuorum, func() {
			if f := w.fails(1, "rollout-gated", "node", "reboot", "prod-cp-2", "--yes"); !strings.Contains(f.Message, "prod-cp-3") {
				w.t.Errorf("the member that is down is not named: %+v", f)
			}
		})
	})
}

func TestStatusAndLogsOutliveTheQuorum(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(3, 1))
		w.Fault("power-off", "prod-cp-1")
		w.Fault("power-off", "prod-cp-2")
		time.Sleep(90 * time.Second)
		for _, code := range []string{"etcd-no-quorum", "node-server-off"} {
			if _, named := w.status().Find(code); !named {
				w.t.Errorf("no %s in %+v", code, w.status().Findings)
			}
		}
		if logs := w.Must("logs", "prod-general-1", "-u", "k3s"); logs == "" {
			w.t.Error("no logs")
		}
		w.Fault("power-on", "prod-cp-1")
		w.Fault("power-on", "prod-cp-2")
		w.awaitReady()
	})
}

func TestNodeReturnsAfterItsCertificateExpired(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1, "controller: {node_certificate_lifetime: 1m}"))
		w.Fault("power-off", "prod-general-1")
		time.Sleep(3 * time.Minute)
		w.Fault("power-on", "prod-general-1")
		w.awaitReady()
	})
}

func TestWorkerReturnsThoughTheServerThatItWasToldOfIsDown(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(3, 1))
		w.Fault("power-off", "prod-cp-1")
		time.Sleep(time.Minute)
		w.Fault("power-on", "prod-cp-1")
		w.awaitReady()
		// The worker's config now names this one, and its k3s has not read that yet.
		named := w.status().Controller
		w.Fault("power-off", "prod-general-1")
		w.Fault("power-off", named)
		time.Sleep(time.Minute)
		w.Fault("power-on", "prod-general-1")
		time.Sleep(2 * time.Minute)
		if node := w.kubeNode("prod-general-1"); !node.Ready {
			w.t.Errorf("the worker is not Ready: %s", node.ReadyMessage)
		}
	})
}
