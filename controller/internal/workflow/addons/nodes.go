package addons

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/kube"
)

// nodeSummary tells a cluster that is still booting, or being rolled, from one where a pod ought to run.
type nodeSummary struct {
	// expected is the number of static nodes, and elastic is set if the autoscaler can add more.
	expected int
	elastic  bool

	total, usable int
	changedAt     time.Time
	// settledAt is when the last node became usable, and zero while one is not.
	settledAt time.Time

	// balanced counts the nodes that belong behind a load balancer, as they have since balancedAt.
	balanced   int
	balancedAt time.Time
}

func (n *nodeSummary) settle(now time.Time) {
	switch {
	case n.usable < max(n.expected, n.total):
		n.settledAt = time.Time{}
	case n.settledAt.IsZero():
		n.settledAt = now
	}
}

func (n nodeSummary) settledFor(now time.Time, d time.Duration) bool {
	return !n.settledAt.IsZero() && now.Sub(n.settledAt) >= d
}

func usable(node kube.Node) bool {
	// Kubernetes sets and clears these itself, a moment after the condition behind each.
	passing := slices.ContainsFunc(node.Taints, func(t kube.Taint) bool {
		condition, ok := strings.CutPrefix(t.Key, "node.kubernetes.io/")
		return ok && slices.Contains([]string{"not-ready", "unreachable", "network-unavailable"}, condition)
	})
	return node.Ready && node.Initialised() && !node.Unschedulable && !passing
}

// balanced follows Kubernetes' service controller, to which it does not matter whether a node is ready.
func balanced(node kube.Node) bool {
	label, labelled := node.Labels["node.kubernetes.io/exclude-from-external-load-balancers"]
	excluded, err := strconv.ParseBool(label)
	leaving := slices.ContainsFunc(node.Taints, func(t kube.Taint) bool { return t.Key == "ToBeDeletedByClusterAutoscaler" })
	known := strings.HasPrefix(node.ProviderID, kube.CloudProvider) || strings.HasPrefix(node.ProviderID, kube.RobotProvider)
	return known && !leaving && (!labelled || err == nil && !excluded)
}

func (w *Workflow) watchNodes(ctx context.Context, cluster kube.Cluster) {
	summarise := func(nodes []kube.Node) {
		count, targets := 0, 0
		for _, node := range nodes {
			if usable(node) {
				count++
			}
			if balanced(node) {
				targets++
			}
		}
		w.mu.Lock()
		if w.nodes.balanced != targets {
			w.nodes.balanced, w.nodes.balancedAt = targets, time.Now()
		}
		changed := w.nodes.total != len(nodes) || w.nodes.usable != count
		if changed {
			w.nodes.total, w.nodes.usable, w.nodes.changedAt = len(nodes), count, time.Now()
			w.nodes.settle(time.Now())
		}
		w.mu.Unlock()
		if changed {
			w.nodesChanged.Notify()
		}
	}
	for ok := true; ok; ok = sleep.For(ctx, slowPoll) {
		// Without nodes the cluster counts as booting, which only delays findings.
		_ = cluster.WatchNodes(ctx, summarise)
	}
}
