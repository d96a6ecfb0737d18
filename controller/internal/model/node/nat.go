package node

import (
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// IsNAT reports whether a node is a NAT server.
func IsNAT(n *hkctlv1.NodeRecord) bool { return n.GetRole() == hkctlv1.Role_ROLE_NAT }

// IsTemporaryNAT reports whether a node only carries the traffic while a sole NAT server is resized or replaced.
func IsTemporaryNAT(n *hkctlv1.NodeRecord) bool {
	return IsNAT(n) && n.GetPool() == spec.TemporaryNATPool
}

func taskOn(r *hkctlv1.Record, n *hkctlv1.NodeRecord) *hkctlv1.Task {
	tasks := r.GetRollout().GetTasks()
	if i := slices.IndexFunc(tasks, func(t *hkctlv1.Task) bool { return t.GetNode() == n.GetName() }); i >= 0 {
		return tasks[i]
	}
	return nil
}

// IsGivingWay reports whether a NAT server is about to be disrupted, so that another should carry the traffic.
func IsGivingWay(r *hkctlv1.Record, n *hkctlv1.NodeRecord) bool {
	return IsLeaving(n) || taskOn(r, n).GetStep() > hkctlv1.TaskStep_TASK_STEP_PREPARE
}

// NeedsRelief reports whether a NAT server has a task that it does not come back from by itself.
// Hetzner's API must bring it back, so another NAT server has to lead there meanwhile.
func NeedsRelief(r *hkctlv1.Record, n *hkctlv1.NodeRecord) bool {
	task := taskOn(r, n)
	return task != nil && !slices.Contains([]hkctlv1.TaskKind{hkctlv1.TaskKind_TASK_KIND_REBOOT, hkctlv1.TaskKind_TASK_KIND_UPDATE_OS}, task.GetKind())
}

// NATObstacle says what must happen before the NAT server that carries the traffic may be disrupted, or returns "".
func (r *Roster) NATObstacle(n *hkctlv1.NodeRecord) string {
	nat := r.spec.Network.NAT
	if nat == nil || n.GetName() != r.record.GetActiveNat() || r.Health(n) == Down || nat.Servers() == 1 && !NeedsRelief(r.record, n) {
		return ""
	}
	if nat.Servers() == 1 && r.Health(n) == Unknown {
		return "its agent to connect, or to stay silent for a minute"
	}
	return "another NAT server to take over the outbound traffic"
}
