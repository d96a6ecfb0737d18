package rollout

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/room"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/model/taskqueue"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// wanted returns the tasks that have yet to start, in order: first what is
// broken anyway, then control planes with the controller's own node last, then workers.
func wanted(w clusterstate.World) []*hkctlv1.Task {
	var tasks []*hkctlv1.Task
	moves, current := newMover(w), w.Current()
	ranks := map[string]int{}
	for _, n := range w.SortedNodes() {
		name := n.GetName()
		task := taskqueue.Queued(w.Record, name)
		switch phase := node.PhaseOf(n); {
		case n.GetServer() == nil || taskqueue.Running(w.Record, name) != nil || node.IsTemporaryNAT(n):
			continue
		case node.IsLeaving(n) || slices.Contains(current.GetDeletableNodes(), name) || task.GetKind() == remove:
			task = &hkctlv1.Task{Node: name, Kind: remove, ApprovedLosses: task.GetApprovedLosses()}
		case phase == node.Lost || phase == node.Held:
			continue
		case moves.of(n) == movesByRestart:
			task = &hkctlv1.Task{
				Node: name, Kind: reconfigure, FromRevision: n.GetRevision(), ToRevision: current.GetNumber(),
				Change: fmt.Sprintf("revision %d on %s", current.GetNumber(), n.GetPool()), Unattended: current.GetUnattended(),
			}
		case node.AwaitsResize(n):
			task = resizeOf(n, current.GetNumber())
		case task == nil:
			continue
		}
		tasks, ranks[name] = append(tasks, task), rank(w, n, task.GetKind())
	}
	slices.SortStableFunc(tasks, func(a, b *hkctlv1.Task) int { return cmp.Compare(ranks[a.GetNode()], ranks[b.GetNode()]) })
	return tasks
}

func rank(w clusterstate.World, n *hkctlv1.NodeRecord, kind hkctlv1.TaskKind) int {
	switch health := w.Health(n); {
	case kind == remove && w.IsIdle(n):
		return 0
	case !node.IsControlPlane(n) && health == node.Down && w.Rotating():
		return 7 // It may have joined with a certificate from the old CA, and would use up the budget.
	// The surplus goes first, which makes room for the replacement. A surplus NAT server carries the traffic meanwhile.
	case kind == remove && !node.IsControlPlane(n) && !node.IsNAT(n) && outlastsShrink(w, n):
		return 9
	case !node.IsControlPlane(n):
		return 8
	case health == node.Down:
		return 1
	// Once the others have gone, no controller would be left to start it again.
	case kind != remove && node.AwaitsResize(n) && w.Spec.ControlPlaneCount() < 3:
		return 1
	// A resize waits for new control planes, and these may be waiting for any other task.
	case kind == resize && n.GetName() == w.Self:
		return 6
	case kind == resize:
		return 5
	case n.GetName() == w.Self:
		return 4
	case health == node.Unknown:
		return 2
	default:
		return 3
	}
}

// outlastsShrink reports whether a node's slot stays, in a pool that has given up another.
func outlastsShrink(w clusterstate.World, n *hkctlv1.NodeRecord) bool {
	for _, slot := range w.GetSlots() {
		if slot.GetGivenUp() && slot.GetPool() == n.GetPool() {
			return !node.SlotOf(w.Record, n).GetGivenUp()
		}
	}
	return false
}

// isCleanUp reports whether a task only clears away a worker that runs nothing. It needs no turn.
func isCleanUp(w clusterstate.World, task *hkctlv1.Task) bool {
	n := w.Node(task.GetNode())
	return task.GetKind() == remove && !node.IsControlPlane(n) && (node.IsGone(n) || !node.HasJoined(n))
}

// admit returns the pending tasks that may start now, beside those that run.
func admit(w clusterstate.World, pending []*hkctlv1.Task) []*hkctlv1.Task {
	state := w.GetRollout()
	disrupting := slices.DeleteFunc(slices.Clone(state.GetTasks()), func(t *hkctlv1.Task) bool { return isCleanUp(w, t) })
	failing := slices.ContainsFunc(disrupting, func(t *hkctlv1.Task) bool { return t.GetFailure() != nil })
	stopped := state.GetPaused() || state.GetHalt() != nil || failing
	var admitted []*hkctlv1.Task
	for _, task := range pending {
		n := w.Node(task.GetNode())
		switch {
		case isCleanUp(w, task) && (node.IsGone(n) && w.Kubernetes.Up || !node.IsGone(n) && !stopped):
			admitted = append(admitted, task)
		case isCleanUp(w, task), stopped, task.GetUnattended() && !w.Spec.Rollout.Window.Open(w.Now):
		case hasTurn(w, task, disrupting):
			admitted, disrupting = append(admitted, task), append(disrupting, task)
		case task.GetKind() == resize && node.AwaitsControlPlane(w.Record, w.Spec): // A worker may have to make room for it.
		case node.IsControlPlane(n):
			stopped = true // Control planes go before workers.
		}
	}
	return admitted
}

func hasTurn(w clusterstate.World, task *hkctlv1.Task, running []*hkctlv1.Task) bool {
	n := w.Node(task.GetNode())
	if node.IsControlPlane(n) {
		return len(running) == 0 && (w.Health(n) == node.Down || node.IsLeaving(n) || !yieldsToNewcomers(w, task.GetKind()))
	}
	onControlPlane := slices.ContainsFunc(running, func(t *hkctlv1.Task) bool { return node.IsControlPlane(w.Node(t.GetNode())) })
	awaitsCanary := taskqueue.IsCanary(w.Record, task) && slices.ContainsFunc(running, func(t *hkctlv1.Task) bool { return t.GetChange() == task.GetChange() })
	return !onControlPlane && !awaitsCanary && len(running) < w.Spec.Rollout.MaxUnavailable
}

// yieldsToNewcomers reports whether a sound member must stay as it is until the control planes on their way have joined.
func yieldsToNewcomers(w clusterstate.World, kind hkctlv1.TaskKind) bool {
	if kind != remove && kind != resize || !node.AwaitsControlPlane(w.Record, w.Spec) {
		return false
	}
	joining := node.ControlPlanes(w.SortedNodes(), func(n *hkctlv1.NodeRecord) bool { return !node.HasJoined(n) && !node.IsLeaving(n) })
	fits := slices.ContainsFunc(room.Shortfalls(w.Record, w.Spec), func(s node.Shortfall) bool { return s.Pool.Role == spec.RoleControlPlane })
	// With no room for them, only a removal lets them come.
	return kind == resize || len(joining) > 0 || fits
}
