package rollout

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/taskqueue"
	"github.com/hkctl/hkctl/controller/kube"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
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

// uncordonRecovered uncordons the nodes that a failed task left out of service, once
// they are sound and an operator has let the rollout go on. It returns what it waits for.
func uncordonRecovered(ctx context.Context, w clusterstate.World) (waits []string) {
	if w.GetRollout().GetHalt() != nil || !w.Kubernetes.Up {
		return nil
	}
	for _, n := range w.SortedNodes() {
		name := n.GetName()
		if w.Kubernetes.Nodes[name].Annotations[cordonAnnotation] == "" || taskqueue.Running(w.Record, name) != nil || node.IsLeaving(n) || !w.UpWithAgent(n) {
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

// drain skips only a node that is known to be down, since its pods would never confirm their end.
func (w work) drain(ctx context.Context) error {
	if n := w.Store.View().Node(w.name); n == nil || !node.RunsK3s(n) {
		return nil
	}
	var health node.Health
	err := w.awaitGate(ctx, w.bootTimeout(), func(world clusterstate.World, n *hkctlv1.NodeRecord) (string, error) {
		health = world.Health(n)
		return world.Doubt(n), nil
	})
	if err == nil && health == node.Up {
		err = w.evictPods(ctx)
	}
	if err != nil || !node.IsControlPlane(w.Store.View().Node(w.name)) {
		return err
	}
	return w.confirmQuorum(ctx)
}

func (w work) evictPods(ctx context.Context) error {
	world := w.World()
	settings := world.Spec.Rollout
	w.Events.Infof("node-draining", w.name, "%s is taken out of service for its %s", w.name, w.kind.noun)
	if !w.task.GetWasCordoned() {
		if err := w.withKubernetes(ctx, func(cluster kube.Cluster) error { return claimCordon(ctx, cluster, w.name) }); err != nil {
			return err
		}
	}
	if !settings.Drain.On() || !podsFitElsewhere(world, w.name) && !w.kind.removes() {
		return w.withKubernetes(ctx, func(cluster kube.Cluster) error { return cluster.Cordon(ctx, w.name) })
	}
	w.say(w.name, "draining, for at most %s", settings.DrainTimeout)
	for began := time.Now(); settings.Drain.On(); settings = w.Store.View().Spec.Rollout {
		left := settings.DrainTimeout.Std() - time.Since(began)
		blockers, err := w.drainFor(ctx, min(max(left, time.Second), drainRound))
		if len(blockers) == 0 {
			return err
		}
		// Waiting cannot move a local volume.
		if left <= drainRound || blockers[0].LocalVolume != "" {
			f := finding.DrainBlocked.Newf("%s could not be drained: %s", w.name, blockers[0])
			for _, blocker := range blockers[1:] {
				f.Evidence = append(f.Evidence, blocker.String())
			}
			return finding.List{f}.Err()
		}
		w.say(w.name, "draining, for at most %s; so far %s", settings.DrainTimeout, blockers[0])
	}
	return nil
}

// drainRound is how often a drain that is held up says by what, and reads its settings again.
const drainRound = 30 * time.Second

// drainFor returns the pods that are still there after a time.
func (w work) drainFor(ctx context.Context, limit time.Duration) (blockers []kube.DrainBlocker, err error) {
	options := kube.DrainOptions{Timeout: limit, NodeStays: !w.kind.removes()}
	err = w.withKubernetes(ctx, func(cluster kube.Cluster) (err error) {
		if w.kind.removes() {
			if options.Approval, err = w.approveVolumes(ctx, cluster); err != nil {
				return err
			}
		}
		err = cluster.Drain(ctx, w.name, options)
		if blocked, ok := errors.AsType[*kube.DrainError](err); ok && len(blocked.Blockers) > 0 {
			blockers, err = blocked.Blockers, nil
		}
		return err
	})
	return blockers, err
}

func (w work) uncordon(ctx context.Context) error {
	world := w.World()
	n := world.Node(w.name)
	// A node that was not put back stays out of service, and may have taken the API server with it.
	if n == nil || !node.RunsK3s(n) || w.task.GetFailure() != nil && (world.Health(n) == node.Down || !world.Kubernetes.Up) {
		return nil
	}
	w.say(w.name, "returning to service")
	return w.withKubernetes(ctx, func(cluster kube.Cluster) error { return liftCordon(ctx, cluster, w.name) })
}

// podsFitElsewhere reports whether another node could take this one's pods. If none
// could, a drain would only stop them, or be blocked by their budgets.
func podsFitElsewhere(w clusterstate.World, name string) bool {
	own := w.Kubernetes.Nodes[name].Taints
	for _, other := range w.Kubernetes.Nodes {
		repels := slices.ContainsFunc(other.Taints, func(t kube.Taint) bool { return t.Effect != "PreferNoSchedule" && !slices.Contains(own, t) })
		if other.Name != name && other.Ready && !other.Unschedulable && !repels {
			return true
		}
	}
	return false
}
