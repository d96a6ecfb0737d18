package rollout

import (
	"github.com/hkctl/hkctl/controller/internal/adapter/core"
	"github.com/hkctl/hkctl/controller/internal/model/nodespec"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// isNewcomer reports whether a control plane that has not joined may have a vote in etcd all the same:
// it joins only when Kubernetes calls it Ready. Until one has joined there is no cluster to keep up.
func isNewcomer(w core.World, node *hkctlv1.NodeRecord) bool {
	if !record.IsControlPlane(node) || node.GetJoinedAt() != nil || node.GetEnrolment() == nil || node.GetHold() != "" || len(w.Members()) == 0 {
		return false
	}
	agent := w.Agents[node.GetName()]
	return !agent.Connected || agent.Health == nil || agent.Health.GetHasEtcdData() || agent.K3sActive()
}

func newcomers(w core.World) (found []*hkctlv1.NodeRecord) {
	for _, node := range w.SortedNodes() {
		if isNewcomer(w, node) {
			found = append(found, node)
		}
	}
	return found
}

// newcomerIsUp reports whether a node is a newcomer whose k3s runs, and is not about to be restarted.
func newcomerIsUp(w core.World, node *hkctlv1.NodeRecord) bool {
	agent := w.Agents[node.GetName()]
	return isNewcomer(w, node) && w.K3sUp(node.GetName(), w.Now) &&
		agent.K3s().GetRestartKey() == nodespec.RecordedRestartKey(w.View, node.GetRevision(), node.GetPool())
}

// newcomerMovement says how a newcomer takes a change that restarts k3s.
func newcomerMovement(w core.World, node *hkctlv1.NodeRecord) movement {
	switch agent := w.Agents[node.GetName()]; {
	case !agent.Connected || agent.Health == nil:
		return stays // Until it is known whether its k3s runs.
	case !w.K3sUp(node.GetName(), w.Now) && agent.K3s().GetRecentRestarts() > 0 && w.GetRollout().GetHalt() == nil:
		return movesLive // It is down anyway, and the change may be the cure.
	default:
		return movesByRestart
	}
}
