package rollout

import (
	"context"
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
		volumes, err = cluster.LastReplicas(ctx, w.name)
		return err
	})
	if len(volumes) > 0 {
		return finding.LastReplica.Errorf("%s holds the last healthy replica of %s", w.name, strings.Join(volumes, ", "))
	}
	return err
}

// awaitGate is await for a condition without which the task may not go on.
func (w work) awaitGate(ctx context.Context, limit time.Duration, check func(clusterstate.World, *hkctlv1.NodeRecord) (string, error)) error {
	overdue, err := w.await(ctx, limit, check)
	if err == nil && overdue != "" {
		return finding.RolloutGated.Errorf("the %s of %s has waited %s for %s", w.kind.noun, w.name, limit, overdue)
	}
	return err
}

func (w work) superseded(world clusterstate.World, blocked bool) bool {
	if w.task.GetKind() != reconfigure {
		return false
	}
	if w.task.GetToRevision() != world.Current().GetNumber() {
		return true
	}
	pending := Pending(world)
	return blocked && len(pending) > 0 && pending[0].GetKind() == remove && world.Health(world.Node(pending[0].GetNode())) == node.Down
}
