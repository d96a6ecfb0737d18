package virtual

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hkctl/hkctl/lab"
)

const morePods = "k3s: {kubelet_args: [max-pods=200]}"

func TestUpgradeTakesServersBeforeWorkers(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(3, 3, "k3s: {version: v1.33}"))
		w.throughout("etcd has its quorum", w.hasQuorum, func() { w.Apply(cluster(3, 3, "k3s: {version: v1.34}")) })
		order := w.nodesWith("node-reconfigured")
		if len(order) != 6 || slices.ContainsFunc(order[:3], func(name string) bool { return !strings.Contains(name, "-cp-") }) {
			w.t.Errorf("nodes were upgraded in the order %v", order)
		}
		for _, node := range w.status().Nodes {
			if !strings.HasPrefix(node.K3sVersion, "v1.34.") || !node.Ready {
				w.t.Errorf("after the upgrade: %+v", node)
			}
		}
	})
}

func TestBrokenConfigStopsAtTheCanary(t *testing.T) {
	for _, controlPlanes := range []int{1, 3} {
		t.Run(strings.Repeat("cp", controlPlanes), func(t *testing.T) {
			inWorld(t, func(w world) {
				w.Apply(cluster(controlPlanes, 2))
				w.WriteFile("cluster.yaml", cluster(controlPlanes, 2, "k3s: {kubelet_args: [no-such-flag=1]}"))
				f := w.fails(1, "rollout-failed", "apply", "--yes")
				if !strings.Contains(f.Message, "the node was put back") || !strings.Contains(strings.Join(f.Evidence, "\n"), "no-such-flag") {
					w.t.Errorf("the finding does not explain: %+v", f)
				}
				w.expect("nodes that were touched", w.nodesWith("node-draining"), f.Node)
				for _, node := range w.status().Nodes {
					if !node.Ready {
						w.t.Errorf("%s is not ready", node.Name)
					}
				}
				w.Apply(cluster(controlPlanes, 2))
				w.expect("nodes that were touched after the revert", w.nodesWith("node-draining"), f.Node)
			})
		})
	}
}

func TestLabelsChangeLive(t *testing.T) {
	inWorld(t, func(w world) {
		with := func(marks string) string {
			return strings.Replace(cluster(1, 1), "type: cx33,", "type: cx33, "+marks+",", 1)
		}
		w.Apply(with(`labels: {tier: web, node-role.kubernetes.io/web: "true"}, annotations: {note: a}, taints: ["a=b:PreferNoSchedule"]`))
		if node := w.kubeNode("prod-general-1"); node.Labels["node-role.kubernetes.io/web"] != "true" || node.Annotations["note"] != "a" || len(node.Taints) != 1 {
			w.t.Fatalf("at first: %+v", node)
		}
		w.Apply(with("labels: {tier: db}"))
		node := w.kubeNode("prod-general-1")
		if _, stays := node.Labels["node-role.kubernetes.io/web"]; stays || node.Labels["tier"] != "db" || node.Annotations["note"] != "" || len(node.Taints) != 0 {
			w.t.Errorf("after the change: %+v", node)
		}
		w.expect("nodes that were drained", w.nodesWith("node-draining"))
	})
}

func TestPoolsAreKnownByName(t *testing.T) {
	inWorld(t, func(w world) {
		const extra = "  - {name: extra, type: cax21, location: fsn1, count: 1}\n"
		w.Apply(cluster(1, 2) + extra)
		writes := w.API.Stats().Writes
		w.Apply(strings.Replace(cluster(1, 2), "workers:\n", "workers:\n"+extra, 1))
		if now := w.API.Stats().Writes; now != writes {
			w.t.Errorf("reordering pools made %d writes", now-writes)
		}
		w.expect("nodes that were drained", w.nodesWith("node-draining"))

		w.WriteFile("cluster.yaml", cluster(1, 1))
		w.fails(2, "delete-not-allowed", "apply", "--yes")
		w.expectServers("prod-cp-1", "prod-extra-1", "prod-general-1", "prod-general-2")
		w.Must("apply", "--yes", "--allow-delete")
		w.expectServers("prod-cp-1", "prod-general-1")
	})
}

func TestReplacementIsCreatedBeforeTheDrain(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 2))
		w.Apply(strings.Replace(cluster(1, 2), "cx33", "cax21", 1), "--allow-delete")
		w.expectServers("prod-cp-1", "prod-general-3", "prod-general-4")
		var order []string
		for _, event := range w.events() {
			if event.Kind == "node-draining" || event.Kind == "joined" && event.Node > "prod-general-2" {
				order = append(order, event.Kind)
			}
		}
		w.expect("order", order, "joined", "node-draining", "joined", "node-draining")
	})
}

