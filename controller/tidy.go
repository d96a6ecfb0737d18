package controller

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/blobs"
	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/history"
	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/nodespec"
	"github.com/hkctl/hkctl/controller/internal/workflow/backup"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const tidyEvery = 10 * time.Minute

// tidy drops what departed nodes and past releases left on this controller.
func tidy(ctx context.Context, shared *clusterstate.Shared, journals *history.Journals, files blobs.Store) {
	for sleep.For(ctx, tidyEvery) {
		view := shared.Store.View()
		if view == nil {
			continue
		}
		member := func(name string) bool { return view.Node(name) != nil }
		needed := func(sum string) bool {
			return backup.Needs(view.Record, sum) ||
				slices.ContainsFunc(view.GetPrograms().GetPrograms(), func(p *hkctlv1.Program) bool { return p.GetSha256() == sum }) ||
				slices.ContainsFunc(view.ControlPlanes(), func(n *hkctlv1.NodeRecord) bool { return nodespec.Names(shared.Desired(n.GetName()), sum) })
		}
		shared.Observed.Forget(member)
		if err := errors.Join(journals.Prune(member, time.Now()), files.Prune(needed, time.Now())); err != nil {
			shared.Log.Warn("tidy the state folder", "err", err)
		}
	}
}
