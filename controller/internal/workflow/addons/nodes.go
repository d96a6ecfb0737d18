package addons

import (
	"context"
	"slices"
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

func (w *Workflow) watchNodes(ctx context.Context, cluster kube.Cluster) {
	summarise := func(nodes []kube.Node) {
		count := 0
		for _, node := range nodes {
			if usable(node) {
				count++
			}
		}
		w.mu.Lock()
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
