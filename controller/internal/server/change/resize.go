package change

import (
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
	// Only hkctl can resize, and it goes by the plan that it showed.
	if slices.ContainsFunc(made.GetChanges(), plan.IsResize) && !slices.ContainsFunc(request.GetApproved().GetChanges(), plan.IsResize) {
		return conflict("the only control plane would now have to be resized, which the plan did not show")
	}
	return nil
}
