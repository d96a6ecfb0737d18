package diagnose

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/kube"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

const (
	// RegistrationRestart starts the ID of the one restart that an unregistered node gets.
	RegistrationRestart = "register-"
	// kubeletSilent is Kubernetes' reason for a node that has stopped reporting.
	kubeletSilent = "NodeStatusUnknown"
	// A server's unit is up before its kubelet has registered.
	registerWithin = 45 * time.Second
	// A kubelet is not Ready for a moment after every start.
	readyWithin = 30 * time.Second
	// A running CCM initialises a node in seconds, though a new pod first waits out its predecessor's lease.
	initialiseWithin = time.Minute
)

// Unregistered reports whether k3s has long been running on a node that Kubernetes does not list.
func Unregistered(seen observed.Snapshot, name string, now time.Time) bool {
	agent, k := seen.Agents[name], seen.Kubernetes
	_, registered := k.Nodes[name]
	if registered || !k.Up || k.Nodes == nil || now.Sub(k.Since) <= registerWithin {
		return false
	}
	unit := agent.K3s()
	age := agent.Now(now).Sub(unit.GetSince().AsTime())
	// A worker's unit is not up until it has registered. Unless its log says why, it gets twice as long.
	silent := agent.Connected && unit.GetName() == layout.K3sAgentUnit && unit.GetSubState() == "start" && unit.GetRecentRestarts() < restartLoop &&
		!slices.ContainsFunc(slices.Collect(maps.Values(agent.Signs)), func(sign observed.Sign) bool { return agent.Now(now).Sub(sign.Last) < signLasts })
	return agent.K3sActive() && age > registerWithin || silent && age > 2*registerWithin
}

// kubernetes looks at the Node object of a machine whose k3s has no fault of its own.
func (s subject) kubernetes() finding.List {
	if !s.Kubernetes.Up || s.agent.K3s().GetWaitingFor() != "" {
		return nil
	}
	object, registered := s.Kubernetes.Nodes[s.name]
	if !registered {
		return s.unregistered()
	}
	var found finding.List
	for _, kind := range []string{kube.ConditionDiskPressure, kube.ConditionMemoryPressure, kube.ConditionPIDPressure} {
		if condition, _ := object.Condition(kind); condition.True {
			found = append(found, one(finding.NodePressure.Newf("%s is under %s", s.name, kind), condition.Message)...)
		}
	}
	// A new node waits for the CCM's and the CNI's images to be pulled.
	age := s.Now.Sub(object.Created)
	overdue := s.joined() || age > s.Spec.Controller.BootTimeout.Std()
	// A CCM that is not ready yet is reported as that.
	ccmReadyFor, ccmWatched := s.AddonReadyFor(string(spec.AddonCCM), s.Now)
	ignored := min(age, ccmReadyFor)
	switch {
	case !object.Initialised() && (!ccmWatched && overdue && age > blip || ignored > initialiseWithin):
		f := finding.NodeUninitialized.Newf("%s has not been initialised by the cloud controller manager", s.name)
		f.Blocking = ignored > initialiseWithin+hopelessAfter
		found = append(found, one(f, "it has no provider ID, or the taint "+kube.TaintUninitialized)...)
	case !overdue:
	case node.IsAutoscaled(s.node) && object.ReadyReason == kubeletSilent: // The autoscaler may just have deleted its server.
	case !object.Ready && s.agent.K3sActive() && s.age(s.agent.K3s().GetSince()) > min(readyWithin, s.Spec.Controller.BootTimeout.Std()):
		kind := finding.NodeNotReady
		if strings.Contains(object.ReadyMessage, "cni plugin not initialized") {
			kind = finding.CNIMissing
		}
		found = append(found, one(kind.Newf("Kubernetes says that %s is not Ready", s.name), object.ReadyReason+": "+object.ReadyMessage)...)
	}
	return found
}

func (s subject) unregistered() finding.List {
	restarted := slices.ContainsFunc(s.agent.Health.GetOperations(), func(result *hkctlv1.OperationResult) bool {
		return strings.HasPrefix(result.GetId(), RegistrationRestart) && result.GetFinishedAt() != nil && s.age(result.GetFinishedAt()) > registerWithin
	})
	if !restarted || !Unregistered(s.Snapshot, s.name, s.Now) {
		return nil
	}
	f := finding.NodeUnregistered.Newf("k3s runs on %s, and the node has not registered even after a restart", s.name)
	f.Blocking = true
	return one(f, s.lastLines(unknownTail)...)
}
