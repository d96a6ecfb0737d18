package rollout

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/kube"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func (w work) gate(ctx context.Context) error {
	err := w.awaitGate(ctx, w.bootTimeout(), func(world clusterstate.World, n *hkctlv1.NodeRecord) (string, error) {
		waitingFor := world.Obstacle(n, w.kind.disruption)
		// Nothing has been disrupted yet, so the turn is given up for a newer revision or a removal that frees the way.
		if w.superseded(world, waitingFor != "") {
			return "", errNothingToDo
		}
		return waitingFor, nil
	})
	if err == nil && w.kind.removes() {
		err = w.checkDeletable(ctx)
	}
	if n := w.Store.View().Node(w.name); err != nil || !w.kind.removes() || node.IsGone(n) || !node.HasJoined(n) || !node.RunsK3s(n) {
		return err
	}
	var volumes []string
	err = w.withKubernetes(ctx, func(cluster kube.Cluster) (err error) {
		if _, err := w.approveVolumes(ctx, cluster); err != nil {
			return err
		}
		if world := w.World(); !handsOverReplicas(world, world.Node(w.name)) {
			volumes, err = cluster.LastReplicas(ctx, w.name)
		}
		return err
	})
	if len(volumes) > 0 {
		return finding.LastReplica.Errorf("%s holds the last healthy replica of %s", w.name, strings.Join(volumes, ", "))
	}
	return err
}

// awaitGate is await for a condition without which the task may not go on.
func (w work) awaitGate(ctx context.Context, limit time.Duration, check func(clusterstate.World, *hkctlv1.NodeRecord) (string, error)) error {
	if w.task.GetWasUp() {
		limit += comebackWithin
	}
	overdue, err := w.await(ctx, limit, func(world clusterstate.World, n *hkctlv1.NodeRecord) (string, error) {
		waitingFor, err := check(world, n)
		if w.mayComeBack(world, n) {
			waitingFor = "it to come back, since it was up when its " + w.kind.noun + " began"
		}
		return waitingFor, err
	})
	if err == nil && overdue != "" {
		return finding.RolloutGated.Errorf("the %s of %s has waited %s for %s", w.kind.noun, w.name, limit, overdue)
	}
	return err
}

// comebackWithin outlasts a restart of k3s, a power cut and a boot.
const comebackWithin = 3 * time.Minute

// mayComeBack keeps a short outage from passing for a death, which would skip the replacement, the budget and the drain.
// A NAT server has nothing to drain, and waiting for it would prolong the outage.
func (w work) mayComeBack(world clusterstate.World, n *hkctlv1.NodeRecord) bool {
	switch health := world.Health(n); {
	case health == node.Up:
		*w.downSince = time.Time{}
	case health == node.Down && w.task.GetWasUp() && node.HasMachine(n) && !node.IsNAT(n):
		*w.downSince = cmp.Or(*w.downSince, world.Now)
		return world.Now.Sub(*w.downSince) < comebackWithin
	}
	return false
}

// confirmQuorum comes just before a control plane is disrupted. Another member may have
// failed since the gate, and one that was cut off a moment ago still seems to be up.
func (w work) confirmQuorum(ctx context.Context) error {
	return w.awaitGate(ctx, w.bootTimeout(), func(world clusterstate.World, n *hkctlv1.NodeRecord) (string, error) {
		if obstacle := world.Obstacle(n, w.kind.disruption); obstacle != "" || world.IsIdle(n) && !w.kind.removes() {
			return obstacle, nil
		}
		for _, member := range world.Members() {
			if name := member.GetName(); name != w.name && name != world.Self && world.Health(member) == node.Up && !w.Answers(ctx, member) {
				return name + " to answer, or etcd might lose its quorum", nil
			}
		}
		return "", nil
	})
}

func (w work) superseded(world clusterstate.World, blocked bool) bool {
	if w.task.GetKind() == resize {
		return !slices.Equal(w.task.GetToTypes(), world.Node(w.name).GetResizeTo())
	}
	if w.task.GetKind() != reconfigure {
		return false
	}
	if w.task.GetToRevision() != world.Current().GetNumber() {
		return true
	}
	pending := Pending(world)
	return blocked && len(pending) > 0 && pending[0].GetKind() == remove && world.Health(world.Node(pending[0].GetNode())) == node.Down
}
