package diagnose

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// withTokenVictims makes one finding of a revoked token and the add-ons that fail for it.
func withTokenVictims(reported finding.List) finding.List {
	i := slices.IndexFunc(reported, finding.TokenRejected.Is)
	if i < 0 {
		return reported
	}
	root := proto.CloneOf(reported[i])
	rest := finding.List{root}
	for _, f := range reported {
		switch {
		case finding.AddonTokenRefused.Is(f):
			root.Evidence = slices.Concat(root.GetEvidence(), []string{f.GetMessage()}, f.GetEvidence())
		case !finding.TokenRejected.Is(f):
			rest = append(rest, f)
		}
	}
	return rest
}

// ownFaults leaves out the findings about add-ons that the API server being down, or a node's fault, accounts for.
func (e *Evidence) ownFaults(reported, ofNodes finding.List) finding.List {
	// A resize keeps its node away for as long as Hetzner takes to copy the disk.
	faulty, capacityLost := map[string]bool{}, slices.ContainsFunc(e.GetRollout().GetTasks(), func(t *hkctlv1.Task) bool {
		return t.GetKind() == hkctlv1.TaskKind_TASK_KIND_RESIZE && t.GetStep() > hkctlv1.TaskStep_TASK_STEP_GATE
	})
	for _, f := range ofNodes {
		if name := f.GetNode(); f.GetSeverity() == hkctlv1.Severity_SEVERITY_ERROR {
			faulty[name] = true
			capacityLost = capacityLost || !e.Kubernetes.Serving(name) || !e.K3sUp(name, e.Now)
		}
	}
	return slices.DeleteFunc(slices.Clone(reported), func(f *hkctlv1.Finding) bool {
		switch {
		case f.GetAddon() == "":
			return false
		case !e.Kubernetes.Up:
			return true
		case isOneOf(f, finding.AddonRegistryUnreachable, finding.AddonCrashing):
			return faulty[f.GetNode()]
		}
		return capacityLost && isOneOf(f, finding.AddonUnschedulable, finding.AddonNotReady, finding.ServiceNoLoadBalancer, finding.LoadBalancerUnhealthy)
	})
}

func isOneOf(f *hkctlv1.Finding, kinds ...finding.Kind) bool {
	return slices.ContainsFunc(kinds, func(k finding.Kind) bool { return k.Is(f) })
}
