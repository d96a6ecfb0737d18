package rollout

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/taskqueue"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Pending returns the tasks that have yet to start, in order, without those that a cancellation holds back.
func Pending(w clusterstate.World) []*hkctlv1.Task {
	pending, _ := pendingAndHeld(w)
	return pending
}

func pendingAndHeld(w clusterstate.World) (pending []*hkctlv1.Task, held []string) {
	if w.GetRollout().GetCancellation().GetHeldRevision() != w.Current().GetNumber() {
		return wanted(w), nil
	}
	for _, task := range wanted(w) {
		if taskqueue.FollowsFromRevision(w.Record, task) {
			held, task = append(held, task.GetNode()), taskqueue.Queued(w.Record, task.GetNode())
		}
		if task != nil {
			pending = append(pending, task)
		}
	}
	return pending, held
}

func cancelled(w clusterstate.World, held []string) *hkctlv1.Finding {
	const named = 10
	f := finding.RolloutCancelled.Newf("%s cancelled the rollout of revision %d before it reached every node", w.GetRollout().GetCancellation().GetAuthor(), w.Current().GetNumber())
	f.Evidence = []string{fmt.Sprintf("%d still to go: %s", len(held), strings.Join(held[:min(len(held), named)], ", "))}
	return f
}

// spareServers reports the replacements that a cancellation left, until one of each pair is due to be removed.
func spareServers(w clusterstate.World) (found finding.List) {
	goes := func(name string) bool {
		return slices.Contains(w.Current().GetDeletableNodes(), name) || taskqueue.Queued(w.Record, name).GetKind() == remove
	}
	for _, n := range taskqueue.Spare(w.Record) {
		if name, old := n.GetName(), w.Predecessor(n).GetName(); !goes(name) && !goes(old) {
			f := finding.RolloutCancelled.Newf("the replacement of %s was cancelled, so its pool has no place for %s, which still bills", old, name)
			f.Node, f.Fix = name, "Run `hkctl apply --allow-delete` to delete it, or `hkctl node replace "+old+"` to go on."
			found = append(found, f)
		}
	}
	return found
}

// Cancel drops the tasks that have not begun, and returns them. Those under way finish.
func Cancel(ctx context.Context, shared *clusterstate.Shared, actor string) (dropped []*hkctlv1.Task, err error) {
	before := shared.World()
	err = shared.Store.Update(ctx, func(r *hkctlv1.Record) error {
		view, err := record.NewView(r, before.View)
		if err == nil {
			dropped = taskqueue.Cancel(r, Pending(clusterstate.NewWorld(view, before.Snapshot, before.Now, before.Self, nil)), view.Current().GetNumber(), actor)
		}
		return err
	})
	if err == nil {
		shared.Events.Auditf(actor, "rollout-cancelled", "", "%s cancelled the rollout; tasks dropped: %d", actor, len(dropped))
	}
	return dropped, err
}
