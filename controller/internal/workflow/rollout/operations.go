package rollout

import (
	"context"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/model/nodespec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	osUpdateLimit = 45 * time.Minute
	// The agent looks for the reboot flag on a timer of its own.
	rebootFlagWithin = 6 * time.Second
)

// operate runs one of the task's operations; the suffix tells them apart.
func (w work) operate(ctx context.Context, suffix, what string, limit time.Duration, operation *hkctlv1.Operation) error {
	w.say(w.name, "%s", what)
	operation.Id = w.task.GetId() + "-" + suffix
	_, err := w.Operate(ctx, w.name, operation, what, limit)
	return err
}

func (w work) restartK3s(ctx context.Context) error {
	return w.operate(ctx, "restart", "restarting k3s", w.bootTimeout(), nodespec.RestartK3s("", w.Store.View().Node(w.name)))
}

func (w work) reboot(ctx context.Context) error { return w.rebootAs(ctx, "reboot") }

func (w work) rebootAs(ctx context.Context, suffix string) error {
	return w.operate(ctx, suffix, "rebooting", 2*w.bootTimeout(), &hkctlv1.Operation{Action: &hkctlv1.Operation_Reboot{Reboot: &hkctlv1.Reboot{}}})
}

func (w work) installOSUpdate(ctx context.Context) error {
	if !w.Observed.Agent(w.name).Connected && w.task.GetUnattended() {
		return errNothingToDo
	}
	update := &hkctlv1.Operation{Action: &hkctlv1.Operation_UpdateOs{UpdateOs: &hkctlv1.UpdateOS{}}}
	if err := w.operate(ctx, "update", "installing OS updates", osUpdateLimit, update); err != nil {
		return err
	}
	overdue, err := w.await(ctx, rebootFlagWithin, func(world clusterstate.World, _ *hkctlv1.NodeRecord) (string, error) {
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

func (w work) rollBackOS(ctx context.Context) error {
	rollBack := &hkctlv1.Operation{Action: &hkctlv1.Operation_RollBackOs{RollBackOs: &hkctlv1.RollBackOS{}}}
	if err := w.operate(ctx, "rollback", "rolling the OS back", w.bootTimeout(), rollBack); err != nil {
		return err
	}
	return w.rebootAs(ctx, "reboot-back")
}
