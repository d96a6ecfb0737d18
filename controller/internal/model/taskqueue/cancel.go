package taskqueue

import (
	"maps"
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/node"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// isRequest reports whether only the queue remembers a task. The others follow from the revision, or from a node's phase.
func isRequest(task *hkctlv1.Task) bool {
	return slices.Contains([]hkctlv1.TaskKind{hkctlv1.TaskKind_TASK_KIND_RESTART, hkctlv1.TaskKind_TASK_KIND_REBOOT, hkctlv1.TaskKind_TASK_KIND_UPDATE_OS}, task.GetKind())
}

// waitsAtGate reports whether a task has its turn, and has done nothing yet. A removal has ordered a replacement by then.
func waitsAtGate(task *hkctlv1.Task) bool {
	return task.GetStep() == hkctlv1.TaskStep_TASK_STEP_GATE && task.GetKind() != remove
}

// FollowsFromRevision reports whether a task that has not begun is for the sake of the cluster file.
func FollowsFromRevision(r *hkctlv1.Record, task *hkctlv1.Task) bool {
	if task.GetKind() == remove {
		return !node.IsLeaving(r.GetNodes()[task.GetNode()]) && Queued(r, task.GetNode()).GetKind() != remove
	}
	return !isRequest(task)
}

// Cancel drops the tasks that have not begun, of which it is given the pending ones, and returns them.
// Those that follow from the revision would come again, so the revision is held until the next apply.
func Cancel(r *hkctlv1.Record, pending []*hkctlv1.Task, revision uint64, author string) []*hkctlv1.Task {
	state := stateOf(r)
	CancelRemovals(r, nil)
	dropped := slices.DeleteFunc(slices.Concat(state.GetTasks(), pending), func(task *hkctlv1.Task) bool {
		return task.GetId() != "" && !waitsAtGate(task) || node.IsLeaving(r.GetNodes()[task.GetNode()])
	})
	abandon(r, waitsAtGate)
	state.Queue, state.Halt = nil, nil
	if len(dropped) == 0 {
		return nil
	}
	cancellation := &hkctlv1.Cancellation{Attempt: r.GetAttempt(), Author: author, HeldRevision: state.GetCancellation().GetHeldRevision()}
	for _, task := range dropped {
		cancellation.Nodes = append(cancellation.Nodes, task.GetNode())
		if !isRequest(task) {
			cancellation.HeldRevision = revision
		}
	}
	state.Cancellation = cancellation
	for _, n := range Spare(r) {
		if !node.HasEnrolled(n) {
			node.Retire(n) // It has never held anything, so deleting it is no loss.
		}
	}
	return dropped
}

// Spare returns the replacements that a cancellation has left beside their predecessors. The next plan decides what becomes of them.
func Spare(r *hkctlv1.Record) []*hkctlv1.NodeRecord {
	if r.GetRollout().GetCancellation() == nil {
		return nil
	}
	sharers := node.Sharers(slices.SortedFunc(maps.Values(r.GetNodes()), node.Compare))
	return slices.DeleteFunc(sharers, func(n *hkctlv1.NodeRecord) bool { return !node.RunsK3s(n) || node.IsGone(n) })
}

// ReleaseRevision lets the tasks start that a cancellation held back.
func ReleaseRevision(r *hkctlv1.Record) {
	if cancellation := r.GetRollout().GetCancellation(); cancellation != nil {
		cancellation.HeldRevision = 0
	}
}
