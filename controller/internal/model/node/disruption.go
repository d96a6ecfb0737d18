package node

import (
	"fmt"
	"slices"
	"strings"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Disruption is what taking a node out of service does to it.
type Disruption int

const (
	// Restart is any disruption that the node comes back from.
	Restart Disruption = iota
	Removal
)

// namedNodes is how many nodes an obstacle names.
const namedNodes = 5

// Obstacle says what must happen before a node may be disrupted, or returns "".
func (r *Roster) Obstacle(n *hkctlv1.NodeRecord, disruption Disruption) string {
	switch health, doubt := r.health(n); {
	case disruption == Restart && !r.seen.Agents[n.GetName()].Connected:
		return "its agent to connect"
	case health == Unknown:
		return doubt
	case r.NATObstacle(n) != "":
		return r.NATObstacle(n)
	case disruption == Restart && r.IsIdle(n):
		return "" // The change may be the cure, and can do no more harm.
	case !r.seen.Kubernetes.Up && HasJoined(n):
		return "the Kubernetes API"
	case IsControlPlane(n):
		return r.quorumObstacle(n, disruption)
	case health == Down:
		return ""
	}
	return r.budgetObstacle(n)
}

// budgetObstacle counts every other worker that is not known to be up against the budget.
func (r *Roster) budgetObstacle(n *hkctlv1.NodeRecord) string {
	disrupted := map[string]bool{}
	for _, task := range r.record.GetRollout().GetTasks() {
		disrupted[task.GetNode()] = task.GetStep() > hkctlv1.TaskStep_TASK_STEP_GATE
	}
	var notUp []string
	used, budget := 0, r.spec.Rollout.MaxUnavailable
	for _, other := range r.sorted {
		switch {
		case other.GetName() != n.GetName() && r.isTakingOver(other):
			used, notUp = used+1, append(notUp, other.GetName())
		case other.GetName() == n.GetName() || IsControlPlane(other) || !HasJoined(other) || PhaseOf(other) == Deleted:
		case disrupted[other.GetName()]:
			used++
		case r.Health(other) != Up && !r.MissesRotation(other):
			used, notUp = used+1, append(notUp, other.GetName())
		}
	}
	switch {
	case used < budget:
		return ""
	case len(notUp) == 0:
		return "its turn in the disruption budget"
	}
	return fmt.Sprintf("%s to be Ready, since at most %d may be unavailable", strings.Join(notUp[:min(len(notUp), namedNodes)], ", "), budget)
}

// isTakingOver reports whether a new worker is all that its slot has, and has yet to serve the slot's volumes again.
func (r *Roster) isTakingOver(n *hkctlv1.NodeRecord) bool {
	if HasJoined(n) || IsControlPlane(n) || IsLeaving(n) || !HasMachine(n) {
		return false
	}
	if attached := n.GetServer().GetVolumes(); len(attached) > 0 {
		return slices.ContainsFunc(attached, (*hkctlv1.Volume).GetInherited)
	}
	pool, _ := r.spec.Pool(n.GetPool())
	awaited := slices.ContainsFunc(SlotOf(r.record, n).GetVolumes(), func(v *hkctlv1.Volume) bool { return pool.HasVolume(v.GetName()) })
	return awaited && r.holders()[SlotIDOf(n)] == n
}
