package observed

import (
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/signature"
	"github.com/hkctl/hkctl/proto/layout"
)

const (
	// provenAfter is how long k3s must stay active after an exit. Its kubelet reads its arguments well within that.
	provenAfter = 15 * time.Second
	// shutdownWithin is the longest that k3s takes from a fatal line to its exit.
	shutdownWithin = 30 * time.Second
	// readyLag is how long after its Node is Ready a worker's unit usually becomes active.
	readyLag = 5 * time.Second
)

// K3sUp reports whether k3s does its job on a node. systemd's word alone is wrong both
// ways: a server is active before its kubelet has started, and a worker may serve for
// minutes before it is active.
func (s Snapshot) K3sUp(name string, now time.Time) bool {
	agent := s.Agents[name]
	if agent.K3sActive() {
		return !agent.K3sFailing(now)
	}
	unit, reported := agent.K3s(), s.Kubernetes.Nodes[name].ReportedAt
	return s.AwaitsReport(name, now) && unit.GetRecentRestarts() == 0 &&
		!reported.Before(unit.GetStartedAt().AsTime()) && agent.Now(now).Sub(reported) >= readyLag
}

// AwaitsReport reports whether a worker's unit is still activating although its Node is Ready.
// k3s then waits for the kubelet's next report, which may be more than five minutes away.
func (s Snapshot) AwaitsReport(name string, now time.Time) bool {
	agent := s.Agents[name]
	unit := agent.Unit(layout.K3sAgentUnit)
	return agent.Connected && unit.GetSubState() == "start" && unit.GetStartedAt() != nil && s.Kubernetes.Up && s.Kubernetes.Serving(name) &&
		agent.Now(now).Sub(unit.GetStartedAt().AsTime()) >= readyLag && !agent.givingUp(now)
}

// K3sFailing reports whether k3s is giving up, or has exited by itself and has yet to show that it stays up.
// After the node's clock was set back, old times lie in the future, and are not recent.
func (a Agent) K3sFailing(now time.Time) bool {
	unit := a.K3s()
	switch {
	case a.givingUp(now), unit.GetSubState() == "auto-restart":
		return true
	case unit.GetActiveState() == "activating":
		return unit.GetRecentRestarts() > 0 && !a.Exit.At.IsZero() && a.Now(now).Sub(a.Exit.At).Abs() < signGap
	case unit.GetActiveState() != "active", unit.GetExitsWhileActive() == 0:
		return false
	}
	uptime := a.Now(now).Sub(unit.GetSince().AsTime()).Abs()
	if unit.GetExitsWhileActive() == 1 {
		// One kill, or one lost election, is over once k3s is back.
		return a.Exit.Cause != "" && !signature.MayPass(a.Exit.Cause) && uptime < provenAfter
	}
	return uptime < provenAfter+unit.GetLastActiveFor().AsDuration()*3/2
}

// givingUp reports whether the present run has logged a fatal line.
func (a Agent) givingUp(now time.Time) bool {
	unit := a.K3s()
	running := unit.GetSubState() == "start" || unit.GetSubState() == "running"
	return running && a.Exit.Cause != "" && unit.GetStartedAt() != nil && !a.Exit.At.Before(unit.GetStartedAt().AsTime()) &&
		a.Now(now).Sub(a.Exit.At).Abs() < shutdownWithin
}
