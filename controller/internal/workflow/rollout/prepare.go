package rollout

import (
	"context"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/core"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const osUpdateLimit = 45 * time.Minute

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
	w.say(w.name, "backing up before the upgrade")
	if err := w.Snapshot(ctx); err != nil {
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
