package taskqueue

import (
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/node"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// DropAll forgets the tasks of a record that came from a backup. A pause, a halt or a cancellation stays.
func DropAll(r *hkctlv1.Record) {
	r.Rollout = &hkctlv1.Rollout{Paused: r.GetRollout().GetPaused(), Halt: r.GetRollout().GetHalt(), Cancellation: r.GetRollout().GetCancellation()}
}

// DropControlPlanes forgets the tasks on control planes, which a recovery has overtaken.
// Each starts over if it is still needed.
func DropControlPlanes(r *hkctlv1.Record) {
	overtaken := func(t *hkctlv1.Task) bool {
		n := r.GetNodes()[t.GetNode()]
		return n == nil || node.IsControlPlane(n)
	}
	abandon(r, overtaken)
	r.Rollout.Queue = slices.DeleteFunc(r.Rollout.Queue, overtaken)
}

func reconfigures(task *hkctlv1.Task) bool {
	return task.GetKind() == hkctlv1.TaskKind_TASK_KIND_RECONFIGURE
}

// MidChange reports whether the rollout has halted, or is moving a node to another revision.
func MidChange(r *hkctlv1.Record) bool {
	return r.GetRollout().GetHalt() != nil || slices.ContainsFunc(r.GetRollout().GetTasks(), reconfigures)
}

// TakeBack ends the change under way, forgets that it ever passed on a node, and halts the rollout.
func TakeBack(r *hkctlv1.Record, why *hkctlv1.Finding) {
	abandon(r, reconfigures)
	r.Rollout.Proven, r.Rollout.SnapshotRevision, r.Rollout.Halt = nil, 0, why
}
