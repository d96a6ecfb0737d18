package change

import (
	"context"
	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"google.golang.org/protobuf/types/known/timestamppb"
	"slices"
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/plan"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// checkResize keeps every other file out between an apply's commit and its hkctl shutting
// this server down. A controller that has started since then knows that this is over.
func (p Planner) checkResize(r *hkctlv1.Record, request *hkctlv1.ApplyRequest, made *hkctlv1.Plan) error {
	began := r.GetResizeBeganAt().AsTime()
	if left := plan.ResizeHold - time.Since(began); left > 0 && !began.Before(p.Started) && makesRevision(r, request) {
		return conflict("%s is about to resize the only control plane; no other file can be applied until that is done, or for %s", r.GetLastChange().GetAuthor(), left.Round(time.Second))
	}
	// hkctl resizes a sole control plane by the plan that it showed.
	for _, change := range made.GetChanges() {
		shown := slices.ContainsFunc(request.GetApproved().GetChanges(), func(seen *hkctlv1.Change) bool {
			return seen.GetKind() == plan.KindServer && seen.GetName() == change.GetName() && plan.IsSoleResize(seen) == plan.IsSoleResize(change)
		})
		if plan.IsResize(change) && !shown {
			return conflict("%s would now have to be resized, which the plan did not show", change.GetName())
		}
	}
	return nil
}

// planResizes records a plan's resizes, in place of those of an earlier plan.
func planResizes(r *hkctlv1.Record, made *hkctlv1.Plan) {
	for _, n := range r.GetNodes() {
		node.PlanResize(n, nil)
	}
	for _, change := range made.GetChanges() {
		if plan.IsSoleResize(change) {
			r.ResizeBeganAt = timestamppb.Now()
		} else if plan.IsResize(change) {
			node.PlanResize(r.GetNodes()[change.GetName()], change.GetResizeTo())
		}
	}
}

// serverTypes asks Hetzner only if a server needs another type.
func (p Planner) serverTypes(ctx context.Context, w clusterstate.World, wanted *hkctlv1.Revision) (map[string]hetznerdata.ServerType, error) {
	if needed, err := plan.NeedsTypes(w.View, wanted); err != nil || !needed {
		return nil, err
	}
	catalogue, err := p.Hetzner().Catalogue(ctx)
	if err != nil {
		return nil, err
	}
	return catalogue.Types, nil
}
