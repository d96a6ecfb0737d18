package converge

import (
	"time"

	"github.com/hkctl/hkctl/agent/host"
)

const (
	restartWindow = 5 * time.Minute
	keptRestarts  = 1000
)

// exits is how a unit's recent runs ended. systemd's own state does not tell:
// a program that reports ready and then exits looks healthy for most of each try.
type exits struct {
	// restarts and whileActive hold when each was noticed, by the monotonic clock.
	restarts, whileActive []time.Time
	lastActiveFor         time.Duration
	// runWasActive is set once the present run has become active.
	runWasActive bool
}

// exitCount includes an exit that systemd has yet to answer with a restart.
func exitCount(unit host.Unit) uint32 {
	if unit.SubState == "auto-restart" {
		return unit.Restarts + 1
	}
	return unit.Restarts
}

// observe takes two looks at a unit, between which it may have started and exited.
func (x *exits) observe(before, now host.Unit) {
	active := now.ActiveState == "active"
	if before.ActiveState == "" {
		x.runWasActive = active
		return
	}
	for range min(max(now.Restarts, before.Restarts)-before.Restarts, keptRestarts) {
		x.restarts = append(x.restarts, time.Now())
	}
	becameActive := !now.ActiveSince.Equal(before.ActiveSince)
	switch {
	case exitCount(now) > exitCount(before):
		if x.runWasActive || becameActive && !active {
			began := now.ActiveSince
			if active {
				began = before.ActiveSince
			}
			x.whileActive, x.lastActiveFor = append(x.whileActive, time.Now()), max(now.ActiveUntil.Sub(began), 0)
		}
		x.runWasActive = active
	case now.Started != before.Started:
		x.runWasActive = becameActive
	case becameActive:
		x.runWasActive = true
	}
}

func (x *exits) forgetOld() {
	x.restarts, x.whileActive = since(x.restarts, restartWindow), since(x.whileActive, restartWindow)
}
