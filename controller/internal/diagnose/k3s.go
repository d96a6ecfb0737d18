package diagnose

import (
	"maps"
	"slices"
	"time"

	"github.com/hkctl/hkctl/controller/internal/finding"
	"github.com/hkctl/hkctl/controller/internal/live"
	"github.com/hkctl/hkctl/controller/internal/record"
	"github.com/hkctl/hkctl/controller/internal/signature"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

const (
	// A healthy server may exit once or twice while etcd admits it.
	restartLoop = 3
	// k3s repeats a complaint well within this, for as long as it holds.
	signLasts   = 45 * time.Second
	unknownTail = 8
	// A start that is under way ends within this, and the next begins.
	nextTryWithin = 20 * time.Second
)

// k3s explains a unit that is not up, by its log if a signature fits.
func (s subject) k3s() finding.List {
	unit := s.agent.K3s()
	if lost := s.lostEtcd(); lost != nil {
		return lost
	}
	if unit == nil || unit.GetWaitingFor() != "" {
		return nil
	}
	found := s.signs(unit)
	if found.HasError() || unit.GetActiveState() == "active" {
		return found
	}
	evidence := append([]string{unitState(unit)}, s.lastLines(unknownTail)...)
	deadline, age := s.Spec.Controller.BootTimeout.Std(), s.age(unit.GetSince())
	switch {
	case unit.GetRecentRestarts() >= restartLoop && (unit.GetSubState() != "start" || age < deadline), s.exitedAgain(unit):
		f := finding.K3sRestarting.Newf("k3s keeps exiting on %s", s.name)
		f.Blocking = age > min(deadline, hopelessAfter) && !s.mayBeMended(unit.GetSince().AsTime(), s.agent.Now(s.Now))
		return append(found, one(f, evidence...)...)
	case unit.GetActiveState() == "activating" && age > deadline:
		f := finding.K3sStuck.Newf("k3s on %s has been starting for more than %s", s.name, deadline)
		f.Blocking = age > 2*deadline
		return append(found, one(f, evidence...)...)
	case unit.GetActiveState() != "activating" && unit.GetActiveState() != "deactivating" && unit.GetRestartKey() != "" && age > blip:
		return append(found, one(finding.K3sStopped.Newf("k3s is not running on %s", s.name), evidence...)...)
	}
	return found
}

// mayBeMended reports whether a failure began before the node's last change, and has not outlasted it.
// That change may have been to a file that k3s reads only at its next try.
func (s subject) mayBeMended(began, seen time.Time) bool {
	return began.Before(s.agent.Instructed) && seen.Sub(s.agent.Instructed) < nextTryWithin
}

// exitedAgain reports whether k3s has run here before, and has now failed to come back from an exit.
func (s subject) exitedAgain(unit *hkctlv1.UnitHealth) bool {
	return s.joined() && unit.GetRecentRestarts() > 0 && unit.GetSubState() == "auto-restart" && s.age(unit.GetSince()) > blip
}

func (s subject) lostEtcd() finding.List {
	if !record.IsControlPlane(s.node) || s.node.GetJoinedAt() == nil || s.agent.Health.GetHasEtcdData() || s.agent.K3sActive() || s.node.GetHold() != "" {
		return nil
	}
	if slices.ContainsFunc(s.Desired(s.name).GetFiles(), func(file *hkctlv1.File) bool { return file.GetPath() == layout.K3sJoinDropIn }) {
		return nil
	}
	return one(finding.EtcdDataLost.Newf("%s has lost its etcd data, and there is no other control plane to get it from", s.name), layout.K3sEtcdData+" does not exist")
}

// signs returns the warnings that k3s has logged, and the first error, which the table puts nearest the root.
func (s subject) signs(unit *hkctlv1.UnitHealth) finding.List {
	if len(s.agent.Signs) == 0 {
		return nil
	}
	var found finding.List
	for _, id := range slices.Sorted(maps.Keys(s.agent.Signs)) {
		known, sign := signature.Get(id), s.agent.Signs[id]
		if s.holds(known, sign, unit) && (known.Kind.Warning || !found.HasError()) {
			f := known.Kind.Newf("k3s on %s %s", s.name, known.Says)
			f.Blocking = f.GetBlocking() && (!known.Doubtful || sign.Lasted() >= signature.Settled) && !s.mayBeMended(sign.First, sign.Last)
			found = append(found, one(f, sign.Line)...)
		}
	}
	return found
}

func (s subject) holds(known signature.Signature, sign live.Sign, unit *hkctlv1.UnitHealth) bool {
	now, active := s.agent.Now(s.Now), unit.GetActiveState() == "active"
	// It was logged before k3s was last up.
	stale := !active && sign.Last.Before(unit.GetSince().AsTime().Add(-2*time.Second))
	switch {
	case active && !known.WhileActive, stale:
		return false
	case known.Doubtful && !s.joined() && sign.Lasted() < signature.Repeated:
		return false
	case known.Grace > 0:
		// It counts only if it goes on for longer than a healthy start would log it.
		return now.Sub(sign.Last) < signLasts && sign.Lasted() >= min(known.Grace, s.Spec.Controller.BootTimeout.Std())
	case known.Kind.Warning:
		// Logged once at each start, shortly before the unit is up.
		return sign.Last.After(unit.GetSince().AsTime().Add(-signLasts))
	default:
		return now.Sub(sign.Last) < signLasts
	}
}
