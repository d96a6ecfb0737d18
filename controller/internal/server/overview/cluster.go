package overview

import (
	"fmt"
	"maps"
	"slices"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/model/diagnose"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/invitation"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// maxFindings keeps the status within one message when a thousand nodes share a fault.
const maxFindings = 200

// compose returns the status, and all of its findings.
func (b *StatusBuilder) compose(w clusterstate.World) (*hkctlv1.ClusterStatus, finding.List) {
	status := &hkctlv1.ClusterStatus{
		Name: w.GetName(), ClusterId: w.GetClusterId(), Revision: w.Current().GetNumber(), Attempt: w.GetAttempt(),
		K3SVersion: w.Current().GetK3S().GetVersion(), ControllerVersion: b.Version,
		Controller: w.Self, ControllerActive: w.Standing.Active, ControllerAddresses: w.ControllersForOperators(),
		Recovering: w.Recovering(), ActiveNat: w.Node(w.GetActiveNat()).GetName(),
		// The reports say more, but there are none while no controller is active.
		Changing: len(w.GetRollout().GetTasks()) > 0 || w.Recovering(),

		ChangedInAttempt: w.GetLastChange().GetAttempt(), ChangedToRevision: w.GetLastChange().GetRevision(), ChangedBy: w.GetLastChange().GetAuthor(),
	}
	status.Cancellation, status.Invitations = w.GetRollout().GetCancellation(), invitation.Open(w.Record, w.Now)
	busy, queued := map[string]string{}, map[string]string{}
	var reported finding.List
	var waits []string
	for _, source := range slices.Sorted(maps.Keys(w.Reports)) {
		report := w.Reports[source]
		maps.Copy(busy, report.Busy)
		maps.Copy(queued, report.Queued)
		waits = append(waits, report.WaitingFor...)
		status.Changing = status.GetChanging() || report.Changing
		status.Addons = append(status.Addons, report.Addons...)
		earlier := reported
		for _, f := range report.Findings {
			// Several workflows meet the same revoked token.
			if f.GetNode() != "" || f.GetAddon() != "" || !slices.ContainsFunc(earlier, func(known *hkctlv1.Finding) bool { return known.GetCode() == f.GetCode() }) {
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

	evidence := w.Evidence()
	for _, n := range w.SortedNodes() {
		status.Changing = status.GetChanging() || !node.HasJoined(n) && node.IsStatic(n)
		status.Nodes = append(status.Nodes, b.describe(w, evidence, n, busy, queued[n.GetName()]))
	}
	maps.DeleteFunc(b.timelines, func(name string, _ []*hkctlv1.PhaseStart) bool { return w.Node(name) == nil })

	verdict := b.judge.Verdict(evidence, diagnose.Account{
		Findings: reported, WaitingFor: waits, Busy: busy, Nodes: status.GetNodes(), Addons: status.GetAddons(), Attempt: status.GetAttempt(),
	})
	status.Verdict, status.Ready, status.WaitingFor = verdict.Outcome, verdict.Outcome == hkctlv1.Verdict_VERDICT_READY, verdict.WaitingFor
	all := b.redacted(verdict.Findings)
	status.Findings = capped(all)
	return status, all
}

// capped keeps the first findings, and says how many it left out.
func capped(findings finding.List) finding.List {
	if len(findings) <= maxFindings {
		return findings
	}
	last := findings[maxFindings-1]
	last.Evidence = append(last.Evidence, fmt.Sprintf("%d more findings are left out", len(findings)-maxFindings))
	return findings[:maxFindings]
}
