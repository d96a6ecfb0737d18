package virtual

import (
	"strings"
	"testing"
	"time"

	"github.com/hkctl/hkctl/lab"
	"github.com/hkctl/hkctl/lab/scenarios"
)

// Reported in kube-hetzner #104.
func TestUnderscoreInAPoolNameIsRefused(t *testing.T) {
	inWorld(t, func(w world) {
		w.mentions(w.refusesFile(strings.Replace(cluster(1, 1), "general", "big_ones", 1), "name-invalid"), "big-ones")
		// Each part is short enough, and the name of a server would not be.
		long := strings.NewReplacer("general", strings.Repeat("w", 31), "prod", strings.Repeat("p", 31))
		w.refusesFile(long.Replace(cluster(1, 1)), "name-invalid")
	})
}

// Reported in hetzner-k3s #609.
func TestRoleLabelIsSetThroughTheAPI(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(workersWith(1, `labels: {node-role.kubernetes.io/db: "true"}`))
		if labels := w.kubeNode("prod-general-1").Labels; labels["node-role.kubernetes.io/db"] != "true" {
			w.t.Errorf("labels: %v", labels)
		}
	})
}

// Reported in hcloud-cloud-controller-manager #52.
func TestNetworkRangesAreCheckedTogether(t *testing.T) {
	inWorld(t, func(w world) {
		w.mentions(w.refusesFile(cluster(1, 1, "network: {cidr: 10.0.0.0/12, pod_cidr: 10.8.0.0/16}"), "range-invalid"), "overlaps")
		w.refusesFile(cluster(1, 4, "network: {pod_cidr: 10.42.0.0/22}"), "range-invalid")
	})
}

// Reported in kube-hetzner #1157.
func TestEleventhServerGetsAnotherPlacementGroup(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 11))
		groups, err := w.API.Client().PlacementGroup.All(w.t.Context())
		placed := 0
		for _, group := range groups {
			placed += len(group.Servers)
		}
		if err != nil || placed != 12 {
			w.t.Errorf("%d servers are in %d groups: %v", placed, len(groups), err)
		}
	})
}

// Reported in hetzner-k3s #429.
func TestWithdrawnTypeNamesASuccessor(t *testing.T) {
	inWorld(t, func(w world) {
		w.mentions(w.refusesFile(strings.Replace(cluster(1, 1), "cx33", "cx32", 1), "type-unknown"), "cx33")
		w.Fault("deprecate", "cx33")
		w.WriteFile("cluster.yaml", cluster(1, 1))
		f, _ := decode[scenarios.Report](w, w.Must("plan", "-o", "json")).Find("type-deprecated")
		if successors := strings.ReplaceAll(f.Message+f.Fix, "cx33", ""); f.Severity != "warning" || !strings.Contains(successors, " c") || !strings.ContainsAny(f.Fix, "0123456789") {
			w.t.Errorf("got %+v", f)
		}
	})
}

// Reported in kube-hetzner #1473.
func TestQuotaIsNamedAndNotRetried(t *testing.T) {
	inWorld(t, func(w world) {
		w.Fault("quota", "2")
		w.mentions(w.stops(cluster(1, 3), "quota-exceeded", 10*time.Second), "server")
		time.Sleep(time.Minute)
		writes := w.API.Stats().Writes
		time.Sleep(3 * time.Minute)
		if more := w.API.Stats().Writes - writes; more > 0 {
			w.t.Errorf("%d more writes", more)
		}
		w.Fault("heal")
		w.Must("apply", "--yes")
		w.expectServers("prod-cp-1", "prod-general-1", "prod-general-2", "prod-general-3")
	})
}

// Reported in hetzner-k3s #64.
func TestForbiddenIsNotTakenForARateLimit(t *testing.T) {
	// With no latency, any time that passes is hkctl's own waiting.
	inExactLab(t, lab.Options{}, func(w world) {
		w.Fault("read-only-token")
		w.WriteFile("cluster.yaml", cluster(1, 1))
		began := time.Now()
		w.mentions(w.fails(2, "token-read-only", "apply", "--yes"), "Read & Write")
		if took := time.Since(began); took > time.Second || len(w.API.Resources()) > 0 {
			w.t.Errorf("it took %s, and left %v", took, w.API.Resources())
		}
	})
}

// Reported in hetzner-k3s #704, cluster-autoscaler #7038.
func TestSoldOutTypeStopsOrFallsBack(t *testing.T) {
	inWorld(t, func(w world) {
		w.Fault("sold-out-unlisted", "cx33", "fsn1")
		w.mentions(w.stops(cluster(1, 1), "sold-out", 10*time.Second), "cx33", "nbg1")
		w.Apply(workersWith(1, "fallback: [{location: nbg1}]"))
		if nodes := w.status().Nodes; nodes[1].Location != "nbg1" {
			w.t.Errorf("got %+v", nodes)
		}
	})
}

// Reported in hcloud-cloud-controller-manager #308.
func TestSpentRateLimitIsWaitedOutAndSaid(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1))
		w.Fault("rate-limit", "2m")
		w.Eventually("the wait is told", func() bool { _, told := w.status().Find("rate-limited"); return told })
		requests := w.API.Stats().Requests
		time.Sleep(90 * time.Second)
		// The budget refills by one a second, and half of that is left to the CCM and the CSI driver.
		if more := w.API.Stats().Requests - requests; more > 46 {
			w.t.Errorf("%d requests while there was no budget", more)
		}
		w.Apply(cluster(1, 2))
	})
}
