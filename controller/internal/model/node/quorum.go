package node

import (
	"strings"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Quorum returns how many of etcd's members must be up.
func Quorum(members int) int { return members/2 + 1 }

// members returns the control planes that have joined etcd and not left it, whether or not they still exist.
func (r *Roster) members() []*hkctlv1.NodeRecord { return ControlPlanes(r.sorted, HasJoined) }

// HasOnlyCopy reports whether a node is a control plane, and no other that exists has etcd's data.
func HasOnlyCopy(sorted []*hkctlv1.NodeRecord, n *hkctlv1.NodeRecord) bool {
	return IsControlPlane(n) && len(ControlPlanes(sorted, func(other *hkctlv1.NodeRecord) bool {
		return other.GetName() != n.GetName() && HasJoined(other) && HasMachine(other)
	})) == 0
}

// IsNewcomer reports whether a control plane that has not joined may have a vote in etcd all the same:
// it joins only when Kubernetes calls it Ready. Until one has joined there is no cluster to keep up.
func (r *Roster) IsNewcomer(n *hkctlv1.NodeRecord) bool {
	if !IsControlPlane(n) || HasJoined(n) || !HasEnrolled(n) || HoldOf(n) != NoHold || len(r.members()) == 0 {
		return false
	}
	agent := r.seen.Agents[n.GetName()]
	return !agent.Connected || agent.Health == nil || agent.Health.GetHasEtcdData() || agent.K3sActive()
}

// newcomerVotes reports whether a node is a newcomer whose k3s runs, and is not about to be restarted.
func (r *Roster) newcomerVotes(n *hkctlv1.NodeRecord) bool {
	return r.IsNewcomer(n) && r.seen.K3sUp(n.GetName(), r.now) && r.seen.Agents[n.GetName()].K3s().GetRestartKey() == r.restartKey(n)
}

// IsIdle reports whether a node is known to serve neither pods nor etcd, so that disrupting it costs nothing.
func (r *Roster) IsIdle(n *hkctlv1.NodeRecord) bool {
	return r.Health(n) == Down && !r.newcomerVotes(n)
}

// etcd is its members as one control plane sees them.
type etcd struct {
	size int
	// up and notUp are about the others.
	up    int
	notUp []string
}

func (r *Roster) etcdBeside(n *hkctlv1.NodeRecord, members []*hkctlv1.NodeRecord) etcd {
	e := etcd{size: len(members)}
	for _, member := range members {
		switch {
		case member.GetName() == n.GetName():
		case r.Health(member) == Up, r.newcomerVotes(member):
			e.up++
		default:
			e.notUp = append(e.notUp, member.GetName())
		}
	}
	return e
}

// QuorumSurvivesStop reports whether etcd is known to keep its quorum while a control plane is stopped.
func (r *Roster) QuorumSurvivesStop(n *hkctlv1.NodeRecord) bool {
	e := r.etcdBeside(n, r.members())
	if !HasJoined(n) {
		e.size++ // It is a member well before it is Ready.
	}
	return e.up >= Quorum(e.size)
}

func (r *Roster) quorumObstacle(n *hkctlv1.NodeRecord, disruption Disruption) string {
	members := r.members()
	// A member that has joined is not given up for a node that has yet to prove itself.
	if disruption == Restart || !HasJoined(n) {
		members = append(members, ControlPlanes(r.sorted, r.IsNewcomer)...)
	}
	switch e := r.etcdBeside(n, members); {
	case disruption == Removal && !HasJoined(n) && !r.newcomerVotes(n):
		return ""
	case disruption == Removal && e.size == 1:
		return "another control plane, since this one has the only copy of etcd"
	case disruption == Removal && n.GetName() == r.record.GetActive():
		// Once out of etcd, this controller could not hand the record over.
		return "another controller to take over"
	case disruption == Removal && e.up < Quorum(e.size-1),
		// With one or two members no restart keeps the quorum, so all that can be asked is that the rest are up.
		disruption == Restart && e.up < Quorum(e.size) && len(e.notUp) > 0:
		return strings.Join(e.notUp, ", ") + " to be healthy, or etcd would lose its quorum"
	}
	return ""
}