// Reported in kube-hetzner #1507, kube-hetzner #992.
func TestBlockedDrainNamesItsBlockerAndUncordons(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 2, "rollout: {drain_timeout: 30s}"))
		w.Fault("stuck-drain", "prod-general-1")
		if f := w.fails(1, "drain-blocked", "node", "reboot", "prod-general-1", "--yes"); !strings.Contains(f.Message, "disruption budget") {
			w.t.Errorf("the blocker is not named: %+v", f)
		}
		if w.kubeNode("prod-general-1").Unschedulable {
			w.t.Error("the node was left cordoned")
		}
		w.Fault("heal", "prod-general-1")
		w.Must("node", "reboot", "prod-general-1", "--yes")
		w.expect("rebooted", w.nodesWith("node-rebooted"), "prod-general-1")
	})
}

func TestRolloutOutlivesItsControllerAndTheLaptop(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 3))
		w.WriteFile("cluster.yaml", cluster(1, 3, morePods))
		laptop, shut := context.WithTimeout(w.t.Context(), 5*time.Second)
		defer shut()
		w.Hkctl(laptop, "apply", "--yes")
		for range 4 {
			w.Fault("kill-controller", "prod-cp-1")
			time.Sleep(13 * time.Second)
		}
		w.awaitReady()
		w.expect("reconfigured", w.nodesWith("node-reconfigured"), "prod-cp-1", "prod-general-1", "prod-general-2", "prod-general-3")
		w.Must("node", "reboot", "prod-cp-1", "--yes")
		w.awaitReady()
	})
}

func TestPauseAndResume(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1))
		w.Must("rollout", "pause")
		w.WriteFile("cluster.yaml", cluster(1, 1, morePods))
		w.fails(1, "rollout-paused", "apply", "--yes")
		time.Sleep(time.Minute)
		if text := w.Must("rollout", "status"); !strings.Contains(text, "paused") || !strings.Contains(text, "prod-general-1") {
			w.t.Errorf("rollout status:\n%s", text)
		}
		w.expect("reconfigured while paused", w.nodesWith("node-reconfigured"))
		w.Must("rollout", "resume")
		w.awaitReady()
		w.expect("reconfigured", w.nodesWith("node-reconfigured"), "prod-cp-1", "prod-general-1")
	})
}

func TestOfTwoConcurrentAppliesOneIsRefused(t *testing.T) {
	// A plan then takes time, so both are made from the same revision.
	inLab(t, lab.Options{Delays: lab.Delays{Request: 200 * time.Millisecond}}, func(w world) {
		w.Apply(cluster(1, 1))
		w.WriteFile("a.yaml", cluster(1, 2))
		w.WriteFile("b.yaml", cluster(1, 3))
		var both sync.WaitGroup
		outputs := make([]string, 2)
		for i, file := range []string{"a.yaml", "b.yaml"} {
			both.Go(func() { outputs[i] = w.Hkctl(w.t.Context(), "apply", "--yes", "-f", file, "-o", "json").Stdout })
		}
		both.Wait()
		if refused := strings.Count(outputs[0]+outputs[1], `"apply-conflict"`); refused != 1 || w.status().Revision != 2 {
			w.t.Errorf("%d were refused, and the revision is %d:\n%s", refused, w.status().Revision, outputs)
		}
	})
}

func TestDeadWorkersAreReplacedWithinTheCap(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 4, "rollout: {replace_dead_workers: {enabled: true, after: 1m, max_per_hour: 1}}"))
		w.Fault("power-off", "prod-general-1")
		w.Fault("power-off", "prod-general-2")
		time.Sleep(5 * time.Minute)
		w.expectServers("prod-cp-1", "prod-general-2", "prod-general-3", "prod-general-4", "prod-general-5")
	})
}

func TestUnattendedUpgradeWaitsForTheWindow(t *testing.T) {
	inWorld(t, func(w world) {
		// Virtual time starts at midnight.
		const window = `rollout: {follow_channel: true, window: {start: "01:10", end: "02:00"}}`
		w.Releases.SetChannel("stable", "v1.33.4+k3s1")
		w.Apply(cluster(1, 1, window))
		w.Releases.SetChannel("stable", "v1.34.3+k3s1")
		time.Sleep(65 * time.Minute)
		if status := w.status(); !status.Ready || status.Revision != 2 || !strings.HasPrefix(status.Nodes[0].K3sVersion, "v1.33.") {
			w.t.Fatalf("before the window: %+v", status)
		}
		time.Sleep(10 * time.Minute)
		if status := w.status(); !status.Ready || !strings.HasPrefix(status.Nodes[1].K3sVersion, "v1.34.") {
			w.t.Errorf("in the window: %+v", status)
		}
	})
}
