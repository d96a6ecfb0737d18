package rollout

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hkctl/hkctl/controller/internal/core"
	"github.com/hkctl/hkctl/controller/internal/finding"
	"github.com/hkctl/hkctl/controller/internal/nodespec"
	"github.com/hkctl/hkctl/controller/internal/record"
	"github.com/hkctl/hkctl/controller/internal/sleep"
	"github.com/hkctl/hkctl/controller/kube"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	osUpdateLimit = 45 * time.Minute
	snapshotLimit = 10 * time.Minute
	kubeRetry     = 2 * time.Second
)

// prepare does what disrupts nothing.
func (w work) prepare(ctx context.Context) error {
	switch w.task.GetKind() {
	case reconfigure:
		return w.snapshotBeforeUpgrade(ctx)
	case updateOS:
		return w.installOSUpdate(ctx)
	case remove:
		return w.awaitGate(ctx, 3*w.bootTimeout(), missingReplacement)
	default:
		return nil
	}
}

func (w work) snapshotBeforeUpgrade(ctx context.Context) error {
	view := w.Env.Store.View()
	from, _ := view.Revision(w.task.GetFromRevision())
	to, _ := view.Revision(w.task.GetToRevision())
	if !record.IsControlPlane(view.Node(w.name)) || from.GetK3S().GetVersion() == to.GetK3S().GetVersion() ||
		view.GetRollout().GetSnapshotRevision() == to.GetNumber() || !w.Env.Live.Agent(w.name).K3sActive() {
		return nil
	}
	var err error
	if w.Snapshot != nil {
		w.say(w.name, "backing up before the upgrade")
		err = w.Snapshot(ctx)
	} else {
		save := &hkctlv1.Operation_SaveSnapshot{SaveSnapshot: &hkctlv1.SaveSnapshot{Name: "before-upgrade"}}
		err = w.operate(ctx, "snapshot", "saving a snapshot of etcd", snapshotLimit, &hkctlv1.Operation{Action: save})
	}
	if err != nil {
		return err
	}
	return w.Env.Store.Update(ctx, func(r *hkctlv1.Record) error { stateOf(r).SnapshotRevision = to.GetNumber(); return nil })
}

func (w work) installOSUpdate(ctx context.Context) error {
	if !w.Env.Live.Agent(w.name).Connected && w.task.GetUnattended() {
		return errNothingToDo
	}
	update := &hkctlv1.Operation{Action: &hkctlv1.Operation_UpdateOs{UpdateOs: &hkctlv1.UpdateOS{}}}
	if err := w.operate(ctx, "update", "installing OS updates", osUpdateLimit, update); err != nil {
		return err
	}
	// The agent looks for the reboot flag on a timer of its own.
	overdue, err := w.await(ctx, 6*time.Second, func(world core.World, _ *hkctlv1.NodeRecord) (string, error) {
		if world.Agents[w.name].Health.GetRebootNeeded() {
			return "", nil
		}
		return "word on whether it needs a reboot", nil
	})
	if err == nil && overdue != "" {
		return errNothingToDo
	}
	return err
}

func (w work) awaitGate(ctx context.Context, limit time.Duration, obstacle func(core.World, *hkctlv1.NodeRecord) string) error {
	overdue, err := w.await(ctx, limit, func(world core.World, node *hkctlv1.NodeRecord) (string, error) {
		waitingFor := obstacle(world, node)
		// Nothing has been disrupted yet, so the turn is given up for a newer revision or a removal that frees the way.
		if w.task.GetKind() != remove && w.superseded(world, waitingFor != "") {
			return "", errNothingToDo
		}
		return waitingFor, nil
	})
	if err == nil && overdue != "" {
		return finding.RolloutGated.Errorf("the %s of %s has waited %s for %s", verbs[w.task.GetKind()].noun, w.name, limit, overdue)
	}
	return err
}

func (w work) superseded(world core.World, blocked bool) bool {
	if w.task.GetKind() != reconfigure {
		return false
	}
	if w.task.GetToRevision() != world.Current().GetNumber() {
		return true
	}
	pending := Pending(world, w.Env.Self())
	return blocked && len(pending) > 0 && pending[0].GetKind() == remove && !serving(world, world.Node(pending[0].GetNode()))
}

func (w work) gate(ctx context.Context) error {
	err := w.awaitGate(ctx, w.bootTimeout(), func(world core.World, _ *hkctlv1.NodeRecord) string { return obstacle(world, w.task) })
	world := w.Env.World()
	if node := world.Node(w.name); err != nil || w.task.GetKind() != remove || node.GetGone() || node.GetJoinedAt() == nil || !record.RunsK3s(node) {
		return err
	}
	var volumes []string
	err = w.withKubernetes(ctx, func(cluster kube.Cluster) (err error) {
		volumes, err = cluster.LastReplicas(ctx, w.name)
		return err
	})
	if len(volumes) > 0 {
		return finding.LastReplica.Errorf("%s holds the last healthy replica of %s", w.name, strings.Join(volumes, ", "))
	}
	return err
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

// withKubernetes rides out an API server that is restarting. A Node that does not exist needs nothing done.
func (w work) withKubernetes(ctx context.Context, call func(kube.Cluster) error) error {
	for deadline := time.Now().Add(w.bootTimeout()); ; {
		err := errors.New("k3s has not started")
		if cluster := w.Env.Live.Kubernetes().Cluster; cluster != nil {
			err = call(cluster)
		}
		switch {
		case err == nil, errors.Is(err, kube.ErrNotFound):
			return nil
		case len(finding.In(err)) > 0:
			return err
		case time.Now().After(deadline) || !sleep.For(ctx, kubeRetry):
			return finding.KubernetesDown.Errorf("Kubernetes does not take a change to %s: %v", w.name, err)
		}
	}
}

func (w work) act(ctx context.Context) error {
	switch w.task.GetKind() {
	case reconfigure:
		return w.moveTo(ctx, w.task.GetToRevision())
	case restart:
		unit := &hkctlv1.RestartUnit{Name: nodespec.K3sUnit(w.Env.Store.View().Node(w.name))}
		return w.operate(ctx, "restart", "restarting k3s", w.bootTimeout(), &hkctlv1.Operation{Action: &hkctlv1.Operation_RestartUnit{RestartUnit: unit}})
	case reboot, updateOS:
		return w.reboot(ctx, "reboot")
	case remove:
		return w.removeNode(ctx)
	default:
		return fmt.Errorf("the task %v is from a newer version of hkctl", w.task.GetKind())
	}
}

func (w work) moveTo(ctx context.Context, revision uint64) error {
	return w.Env.Store.UpdateNode(ctx, w.name, func(node *hkctlv1.NodeRecord) { node.Revision = revision })
}

func (w work) reboot(ctx context.Context, suffix string) error {
	return w.operate(ctx, suffix, "rebooting", 2*w.bootTimeout(), &hkctlv1.Operation{Action: &hkctlv1.Operation_Reboot{Reboot: &hkctlv1.Reboot{}}})
}
