package rollout

import (
	"context"
	"fmt"

	"github.com/hkctl/hkctl/controller/internal/model/nodespec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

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
