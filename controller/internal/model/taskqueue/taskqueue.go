// Package taskqueue owns the rollout's part of the record: the tasks that wait,
// those under way, and why the rollout has stopped. It alone changes them.
package taskqueue

import (
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// IDPrefix starts every task's ID, and so the IDs of its operations.
const IDPrefix = "task-"

const (
	remove = hkctlv1.TaskKind_TASK_KIND_REMOVE
	// maxProven is more than one rollout can have pools.
	maxProven = 64
)

func stateOf(r *hkctlv1.Record) *hkctlv1.Rollout {
	if r.Rollout == nil {
		r.Rollout = new(hkctlv1.Rollout)
	}
	return r.Rollout
}

func find(tasks []*hkctlv1.Task, match func(*hkctlv1.Task) bool) *hkctlv1.Task {
	if i := slices.IndexFunc(tasks, match); i >= 0 {
		return tasks[i]
	}
	return nil
}

func on(name string) func(*hkctlv1.Task) bool {
	return func(t *hkctlv1.Task) bool { return t.GetNode() == name }
}

// Running returns the task that is under way on a node, or nil.
func Running(r *hkctlv1.Record, name string) *hkctlv1.Task {
	return find(r.GetRollout().GetTasks(), on(name))
}

// Resizing reports whether a node's resize is under way, so that its server may be off for good reason.
func Resizing(r *hkctlv1.Record, name string) bool {
	return Running(r, name).GetKind() == hkctlv1.TaskKind_TASK_KIND_RESIZE
}

// Queued returns the first task that waits for a node, or nil.
func Queued(r *hkctlv1.Record, name string) *hkctlv1.Task {
	return find(r.GetRollout().GetQueue(), on(name))
}

// ByID returns a task that is under way, or nil.
func ByID(r *hkctlv1.Record, id string) *hkctlv1.Task {
	return find(r.GetRollout().GetTasks(), func(t *hkctlv1.Task) bool { return t.GetId() == id })
}

// IsCanary reports whether a task's change has yet to pass on a first node.
func IsCanary(r *hkctlv1.Record, task *hkctlv1.Task) bool {
	return task.GetChange() != "" && !slices.Contains(r.GetRollout().GetProven(), task.GetChange())
}

// dequeue drops what a task makes needless: its own kind on its node, and for a removal every kind.
func dequeue(state *hkctlv1.Rollout, task *hkctlv1.Task) {
	state.Queue = slices.DeleteFunc(state.Queue, func(queued *hkctlv1.Task) bool {
		return queued.GetNode() == task.GetNode() && (queued.GetKind() == task.GetKind() || task.GetKind() == remove)
	})
}

// Add queues tasks. What an operator asks for goes before what waits for the window.
func Add(r *hkctlv1.Record, tasks ...*hkctlv1.Task) {
	for _, task := range tasks {
		state := stateOf(r)
		if dequeue(state, task); task.GetUnattended() {
			state.Queue = append(state.Queue, task)
		} else {
			state.Queue = slices.Insert(state.Queue, 0, task)
		}
	}
}

// Start puts a task under way. A removal retires its node, and its approvals go to the revision.
func Start(r *hkctlv1.Record, task *hkctlv1.Task, now time.Time) {
	state := stateOf(r)
	dequeue(state, task)
	task = proto.CloneOf(task)
	task.Id = IDPrefix + strings.ToLower(rand.Text()[:12])
	task.Step, task.StepStartedAt = hkctlv1.TaskStep_TASK_STEP_PREPARE, timestamppb.New(now)
	state.Tasks = append(state.Tasks, task)
	if n := r.GetNodes()[task.GetNode()]; task.GetKind() == remove {
		node.Retire(n)
		loss.Grant(r, task.GetApprovedLosses()...)
		if node.HasMachine(n) && !node.HasEnrolled(n) && !node.AwaitsKey(n) {
			loss.Grant(r, loss.Server(n.GetServer().GetId())) // It has never held anything.
		}
	}
}

// Advance moves a task to a step. One that ends before it has disrupted its node proves no change.
func Advance(r *hkctlv1.Record, id string, step hkctlv1.TaskStep, failure *hkctlv1.Finding, now time.Time) {
	task := ByID(r, id)
	if task == nil {
		return
	}
	if task.GetStep() <= hkctlv1.TaskStep_TASK_STEP_GATE && step == hkctlv1.TaskStep_TASK_STEP_RELEASE {
		task.Change = ""
	}
	task.Blocked = failure != nil && (task.GetStep() == hkctlv1.TaskStep_TASK_STEP_GATE || task.GetStep() == hkctlv1.TaskStep_TASK_STEP_DRAIN)
	task.Step, task.StepStartedAt, task.Failure = step, timestamppb.New(now), failure
}

// Finish ends a task. Its failure halts the rollout, and a removal that succeeded forgets its node.
func Finish(r *hkctlv1.Record, id string) {
	state, task := stateOf(r), ByID(r, id)
	if task == nil {
		return
	}
	abandon(r, func(t *hkctlv1.Task) bool { return t == task })
	// A type that someone sets later is for the next plan to show.
	if n := r.GetNodes()[task.GetNode()]; !node.AwaitsResize(n) {
		node.PlanResize(n, nil)
	}
	switch {
	case task.GetBlocked() && isRequest(task):
		// It has done nothing yet, so it waits again until the rollout goes on or is cancelled.
		state.Halt = task.GetFailure()
		Add(r, &hkctlv1.Task{Node: task.GetNode(), Kind: task.GetKind(), Change: task.GetChange(), Unattended: task.GetUnattended()})
	case task.GetFailure() != nil:
		state.Halt = task.GetFailure()
		// An OS update that broke one node is not tried on the next without being asked for again.
		if kind := task.GetKind(); kind == hkctlv1.TaskKind_TASK_KIND_UPDATE_OS {
			state.Queue = slices.DeleteFunc(state.Queue, func(t *hkctlv1.Task) bool { return t.GetKind() == kind })
		}
	case task.GetKind() == remove:
		node.Forget(r, task.GetNode())
		state.Queue = slices.DeleteFunc(state.Queue, on(task.GetNode()))
	case IsCanary(r, task):
		state.Proven = append(state.Proven[max(len(state.Proven)-maxProven, 0):], task.GetChange())
	}
}

// abandon drops tasks that are under way, with their operations.
func abandon(r *hkctlv1.Record, match func(*hkctlv1.Task) bool) {
	state := stateOf(r)
	for _, task := range state.GetTasks() {
		if match(task) {
			node.DropOperations(r.GetNodes()[task.GetNode()], task.GetId())
		}
	}
	state.Tasks = slices.DeleteFunc(state.Tasks, match)
}

// SetPaused keeps new tasks from starting, or stops doing so.
func SetPaused(r *hkctlv1.Record, paused bool) { stateOf(r).Paused = paused }

// ClearHalt lets the rollout go on after a failure.
func ClearHalt(r *hkctlv1.Record) {
	if r.GetRollout() != nil {
		r.Rollout.Halt = nil
	}
}

// CancelRemovals keeps the nodes whose removal halted before it harmed them, other than those still to be deleted.
func CancelRemovals(r *hkctlv1.Record, deletable []string) {
	if r.GetRollout().GetHalt() == nil {
		return
	}
	for name, n := range r.GetNodes() {
		if node.PhaseOf(n) == node.Retiring && Running(r, name) == nil && !slices.Contains(deletable, name) {
			node.CancelRemoval(n)
		}
	}
}

// NoteUpgradeBackup records that the backup before a revision's k3s upgrade is made.
func NoteUpgradeBackup(r *hkctlv1.Record, revision uint64) { stateOf(r).SnapshotRevision = revision }

// NoteOSUpdates records that a round of OS updates is queued.
func NoteOSUpdates(r *hkctlv1.Record, now time.Time) {
	stateOf(r).OsUpdatesQueuedAt = timestamppb.New(now)
}

// RecentReplacements returns when dead workers were replaced in the last hour.
func RecentReplacements(r *hkctlv1.Record, now time.Time) []*timestamppb.Timestamp {
	return slices.DeleteFunc(slices.Clone(r.GetRollout().GetReplacements()), func(at *timestamppb.Timestamp) bool { return now.Sub(at.AsTime()) > time.Hour })
}

// ReplaceDead queues the removal of a dead worker, and counts it.
func ReplaceDead(r *hkctlv1.Record, name string, granted []*hkctlv1.Loss, now time.Time) {
	Add(r, &hkctlv1.Task{Node: name, Kind: remove, ApprovedLosses: granted})
	r.Rollout.Replacements = append(RecentReplacements(r, now), timestamppb.New(now))
}
