package diagnose

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/internal/model/signature"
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

// k3s explains a unit that is not up, or does not stay up, by its log if that tells.
func (s subject) k3s() finding.List {
	unit := s.agent.K3s()
	if lost := s.lostEtcd(); lost != nil {
		return lost
	}
	if unit == nil || unit.GetWaitingFor() != "" {
		return nil
	}
	if s.FounderCutShort() || s.foundingAgain() {
		return s.whileFoundingAgain(unit)
	}
	found := s.signs(unit)
	if found.HasError() || s.K3sUp(s.name, s.Now) {
		return found
	}
	evidence := append([]string{unitState(unit)}, s.lastLines(unknownTail)...)
	deadline, age := s.Spec.Controller.BootTimeout.Std(), s.age(unit.GetSince())
	switch {
	case s.ownFailure() || s.keepsExiting(unit):
		return append(found, s.exited(unit)...)
	case unit.GetActiveState() == "active":
	case unit.GetActiveState() == "activating" && age > deadline:
		f := finding.K3sStuck.Newf("k3s on %s has been starting for more than %s", s.name, deadline)
		f.Blocking = age > 2*deadline
		return append(found, one(f, evidence...)...)
	case unit.GetActiveState() != "activating" && unit.GetActiveState() != "deactivating" && unit.GetRestartKey() != "" && age > blip:
		return append(found, one(finding.K3sStopped.Newf("k3s is not running on %s", s.name), evidence...)...)
	}
	return found
}

// ownFailure reports whether k3s has given up for a reason that no signature knows, and no other server accounts for.
func (s subject) ownFailure() bool {
	cause := s.agent.Exit.Cause
	_, known := signature.Match([]byte(cause))
	return cause != "" && !known && !signature.MayPass(cause) && s.agent.K3sFailing(s.Now)
}

// keepsExiting goes by the count of exits alone.
func (s subject) keepsExiting(unit *hkctlv1.UnitHealth) bool {
	exits := unit.GetRecentRestarts()
	// The journal may arrive after the unit's state, so it must have shown this run's end.
	wordless := s.agent.Exit.Cause == "" && !s.agent.Exit.At.Before(unit.GetStartedAt().AsTime())
	switch {
	case unit.GetExitsWhileActive() > 1 && s.agent.K3sFailing(s.Now):
		return true
	case unit.GetActiveState() == "active":
		return false
	case unit.GetSubState() == "auto-restart" && exits > 0 && (s.joined() && s.age(unit.GetSince()) > blip || wordless):
		return true
	}
	return exits >= restartLoop && (unit.GetSubState() != "start" || s.age(unit.GetSince()) < s.Spec.Controller.BootTimeout.Std())
}

func (s subject) exited(unit *hkctlv1.UnitHealth) finding.List {
	exit, now := s.agent.Exit, s.agent.Now(s.Now)
	f := finding.K3sRestarting.Newf("k3s keeps exiting on %s", s.name)
	evidence := exit.LastWords
	if exit.Cause != "" {
		f.Message, evidence = fmt.Sprintf("k3s on %s exits with: %s", s.name, signature.Words(exit.Cause)), []string{exit.Cause}
	}
	if len(evidence) == 0 {
		evidence = s.lastLines(unknownTail)
	}
	// The unit's age starts anew each time that it was active.
	hopeless := s.age(unit.GetSince()) > min(s.Spec.Controller.BootTimeout.Std(), hopelessAfter) && unit.GetActiveState() != "active" &&
		unit.GetRecentRestarts() > 0 && !s.mayBeMended(unit.GetSince().AsTime(), now)
	f.Blocking = hopeless || unit.GetExitsWhileActive() >= restartLoop && exit.At.After(s.agent.Instructed.Add(nextTryWithin))
	return one(f, append([]string{unitState(unit)}, evidence...)...)
}

// mayBeMended reports whether a failure began before the node's last change, and has not outlasted it.
// That change may have been to a file that k3s reads only at its next try.
func (s subject) mayBeMended(began, seen time.Time) bool {
	return began.Before(s.agent.Instructed) && seen.Sub(s.agent.Instructed) < nextTryWithin
}

func (s subject) lostEtcd() finding.List {
	if !node.IsControlPlane(s.node) || !node.HasJoined(s.node) || s.agent.Health.GetHasEtcdData() || s.agent.K3sActive() || node.HoldOf(s.node) != node.NoHold {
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

func (s subject) holds(known signature.Signature, sign observed.Sign, unit *hkctlv1.UnitHealth) bool {
	now, up := s.agent.Now(s.Now), s.K3sUp(s.name, s.Now)
	// The cause of the last exit holds until k3s stays up, however often it is active meanwhile.
	ended := s.agent.K3sFailing(s.Now) && s.agent.Exit.Cause != "" && !sign.Last.Before(s.agent.Exit.At)
	// It was logged before k3s was last active.
	stale := !up && !ended && sign.Last.Before(unit.GetSince().AsTime().Add(-2*time.Second))
	switch {
	case up && !known.WhileActive, stale:
		return false
	case known.Grace > 0 && s.ownFailure():
		return false // Each start that fails also waits for a while, and each shutdown loses its peers.
	case known.Doubtful && !s.joined() && sign.Lasted() < signature.Repeated:
		return false
	case known.Grace > 0:
		// It counts only if it goes on for longer than a healthy start would log it.
		return now.Sub(sign.Last).Abs() < signLasts && sign.Lasted() >= min(known.Grace, s.Spec.Controller.BootTimeout.Std())
	case known.Kind.Warning:
		// Logged once at each start, shortly before the unit is up.
		return sign.Last.After(unit.GetSince().AsTime().Add(-signLasts))
	default:
		return now.Sub(sign.Last).Abs() < signLasts
	}
}
