package rollout

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hkctl/hkctl/controller/internal/adapter/core"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	reconfigure = hkctlv1.TaskKind_TASK_KIND_RECONFIGURE
	restart     = hkctlv1.TaskKind_TASK_KIND_RESTART
	reboot      = hkctlv1.TaskKind_TASK_KIND_REBOOT
	updateOS    = hkctlv1.TaskKind_TASK_KIND_UPDATE_OS
	remove      = hkctlv1.TaskKind_TASK_KIND_REMOVE
)

// healthy reports whether a node does its job now.
func healthy(w core.World, node *hkctlv1.NodeRecord) bool {
	agent := w.Agents[node.GetName()]
	switch {
	case node.GetGone() || node.GetJoinedAt() == nil || w.Inventory.Status[node.GetServer().GetId()] == hetznerdata.StatusOff && !agent.Connected:
		return false
	case !record.RunsK3s(node):
		return agent.Connected
	default:
		return w.K3sUp(node.GetName(), w.Now) && w.Kubernetes.Serving(node.GetName())
	}
}

// serving is healthy, but gives a node whose agent alone is away the benefit of the doubt.
func serving(w core.World, node *hkctlv1.NodeRecord) bool {
	name := node.GetName()
	if w.Agents[name].Connected || node.GetGone() || w.Inventory.Status[node.GetServer().GetId()] == hetznerdata.StatusOff {
		return healthy(w, node)
	}
	return w.Kubernetes.Serving(name)
}

func taskOn(tasks []*hkctlv1.Task, name string) *hkctlv1.Task {
	if i := slices.IndexFunc(tasks, func(t *hkctlv1.Task) bool { return t.GetNode() == name }); i >= 0 {
		return tasks[i]
	}
	return nil
}

// Pending returns the tasks that have yet to start, in order: first what is
// broken anyway, then control planes with the controller's own node last, then workers.
func Pending(w core.World, self string) []*hkctlv1.Task {
	var tasks []*hkctlv1.Task
	moves, current := mover{w, map[moverKey]movement{}}, w.Current()
	for _, node := range w.SortedNodes() {
		name := node.GetName()
		queued := taskOn(w.GetRollout().GetQueue(), name)
		switch {
		case node.GetServer() == nil || taskOn(w.GetRollout().GetTasks(), name) != nil:
		case node.GetRetiring() || slices.Contains(current.GetDeletableNodes(), name) || queued.GetKind() == remove:
			tasks = append(tasks, &hkctlv1.Task{Node: name, Kind: remove})
		case node.GetGone() || node.GetHold() != "":
		case moves.of(node) == movesByRestart:
			tasks = append(tasks, &hkctlv1.Task{
				Node: name, Kind: reconfigure, FromRevision: node.GetRevision(), ToRevision: current.GetNumber(),
				Change: fmt.Sprintf("revision %d on %s", current.GetNumber(), node.GetPool()), Unattended: current.GetUnattended(),
			})
		case queued != nil:
			tasks = append(tasks, queued)
		}
	}
	rank := func(t *hkctlv1.Task) int {
		switch node := w.Node(t.GetNode()); {
		case t.GetKind() == remove && !serving(w, node) && !newcomerIsUp(w, node):
			return 0
		case !record.IsControlPlane(node):
			return 4
		case !serving(w, node):
			return 1
		case t.GetNode() != self:
			return 2
		default:
			return 3
		}
	}
	slices.SortStableFunc(tasks, func(a, b *hkctlv1.Task) int { return cmp.Compare(rank(a), rank(b)) })
	return tasks
}

// isCleanUp reports whether a task only clears away a worker that runs nothing. It needs no turn.
func isCleanUp(w core.World, task *hkctlv1.Task) bool {
	node := w.Node(task.GetNode())
	return task.GetKind() == remove && !record.IsControlPlane(node) && (node.GetGone() || node.GetJoinedAt() == nil)
}

// admit returns the pending tasks that may start now, beside those that run.
func admit(w core.World, pending []*hkctlv1.Task) []*hkctlv1.Task {
	state := w.GetRollout()
	disrupting := slices.DeleteFunc(slices.Clone(state.GetTasks()), func(t *hkctlv1.Task) bool { return isCleanUp(w, t) })
	failing := slices.ContainsFunc(disrupting, func(t *hkctlv1.Task) bool { return t.GetFailure() != nil })
	stopped := state.GetPaused() || state.GetHalt() != nil || failing
	var admitted []*hkctlv1.Task
	for _, task := range pending {
		node := w.Node(task.GetNode())
		switch {
		case isCleanUp(w, task) && (node.GetGone() && w.Kubernetes.Up || !node.GetGone() && !stopped):
			admitted = append(admitted, task)
		case isCleanUp(w, task), stopped, task.GetUnattended() && !w.Spec.Rollout.Window.Open(w.Now):
		case hasTurn(w, task, disrupting):
			admitted, disrupting = append(admitted, task), append(disrupting, task)
		case record.IsControlPlane(node):
			stopped = true // Servers go before workers.
		}
	}
	return admitted
}

func hasTurn(w core.World, task *hkctlv1.Task, running []*hkctlv1.Task) bool {
	node := w.Node(task.GetNode())
	if record.IsControlPlane(node) {
		// A sound member stays until those that are on their way have joined.
		return len(running) == 0 && (task.GetKind() != remove || !serving(w, node) || node.GetRetiring() || !controlPlaneJoining(w))
	}
	onControlPlane := slices.ContainsFunc(running, func(t *hkctlv1.Task) bool { return record.IsControlPlane(w.Node(t.GetNode())) })
	awaitsCanary := task.GetChange() != "" && !slices.Contains(w.GetRollout().GetProven(), task.GetChange()) &&
		slices.ContainsFunc(running, func(t *hkctlv1.Task) bool { return t.GetChange() == task.GetChange() })
	return !onControlPlane && !awaitsCanary && len(running) < w.Spec.Rollout.MaxUnavailable
}

// controlPlaneJoining reports whether a control plane that the file asks for has yet to join.
func controlPlaneJoining(w core.World) bool {
	joined := map[string]int{}
	for _, node := range w.Members() {
		if !node.GetRetiring() {
			joined[node.GetPool()]++
		}
	}
	for _, pool := range w.Spec.ControlPlanes {
		if joined[pool.Name] < pool.Count {
			return true
		}
	}
	return false
}
