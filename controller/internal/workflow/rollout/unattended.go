package rollout

import (
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/controller/internal/adapter/core"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	day = 24 * time.Hour
	// Less than a day, so that a daily window is never just missed.
	osUpdatesEvery = 20 * time.Hour
	channelEvery   = time.Hour
	// k3s renews its certificates at a start within 90 days of their end.
	renewWithin = 60 * day
	// From here on the restart does not wait for the window.
	renewUrgently = 14 * day
)

// schedule is what the unattended rules remember. A new controller starts them afresh, which only delays them.
type schedule struct {
	deadSince map[string]time.Time
}

// queueUnattended asks for the work that no operator does.
func (r *run) queueUnattended(ctx context.Context, w core.World) {
	dead := r.schedule.deadWorkers(w)
	if state := w.GetRollout(); !w.Founded() || state.GetHalt() != nil || state.GetPaused() {
		return
	}
	tasks, updates := slices.Concat(dead, expiring(w)), osUpdatesDue(w)
	if len(tasks)+len(updates) > 0 {
		err := r.Env.Store.Update(ctx, func(next *hkctlv1.Record) error {
			state := stateOf(next)
			enqueue(state, slices.Concat(tasks, updates))
			state.Replacements = recentReplacements(state, w.Now)
			for range dead {
				state.Replacements = append(state.Replacements, timestamppb.New(w.Now))
			}
			if len(updates) > 0 {
				state.OsUpdatesQueuedAt = timestamppb.New(w.Now)
			}
			return nil
		})
		for _, task := range tasks {
			if err == nil {
				r.Env.Events.Infof("node-queued", task.GetNode(), "%s is due for an unattended %s", task.GetNode(), verbs[task.GetKind()].noun)
			}
		}
	}
	if w.Spec.Rollout.FollowChannel && len(w.GetRevisions()) == 1 {
		r.jobs.Once("channel", fmt.Sprint(w.Now.Truncate(channelEvery).Unix(), w.Current().GetNumber()), r.followChannel)
	}
}

func enqueue(state *hkctlv1.Rollout, tasks []*hkctlv1.Task) {
	for _, task := range tasks {
		same := func(t *hkctlv1.Task) bool {
			return t.GetNode() == task.GetNode() && (t.GetKind() == task.GetKind() || task.GetKind() == remove)
		}
		state.Queue = slices.DeleteFunc(state.Queue, same)
		// What an operator asks for goes before what waits for the window.
		if task.GetUnattended() {
			state.Queue = append(state.Queue, task)
		} else {
			state.Queue = slices.Insert(state.Queue, 0, task)
		}
	}
}

func idle(w core.World, node *hkctlv1.NodeRecord) bool {
	state := w.GetRollout()
	return node.GetJoinedAt() != nil && !node.GetRetiring() && taskOn(state.GetTasks(), node.GetName()) == nil && taskOn(state.GetQueue(), node.GetName()) == nil
}

func recentReplacements(state *hkctlv1.Rollout, now time.Time) []*timestamppb.Timestamp {
	return slices.DeleteFunc(slices.Clone(state.GetReplacements()), func(at *timestamppb.Timestamp) bool { return now.Sub(at.AsTime()) > time.Hour })
}

// deadWorkers returns the replacements that the settings allow now.
func (s *schedule) deadWorkers(w core.World) []*hkctlv1.Task {
	settings := w.Spec.Rollout.ReplaceDeadWorkers
	since := map[string]time.Time{}
	defer func() { s.deadSince = since }()
	if !settings.Enabled || !w.Kubernetes.Up {
		return nil
	}
	var tasks []*hkctlv1.Task
	workers, silent := 0, 0
	allowed := settings.MaxPerHour - len(recentReplacements(w.GetRollout(), w.Now))
	for _, node := range w.SortedNodes() {
		name := node.GetName()
		if node.GetRole() != hkctlv1.Role_ROLE_WORKER || node.GetNodeGroup() != "" || node.GetJoinedAt() == nil || node.GetRetiring() {
			continue
		}
		// Both witnesses must agree: Kubernetes and the agent's connection.
		if workers++; !node.GetGone() && (w.Kubernetes.Serving(name) || w.Agents[name].K3sActive()) {
			continue
		}
		if since[name] = s.deadSince[name]; since[name].IsZero() {
			since[name] = w.Now
		}
		if !node.GetGone() {
			silent++
		}
		if w.Now.Sub(since[name]) >= settings.After.Std() && len(tasks) < allowed && taskOn(w.GetRollout().GetQueue(), name).GetKind() != remove {
			tasks = append(tasks, &hkctlv1.Task{Node: name, Kind: remove})
		}
	}
	// When most fall silent at once, the fault is more likely the network's.
	if silent > 1 && silent > workers/2 {
		return nil
	}
	return tasks
}

// expiring returns a restart for each node whose k3s certificates near their end.
func expiring(w core.World) []*hkctlv1.Task {
	var tasks []*hkctlv1.Task
	for _, node := range w.SortedNodes() {
		agent := w.Agents[node.GetName()]
		expires := agent.Health.GetK3SCertificatesExpire()
		if expires == nil || expires.AsTime().Sub(w.Now) > renewWithin || !agent.K3sActive() {
			continue
		}
		// If a restart today did not renew them, another will not.
		if idle(w, node) && agent.Now(w.Now).Sub(agent.K3s().GetSince().AsTime()) > day {
			tasks = append(tasks, &hkctlv1.Task{Node: node.GetName(), Kind: restart, Unattended: expires.AsTime().Sub(w.Now) > renewUrgently})
		}
	}
	return tasks
}

func osUpdatesDue(w core.World) []*hkctlv1.Task {
	if !w.Spec.Rollout.OSUpdates || !w.Spec.Rollout.Window.Open(w.Now) || w.Now.Sub(w.GetRollout().GetOsUpdatesQueuedAt().AsTime()) < osUpdatesEvery {
		return nil
	}
	var tasks []*hkctlv1.Task
	for _, node := range w.SortedNodes() {
		// A new cluster is left alone on its first day.
		if idle(w, node) && w.Now.Sub(node.GetJoinedAt().AsTime()) > osUpdatesEvery {
			tasks = append(tasks, &hkctlv1.Task{Node: node.GetName(), Kind: updateOS, Unattended: true, Change: osChange(node, w.Now)})
		}
	}
	return tasks
}

func osChange(node *hkctlv1.NodeRecord, now time.Time) string {
	return fmt.Sprintf("OS update of %s on %s", now.UTC().Format(time.RFC3339), node.GetPool())
}
