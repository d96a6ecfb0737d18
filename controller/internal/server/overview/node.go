package overview

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/model/diagnose"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

// describe returns a node's status. Its detail is empty if nothing more is to happen to it.
func (b *StatusBuilder) describe(w clusterstate.World, evidence *diagnose.Evidence, n *hkctlv1.NodeRecord, busy map[string]string, queued string) *hkctlv1.NodeStatus {
	name, server := n.GetName(), n.GetServer()
	agent := w.Agents[name]
	status := &hkctlv1.NodeStatus{
		Name: name, Pool: n.GetPool(), Role: n.GetRole(), ServerId: server.GetId(), Autoscaled: node.IsAutoscaled(n), External: node.IsExternal(n),
		ServerType: server.GetType(), Location: server.GetLocation(), PublicIp: server.GetPublicIpv4(), PrivateIp: server.GetPrivateIp(),
		Connected: agent.Connected, AgentVersion: agent.Health.GetAgentVersion(), JournalDropped: agent.Dropped,
		K3SVersion: w.Kubernetes.Nodes[name].KubeletVersion,
		Ready:      w.Health(n) == node.Up,
	}
	status.Phase, status.Detail = b.phase(w, n, status.GetReady())
	if status.GetPhase() == hkctlv1.Phase_PHASE_DOWN && w.Health(n) != node.Down && !evidence.OfNode(n).HasError() {
		status.Phase = hkctlv1.Phase_PHASE_UNKNOWN
	}
	switch doing := busy[name]; {
	case doing != "":
		status.Detail = doing
		if down := status.GetPhase() == hkctlv1.Phase_PHASE_DOWN && !evidence.WorkExplains(n, busy); !down && !node.IsLeaving(n) {
			status.Phase = hkctlv1.Phase_PHASE_UPDATING
		}
	case queued != "":
		status.Queued = true
		if status.GetPhase() == hkctlv1.Phase_PHASE_READY {
			status.Phase, status.Detail = hkctlv1.Phase_PHASE_WAITING, "waiting for its turn to be "+queued
		}
	}
	status.Timeline = b.extendTimeline(w, n, status.GetPhase())
	return status
}

func (b *StatusBuilder) phase(w clusterstate.World, n *hkctlv1.NodeRecord, ready bool) (hkctlv1.Phase, string) {
	agent := w.Agents[n.GetName()]
	switch {
	case node.IsLeaving(n):
		return hkctlv1.Phase_PHASE_LEAVING, "waiting for its turn to be removed"
	case n.GetServer() == nil:
		return hkctlv1.Phase_PHASE_CREATING, "ordering its server"
	case node.IsGone(n):
		return hkctlv1.Phase_PHASE_DOWN, "its server no longer exists"
	case node.IsParked(n):
		return hkctlv1.Phase_PHASE_CREATING, "waiting for the public addresses of the server that it replaces"
	case node.IsUnconfirmed(n):
		return hkctlv1.Phase_PHASE_DOWN, "waiting for `hkctl node approve " + n.GetName() + "`"
	case !agent.Connected && !node.HasJoined(n):
		return hkctlv1.Phase_PHASE_BOOTING, "waiting for its agent to dial"
	case !agent.Connected:
		return hkctlv1.Phase_PHASE_DOWN, "waiting for its agent to reconnect"
	}
	pending := b.pending(w, n)
	if ready && node.HasJoined(n) {
		return hkctlv1.Phase_PHASE_READY, pending
	}
	phase, detail := starting(w, n, pending)
	if node.HasJoined(n) {
		phase = hkctlv1.Phase_PHASE_DOWN
	}
	return phase, detail
}

