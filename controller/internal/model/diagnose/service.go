package diagnose

import (
	"cmp"
	"fmt"
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/proto/layout"
)

// judgeNodes holds every node to being in service. One that is not, with no work to explain it, is waited for until its
// deadline and is then an error. The verdict is unsure meanwhile, unless the node is seen to be on its way back.
func (j *Judge) judgeNodes(e *Evidence, account Account) (overdue finding.List, waits []string, unsure bool) {
	outSince := map[string]time.Time{}
	for _, status := range account.Nodes {
		n, wait := e.Node(status.GetName()), status.GetDetail()
		if s := (subject{Evidence: e, node: n, name: n.GetName(), agent: e.Agents[n.GetName()]}); s.shouldServe(account.Busy) && !s.serves() {
			since := cmp.Or(j.outSince[s.name], e.Now)
			if since.Before(e.Standing.Since) {
				since = e.Standing.Since // Agents do not report to a standby.
			}
			outSince[s.name], wait = since, cmp.Or(wait, "waiting for k3s to start")
			switch deadline := since.Add(comebackWithin); {
			case e.Now.Before(deadline):
				wait, unsure = wait+", until "+clock(deadline), unsure || !s.comingBack()
			case !e.OfNode(n).HasError() && !foundationFault(account.Findings):
				overdue = append(overdue, s.label(s.outOfService(since))...)
			}
		}
		if wait != "" {
			waits = append(waits, n.GetName()+": "+wait)
		}
	}
	j.outSince = outSince
	if more := len(waits) - namedWaits; more > 0 {
		waits = append(waits[:namedWaits], fmt.Sprintf("%d more nodes", more))
	}
	return overdue, waits, unsure
}

// shouldServe is false for a node that has a deadline elsewhere: that of its boot, its task or the API server.
func (s subject) shouldServe(busy map[string]string) bool {
	givenBack := node.IsAutoscaled(s.node) && (s.IsOff(s.node) || s.Listing.Machines[s.name].Status == hetznerdata.StatusDeleting)
	return s.joined() && !node.IsLeaving(s.node) && node.HoldOf(s.node) == node.NoHold && !givenBack && !s.WorkExplains(s.node, busy) &&
		(s.Kubernetes.Up || !s.agent.Connected)
}

func (s subject) serves() bool { return s.servesPods() && !s.lacksController() }

// servesPods asks the agent too, since Kubernetes goes on calling a node Ready for a while.
func (s subject) servesPods() bool {
	return s.UpWithAgent(s.node) && (!node.RunsK3s(s.node) || s.K3sUp(s.name, s.Now) || s.AwaitsReport(s.name, s.Now))
}

// lacksController leaves out an update, which has its own deadline.
func (s subject) lacksController() bool {
	return node.IsControlPlane(s.node) && s.name != s.GetActive() && s.agent.Health.GetControllerUpdate() == nil &&
		s.agent.Unit(layout.ControllerUnit).GetActiveState() != "active"
}

// comingBack reports whether k3s has been started again, and has not failed since.
func (s subject) comingBack() bool {
	unit := s.agent.K3s()
	started := unit.GetActiveState() == "activating" || unit.GetActiveState() == "active" && s.age(unit.GetSince()) < comebackWithin
	return s.agent.Connected && !s.IsOff(s.node) && !s.servesPods() && started && !s.agent.K3sFailing(s.Now)
}

func (s subject) outOfService(since time.Time) finding.List {
	if s.servesPods() {
		f := finding.UnitFailing.Newf("%s has not run on %s since %s", layout.ControllerUnit, s.name, clock(since))
		f.Fix = finding.Fill(f.GetFix(), s.name, layout.ControllerUnit)
		return one(f)
	}
	f := finding.NodeDown.Newf("%s has been out of service since %s", s.name, clock(since))
	if unit := s.agent.K3s(); unit != nil {
		return one(f, append([]string{unitState(unit)}, s.lastLines(unknownTail)...)...)
	}
	return one(f)
}
