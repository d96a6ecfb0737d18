package overview

import (
	"fmt"
	"maps"
	"slices"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	// maxFindings keeps the status within one message when a thousand nodes share a fault.
	maxFindings = 200
	// namedWaits is how many nodes are named in what the cluster waits for.
	namedWaits = 5
)

func (b *StatusBuilder) compose(w clusterstate.World) *hkctlv1.ClusterStatus {
	status := &hkctlv1.ClusterStatus{
		Name: w.GetName(), ClusterId: w.GetClusterId(), Revision: w.Current().GetNumber(), Attempt: w.GetAttempt(),
		K3SVersion: w.Current().GetK3S().GetVersion(), ControllerVersion: b.Version,
		Controller: w.Self, ControllerActive: w.Standing.Active, ControllerAddresses: w.ControllersForOperators(),
		Recovering: w.Recovering(), ActiveNat: w.Node(w.GetActiveNat()).GetName(),
		// The reports say more, but there are none while no controller is active.
		Changing: len(w.GetRollout().GetTasks()) > 0 || w.Recovering(),

		ChangedInAttempt: w.GetLastChange().GetAttempt(), ChangedToRevision: w.GetLastChange().GetRevision(), ChangedBy: w.GetLastChange().GetAuthor(),
	}
	busy := map[string]string{}
	var reported finding.List
	var waits []string
	for _, source := range slices.Sorted(maps.Keys(w.Reports)) {
		report := w.Reports[source]
		maps.Copy(busy, report.Busy)
		waits = append(waits, report.WaitingFor...)
		status.Changing = status.GetChanging() || report.Changing
		status.Addons = append(status.Addons, report.Addons...)
		for _, f := range report.Findings {
			// Several workflows meet the same revoked token.
			if f.GetNode() != "" || f.GetAddon() != "" || !slices.ContainsFunc(reported, func(known *hkctlv1.Finding) bool { return known.GetCode() == f.GetCode() }) {
				reported = append(reported, f)
			}
		}
	}
	status.Endpoints = endpoints(w, status.GetAddons())
	status.Rotating = w.Reports[observed.RotationSource].Changing
	addons, heard := w.Reports[observed.AddonsSource]
	status.AddonsSettled = heard && len(addons.WaitingFor) == 0
	for _, source := range b.Workflows {
		if !w.Recovering() && !w.GetDestroying() { // None of them runs then.
			status.Attempt = min(status.GetAttempt(), w.Reports[source].Attempt)
		}
	}
	if waiting := b.Hetzner().Waiting(); waiting != nil {
		reported = append(reported, waiting)
	}

	var unsettled []*hkctlv1.NodeStatus
	for _, n := range w.SortedNodes() {
		status.Changing = status.GetChanging() || !node.HasJoined(n) && !node.IsAutoscaled(n)
		described, settled := b.describe(w, n, busy[n.GetName()])
		if status.Nodes = append(status.Nodes, described); !settled {
			unsettled = append(unsettled, described)
		}
	}
	maps.DeleteFunc(b.timelines, func(name string, _ []*hkctlv1.PhaseStart) bool { return w.Node(name) == nil })

	findings := b.redacted(slices.Concat(w.Evidence().Cluster(reported, busy), standingFindings(w)))
	status.Findings = findings[:min(len(findings), maxFindings)]
	status.WaitingFor = slices.Concat(nodeWaits(unsettled), waits)
	if len(status.GetWaitingFor()) == 0 && (!w.Standing.Active || w.Recovering() || status.GetAttempt() != w.GetAttempt()) {
		status.WaitingFor = []string{"the controller to look at the last apply"}
	}
	if len(status.GetWaitingFor()) == 0 && len(w.Shortfalls()) > 0 {
		status.WaitingFor = []string{"new servers to be ordered"}
	}
	status.Ready = len(status.GetWaitingFor()) == 0 && !findings.HasError()
	return status
}

func standingFindings(w clusterstate.World) finding.List {
	switch {
	case w.GetDestroying():
		return finding.List{finding.Frozen.Newf("the cluster is being destroyed")}
	case !w.Standing.Active && w.Now.Sub(w.Standing.Changed) > takeoverWithin:
		return finding.List{finding.NoActiveController.Newf("no controller is active, so the cluster can be looked at but not changed")}
	}
	return nil
}

func nodeWaits(nodes []*hkctlv1.NodeStatus) []string {
	var waits []string
	for _, node := range nodes[:min(len(nodes), namedWaits)] {
		waits = append(waits, node.GetName()+": "+node.GetDetail())
	}
	if more := len(nodes) - namedWaits; more > 0 {
		waits = append(waits, fmt.Sprintf("%d more nodes", more))
	}
	return waits
}
