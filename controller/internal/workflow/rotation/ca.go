package rotation

import (
	"cmp"
	"context"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/controller/internal/model/node"
)

// replaceCA first lets the servers that are booting enrol. The installer on a
// stock image, and an agent in an old snapshot, know only the CA in their user data.
func (f Workflow) replaceCA(w clusterstate.World) action {
	for _, n := range w.SortedNodes() {
		ordered := cmp.Or(n.GetServer().GetCreatedAt(), n.GetRequestedAt()).AsTime()
		if !node.IsGone(n) && !node.HasEnrolled(n) && w.Now.Sub(ordered) < w.Spec.Controller.BootTimeout.Std() {
			return action{waitingFor: n.GetName() + " to enrol, before hkctl's CA is replaced"}
		}
	}
	return action{"hkctl's new CA to be recorded", func(ctx context.Context) error { return f.end(ctx, stepCA, "hkctl's CA is replaced", pki.ReplaceCA) }}
}
