package cli

import (
	"context"

	"github.com/hkctl/hkctl/controller/internal/infra"
	"github.com/hkctl/hkctl/controller/internal/plan"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// resize gives a sole control plane its new type. The controller cannot, since its own server must be off for that.
func (r *applying) resize(ctx context.Context) error {
	for _, change := range r.plan.GetChanges() {
		if change.GetKind() != plan.KindServer || change.GetDisruption() != hkctlv1.Disruption_DISRUPTION_REBOOT {
			continue
		}
		status, err := r.session.Snapshot(ctx)
		if err != nil {
			return err
		}
		for _, node := range status.GetNodes() {
			if pool, ok := r.cluster.Pool(node.GetPool()); ok && node.GetName() == change.GetName() {
				r.progress.Step("resizing %s to %s; the Kubernetes API is down until it is back", node.GetName(), pool.Type)
				if err := infra.ChangeType(ctx, r.proposal.project.Client, node.GetServerId(), pool.Type); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
