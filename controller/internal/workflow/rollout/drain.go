package rollout

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/core"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/kube"
)

// cordonAnnotation tells our cordon from an operator's, which must stay. It is
// set before the cordon and removed after it, so even a stale Node tells the truth.
const cordonAnnotation = "hkctl/cordoned"

const liftTimeout = 5 * time.Second

func cordonedByAnother(node kube.Node) bool {
	return node.Unschedulable && node.Annotations[cordonAnnotation] == ""
}

func claimCordon(ctx context.Context, cluster kube.Cluster, name string) error {
	return cluster.UpdateNode(ctx, name, kube.NodeChange{SetAnnotations: map[string]string{cordonAnnotation: "true"}})
}

func liftCordon(ctx context.Context, cluster kube.Cluster, name string) error {
	if err := cluster.Uncordon(ctx, name); err != nil {
		return err
	}
	return cluster.UpdateNode(ctx, name, kube.NodeChange{RemoveAnnotations: []string{cordonAnnotation}})
}

// returnRecovered uncordons the nodes that a failed task left out of service, once
// they are sound and an operator has let the rollout go on. It returns what it waits for.
func returnRecovered(ctx context.Context, w core.World) (waits []string) {
	if w.GetRollout().GetHalt() != nil || !w.Kubernetes.Up {
		return nil
	}
	for _, node := range w.SortedNodes() {
		name := node.GetName()
		if w.Kubernetes.Nodes[name].Annotations[cordonAnnotation] == "" || taskOn(w.GetRollout().GetTasks(), name) != nil || node.GetRetiring() || !healthy(w, node) {
			continue
		}
		limited, cancel := context.WithTimeout(ctx, liftTimeout)
		if err := liftCordon(limited, w.Kubernetes.Cluster, name); err != nil {
			waits = append(waits, name+" to be uncordoned: "+err.Error())
		}
		cancel()
	}
	return waits
}

func (w work) drain(ctx context.Context) error {
	world := w.Env.World()
	node, settings := world.Node(w.name), world.Spec.Rollout
	// Pods on a node that is down never confirm their end.
	if node == nil || !record.RunsK3s(node) || !serving(world, node) || !world.Kubernetes.Up {
		return nil
	}
	w.Env.Events.Infof("node-draining", w.name, "%s is taken out of service for its %s", w.name, verbs[w.task.GetKind()].noun)
	if !w.task.GetWasCordoned() {
		if err := w.withKubernetes(ctx, func(cluster kube.Cluster) error { return claimCordon(ctx, cluster, w.name) }); err != nil {
			return err
		}
	}
	if !settings.Drain.On() || !hasRefuge(world, w.name) && w.task.GetKind() != remove {
		return w.withKubernetes(ctx, func(cluster kube.Cluster) error { return cluster.Cordon(ctx, w.name) })
	}
	w.say(w.name, "draining, for at most %s", settings.DrainTimeout)
	options := kube.DrainOptions{Timeout: settings.DrainTimeout.Std(), DeleteLocalData: w.task.GetKind() != remove}
	return w.withKubernetes(ctx, func(cluster kube.Cluster) error {
		err := cluster.Drain(ctx, w.name, options)
		blocked, ok := errors.AsType[*kube.DrainError](err)
		if !ok || len(blocked.Blockers) == 0 {
			return err
		}
		f := finding.DrainBlocked.Newf("%s could not be drained: %s", w.name, blocked.Blockers[0])
		for _, blocker := range blocked.Blockers[1:] {
			f.Evidence = append(f.Evidence, blocker.String())
		}
		return finding.List{f}.Err()
	})
}

func (w work) uncordon(ctx context.Context) error {
	world := w.Env.World()
	// A node that was not put back stays out of service, and may have taken the API server with it.
	if node := world.Node(w.name); node == nil || !record.RunsK3s(node) || w.task.GetFailure() != nil && !serving(world, node) {
		return nil
	}
	w.say(w.name, "returning to service")
	return w.withKubernetes(ctx, func(cluster kube.Cluster) error { return liftCordon(ctx, cluster, w.name) })
}

// hasRefuge reports whether another node could take this one's pods. If none
// could, a drain would only stop them, or be blocked by their budgets.
func hasRefuge(w core.World, name string) bool {
	own := w.Kubernetes.Nodes[name].Taints
	for _, other := range w.Kubernetes.Nodes {
		repels := slices.ContainsFunc(other.Taints, func(t kube.Taint) bool { return t.Effect != "PreferNoSchedule" && !slices.Contains(own, t) })
		if other.Name != name && other.Ready && !other.Unschedulable && !repels {
			return true
		}
	}
	return false
}
