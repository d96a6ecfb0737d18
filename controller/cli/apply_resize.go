package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/plan"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// resize gives a sole control plane its new type. The controller cannot, since its own server must be off for that.
func (r *applying) resize(ctx context.Context, committed time.Time) error {
	for _, change := range r.plan.GetChanges() {
		if !plan.IsSoleResize(change) {
			continue
		}
		status, err := r.session.CurrentStatus(ctx)
		if err != nil {
			return err
		}
		for _, node := range status.GetNodes() {
			if pool, ok := r.cluster.Pool(node.GetPool()); ok && node.GetName() == change.GetName() {
				// The rest of the hold is for the shutdown to reach the controller.
				if took := time.Since(committed); took > plan.ResizeHold/2 {
					late := finding.ApplyConflict.Newf("%s was not resized, since %s have passed and another apply may be committed meanwhile", node.GetName(), took.Round(time.Second))
					return finding.List{late}.Err()
				}
				types := hetznerdata.TypesIn(pool, node.GetLocation())
				r.progress.Step("resizing %s to %s; the Kubernetes API is down until it is back", node.GetName(), strings.Join(types, " or "))
				if err := provision.ChangeType(ctx, r.proposal.project.Client, node.GetServerId(), types...); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// checkFirstServer catches a server that an interrupted first apply made for an earlier file.
// Changing it disrupts or deletes, which this apply's plan did not show.
func (r *applying) checkFirstServer() error {
	for _, node := range r.status.GetNodes() {
		pool, ok := hetznerdata.Pool(r.cluster, node.GetPool())
		if ok && !slices.Contains(pool.Placements(), spec.Placement{Type: node.GetServerType(), Location: node.GetLocation()}) {
			return finding.FirstServerDiffers.Errorf("%s is a %s in %s, which its pool no longer asks for", node.GetName(), node.GetServerType(), node.GetLocation())
		}
	}
	return nil
}
