package rollout

import (
	"context"
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/nodespec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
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
