package rollout

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/taskqueue"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// foundTogether is how far apart workers that fail together may be found dead. Waiting
// that much longer judges them as one failure, and replaces them in the record's order.
const foundTogether = 10 * time.Second

// staticWorkers returns the workers that replace_dead_workers looks after.
func staticWorkers(w clusterstate.World) []*hkctlv1.NodeRecord {
	return slices.DeleteFunc(slices.Clone(w.SortedNodes()), func(n *hkctlv1.NodeRecord) bool {
		return n.GetRole() != hkctlv1.Role_ROLE_WORKER || !node.IsStatic(n) || !node.HasJoined(n) || node.IsLeaving(n) || taskqueue.Resizing(w.Record, n.GetName())
	})
}

// isDead asks more than that a node be down: Kubernetes and the agent's connection must both say so.
func isDead(w clusterstate.World, n *hkctlv1.NodeRecord) bool {
	name := n.GetName()
	return w.Health(n) == node.Down && w.Kubernetes.Up && w.Kubernetes.Nodes != nil && (node.IsGone(n) || !w.Kubernetes.Serving(name) && !w.Agents[name].K3sActive())
}

// recordDeaths starts and stops each worker's clock. One whose health is unknown keeps its clock.
func (r *run) recordDeaths(ctx context.Context, w clusterstate.World) error {
	enabled := w.Spec.Rollout.ReplaceDeadWorkers.Enabled
	var died, revived []string
	for _, n := range staticWorkers(w) {
		switch _, noted := node.DeadSince(n); {
		case enabled && !noted && isDead(w, n):
			died = append(died, n.GetName())
		case noted && (!enabled || w.Health(n) == node.Up || w.Agents[n.GetName()].K3sActive() && !isDead(w, n) && !w.IsOff(n)):
			revived = append(revived, n.GetName())
		}
	}
	if len(died)+len(revived) == 0 {
		return nil
	}
	return r.Store.Update(ctx, func(next *hkctlv1.Record) error {
		for _, name := range died {
			node.NoteDead(next.GetNodes()[name], w.Now)
		}
		for _, name := range revived {
			node.NoteAlive(next.GetNodes()[name])
		}
		return nil
	})
}

// replaceDeadWorkers queues one removal at a time. The setting grants what that loses.
func (r *run) replaceDeadWorkers(w clusterstate.World) {
	due := replacementsDue(w)
	r.jobs.Keep(func(name string) bool { return name != "replace-dead" || len(due) > 0 })
	if len(due) == 0 {
		return
	}
	name := due[0]
	r.jobs.Once("replace-dead", fmt.Sprint(name, w.GetAttempt()), func(ctx context.Context) error {
		planned, err := r.PlanRemoval(ctx, name)
		if err = cmp.Or(err, finding.List(planned.GetFindings()).Err()); err != nil || !slices.Contains(replacementsDue(r.World()), name) {
			return err
		}
		err = r.Store.Update(ctx, func(next *hkctlv1.Record) error {
			taskqueue.ReplaceDead(next, name, loss.In(planned.GetChanges()), time.Now())
			return nil
		})
		if err == nil {
			r.Events.Infof("node-queued", name, "%s is due for an unattended removal", name)
		}
		return err
	})
}

// replacementsDue names the dead workers that the settings allow to be replaced now.
func replacementsDue(w clusterstate.World) (names []string) {
	settings := w.Spec.Rollout.ReplaceDeadWorkers
	if !settings.Enabled {
		return nil
	}
	workers, silent, overdue := staticWorkers(w), 0, false
	allowed := settings.MaxPerHour - len(taskqueue.RecentReplacements(w.Record, w.Now))
	for _, n := range workers {
		since, noted := node.DeadSince(n)
		if !node.IsGone(n) && (noted || isDead(w, n)) {
			silent++
		}
		late := w.Now.Sub(since) - settings.After.Std()
		if noted && late >= 0 && isDead(w, n) && !w.Listing.Machines[n.GetName()].Protected && taskqueue.Queued(w.Record, n.GetName()).GetKind() != remove {
			names, overdue = append(names, n.GetName()), overdue || late >= foundTogether
		}
	}
	// When most fall silent at once, the fault is more likely the network's.
	if !overdue || silent > 1 && silent > len(workers)/2 {
		return nil
	}
	return names[:min(len(names), max(allowed, 0))]
}
