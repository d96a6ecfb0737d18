package diagnose

import (
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/taskqueue"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// actingOn returns the task that has begun to disrupt a node, or nil. Until it acts, a task has caused no fault.
func (e *Evidence) actingOn(n *hkctlv1.NodeRecord) *hkctlv1.Task {
	if task := taskqueue.Running(e.Record, n.GetName()); task.GetStep() >= hkctlv1.TaskStep_TASK_STEP_ACT {
		return task
	}
	return nil
}

// WorkExplains reports whether work under way accounts for a node's being out of service.
// Busy names the nodes that workflows say they work on.
func (e *Evidence) WorkExplains(n *hkctlv1.NodeRecord, busy map[string]string) bool {
	agent, task := e.Agents[n.GetName()], e.actingOn(n)
	if task == nil {
		_, worked := busy[n.GetName()]
		return worked && taskqueue.Running(e.Record, n.GetName()) == nil // A recovery has no tasks.
	}
	switch task.GetKind() {
	case hkctlv1.TaskKind_TASK_KIND_RECONFIGURE, hkctlv1.TaskKind_TASK_KIND_RESTART:
		return agent.Connected && !e.IsOff(n)
	case hkctlv1.TaskKind_TASK_KIND_REBOOT, hkctlv1.TaskKind_TASK_KIND_UPDATE_OS:
		// An agent reports an order before it reboots. One that never got it is silent for another reason.
		unheard := task.GetStep() == hkctlv1.TaskStep_TASK_STEP_ACT && !agent.Connected && agent.Since.After(e.Standing.Since) &&
			agent.HeardAt.Before(task.GetStepStartedAt().AsTime())
		return !unheard && !e.IsOff(n)
	}
	return !node.IsGone(n)
}

// duringWork returns the faults of a node that its work did not cause, or that show the work to fail.
// They stop no command: whoever works on the node decides when to give up, and puts it back.
func (e *Evidence) duringWork(n *hkctlv1.NodeRecord, explained bool) finding.List {
	found := e.OfNode(n)
	if agent := e.Agents[n.GetName()]; explained && (!agent.Connected || !agent.K3sFailing(e.Now)) {
		found = slices.DeleteFunc(found, func(f *hkctlv1.Finding) bool { return !isOneOf(f, finding.DiskFull, finding.ClockSkew) })
	}
	for _, f := range found {
		f.Blocking = false
	}
	return found
}

// workExplainsAPI reports whether work under way accounts for this controller's API server being down.
func (e *Evidence) workExplainsAPI() bool {
	return len(e.Members()) == 0 || e.Recovering() ||
		slices.ContainsFunc(e.ControlPlanes(), func(n *hkctlv1.NodeRecord) bool { return e.actingOn(n) != nil && e.WorkExplains(n, nil) })
}
