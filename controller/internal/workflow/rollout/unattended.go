package rollout

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/taskqueue"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	day          = 24 * time.Hour
	channelEvery = time.Hour
	// k3s renews its certificates at a start within 90 days of their end.
	renewWithin = 60 * day
	// From here on the restart does not wait for the window.
	renewUrgently = 14 * day
)

// queueUnattended asks for the work that no operator does.
func (r *run) queueUnattended(ctx context.Context, w clusterstate.World) error {
	if err := r.recordDeaths(ctx, w); err != nil {
		return err
	}
	if state := w.GetRollout(); !w.Founded() || state.GetHalt() != nil || state.GetPaused() {
		return nil
	}
	if w.Spec.Rollout.FollowChannel && len(w.GetRevisions()) == 1 {
		r.jobs.Once("channel", fmt.Sprint(w.Now.Truncate(channelEvery).Unix(), w.Current().GetNumber()), r.followChannel)
	}
	r.replaceDeadWorkers(w)
	restarts, updates := expiring(w), osUpdatesDue(w)
	if len(restarts)+len(updates) == 0 {
		return nil
	}
	err := r.Store.Update(ctx, func(next *hkctlv1.Record) error {
		taskqueue.Add(next, slices.Concat(restarts, updates)...)
		if len(updates) > 0 {
			taskqueue.NoteOSUpdates(next, w.Now)
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, task := range restarts {
		r.Events.Infof("node-queued", task.GetNode(), "%s is due for an unattended restart", task.GetNode())
	}
	return nil
}

// hasNoTask reports whether a node is in service, and the rollout has nothing to do on it.
func hasNoTask(w clusterstate.World, n *hkctlv1.NodeRecord) bool {
	return node.PhaseOf(n) == node.InService && !node.IsTemporaryNAT(n) &&
		taskqueue.Running(w.Record, n.GetName()) == nil && taskqueue.Queued(w.Record, n.GetName()) == nil
}

// expiring returns a restart for each node whose k3s certificates near their end.
func expiring(w clusterstate.World) []*hkctlv1.Task {
	var tasks []*hkctlv1.Task
	for _, node := range w.SortedNodes() {
		agent := w.Agents[node.GetName()]
		expires := agent.Health.GetK3SCertificatesExpire()
		if expires == nil || expires.AsTime().Sub(w.Now) > renewWithin || !agent.K3sActive() {
			continue
		}
		// If a restart today did not renew them, another will not.
		if hasNoTask(w, node) && agent.Now(w.Now).Sub(agent.K3s().GetSince().AsTime()) > day {
			tasks = append(tasks, &hkctlv1.Task{Node: node.GetName(), Kind: restart, Unattended: expires.AsTime().Sub(w.Now) > renewUrgently})
		}
	}
	return tasks
}
