package plan

import hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"

// kindTask is the kind of work on a node that no setting asks for.
const kindTask = "task"

// resumedTasks shows what an operator asked for earlier, and a rollout that has stopped still holds. An apply lets it go on.
func (p *planner) resumedTasks() {
	if p.Record.GetRollout().GetHalt() == nil {
		return
	}
	for _, task := range p.Record.GetRollout().GetQueue() {
		disruption, what := reboot, "a reboot"
		switch task.GetKind() {
		case hkctlv1.TaskKind_TASK_KIND_REBOOT:
		case hkctlv1.TaskKind_TASK_KIND_UPDATE_OS:
			what = "an OS update"
		case hkctlv1.TaskKind_TASK_KIND_RESTART:
			disruption, what = restart, "a restart of k3s"
		default:
			disruption, what = replace, "a removal"
		}
		if !task.GetUnattended() {
			p.add(disruption, kindTask, task.GetNode(), "%s that was asked for earlier; `hkctl rollout cancel` drops it", what)
		}
	}
}