// starting tells how far a connected node is on its way to Ready.
func starting(w clusterstate.World, node *hkctlv1.NodeRecord, pending string) (hkctlv1.Phase, string) {
	agent := w.Agents[node.GetName()]
	object, registered := w.Kubernetes.Nodes[node.GetName()]
	unit := agent.K3s()
	switch started := unit.GetActiveState() == "activating" || unit.GetActiveState() == "active"; {
	case !started && (unit.GetWaitingFor() == "" || agent.Health.GetActivity() != ""):
		return hkctlv1.Phase_PHASE_PREPARING, cmp.Or(pending, "preparing the machine")
	case !started:
		return hkctlv1.Phase_PHASE_WAITING, "waiting for " + unit.GetWaitingFor()
	case agent.K3sFailing(w.Now):
		return hkctlv1.Phase_PHASE_STARTING, "waiting for k3s to stay up"
	case registered && !object.Initialised():
		return hkctlv1.Phase_PHASE_JOINING, "waiting for the cloud controller manager"
	case registered && !agent.K3sActive(): // A worker's unit turns active only after the CCM's work.
		return hkctlv1.Phase_PHASE_JOINING, "waiting for k3s to start"
	case !agent.K3sActive():
		return hkctlv1.Phase_PHASE_STARTING, "starting k3s"
	case !w.Kubernetes.Up:
		return hkctlv1.Phase_PHASE_JOINING, "waiting for the Kubernetes API"
	case !registered:
		return hkctlv1.Phase_PHASE_JOINING, "waiting for its kubelet to register"
	default:
		return hkctlv1.Phase_PHASE_JOINING, "waiting for Kubernetes to call it Ready"
	}
}

// pending says what of its desired state a connected node has yet to do.
func (b *StatusBuilder) pending(w clusterstate.World, n *hkctlv1.NodeRecord) string {
	agent, desired := w.Agents[n.GetName()], w.Desired(n.GetName())
	health := agent.Health
	if health.GetAppliedDigest() != desired.GetDigest() {
		return cmp.Or(health.GetActivity(), "applying its desired state")
	}
	if update := desired.GetAgent().GetVersion(); update != "" && update != health.GetAgentVersion() && update != health.GetRejectedAgentVersion() {
		return "updating its agent to " + update
	}
	for _, operation := range desired.GetOperations() {
		if hook := operation.GetRunHook(); hook != nil && agent.Result(operation.GetId()).GetState() != hkctlv1.OperationState_OPERATION_STATE_SUCCEEDED {
			if agent.Result(operation.GetId()) == nil && w.AwaitsReport(n.GetName(), w.Now) {
				return "waiting for k3s to finish starting, to run the hook " + hook.GetName()
			}
			return "running the hook " + hook.GetName()
		}
	}
	if waitingFor := controllerUpdate(w, health.GetControllerUpdate()); waitingFor != "" {
		return waitingFor
	}
	// This controller is running, whatever its unit says.
	if !node.IsControlPlane(n) || n.GetName() == w.Self {
		return ""
	}
	if agent.Unit(layout.ControllerUnit).GetActiveState() != "active" {
		return "starting its controller"
	}
	return ""
}

// controllerUpdate describes an update of a node's controller, unless that has stopped.
func controllerUpdate(w clusterstate.World, update *hkctlv1.ControllerUpdate) string {
	if update == nil || slices.ContainsFunc(w.ControlPlanes(), func(node *hkctlv1.NodeRecord) bool {
		return w.Agents[node.GetName()].Health.GetControllerUpdate().GetStep() == hkctlv1.ControllerUpdateStep_CONTROLLER_UPDATE_STEP_PUT_BACK
	}) {
		return ""
	}
	if update.GetDetail() != "" {
		return "waiting for " + update.GetDetail() + ", to update its own controller"
	}
	return "updating its controller to " + update.GetVersion()
}

// extendTimeline notes the first time that a node reaches each phase up to Ready.
func (b *StatusBuilder) extendTimeline(w clusterstate.World, n *hkctlv1.NodeRecord, phase hkctlv1.Phase) []*hkctlv1.PhaseStart {
	timeline := b.timelines[n.GetName()]
	switch {
	case len(timeline) == 0 && node.HasJoined(n):
		// It joined under another controller.
		timeline = []*hkctlv1.PhaseStart{{Phase: hkctlv1.Phase_PHASE_READY, Time: timestamppb.New(node.JoinedAt(n))}}
	case len(timeline) == 0:
		timeline = []*hkctlv1.PhaseStart{{Phase: min(phase, hkctlv1.Phase_PHASE_BOOTING), Time: n.GetRequestedAt()}}
	}
	if phase > timeline[len(timeline)-1].GetPhase() && phase <= hkctlv1.Phase_PHASE_READY {
		timeline = append(slices.Clip(timeline), &hkctlv1.PhaseStart{Phase: phase, Time: timestamppb.New(w.Now)})
	}
	b.timelines[n.GetName()] = timeline
	return timeline
}
