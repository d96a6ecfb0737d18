package converge

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/agent/host"
	"github.com/hkctl/hkctl/agent/internal/fault"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

// unit is what the engine has seen of a unit.
type unit struct {
	name  string
	state host.Unit
	// err is why state could not be read just now.
	err   error
	exits exits
	// firstStart is by the machine's clock, and askedAt by the monotonic one.
	firstStart, askedAt time.Time
	// previous is the run that a queued start or restart has yet to replace.
	previous *previousRun
	// suspect is a file that was repaired since the unit was last looked at.
	suspect    string
	waitingFor string
}

type previousRun struct {
	started    time.Duration
	restartKey string
	// reconfigured is set if the next run has another key.
	reconfigured bool
}

func (e *Engine) unit(name string) *unit {
	if e.units[name] == nil {
		e.units[name] = &unit{name: name}
	}
	return e.units[name]
}

func (u *unit) beginStart(oldKey, newKey string, now time.Time) {
	if u.previous == nil {
		u.previous = &previousRun{started: u.state.Started, restartKey: oldKey}
	}
	u.previous.reconfigured = u.previous.reconfigured || oldKey != newKey
	u.firstStart = now
}

func (e *Engine) readUnit(ctx context.Context, name string) {
	u := e.unit(name)
	if !validUnitName(name) {
		u.err = fmt.Errorf("%q is not the name of a unit", name)
		return
	}
	now, err := e.Host.Systemd.Unit(ctx, name)
	if u.err = err; err != nil {
		u.err = fmt.Errorf("ask systemd about %s: %w", name, err)
		return
	}
	u.exits.observe(u.state, now)
	if u.firstStart.IsZero() && !isDown(now) {
		u.firstStart = e.Host.OS.Now()
	}
	if u.previous != nil && (now.Started != u.previous.started || !now.Queued) {
		if u.previous.reconfigured {
			// How it failed with other settings says nothing of these.
			u.exits = exits{runWasActive: now.ActiveState == "active"}
		}
		u.previous = nil
	}
	if now.Result != u.state.Result && (now.Result == "signal" || now.Result == "core-dump" || now.ExitStatus == execFailed) {
		clear(e.hashes) // A damaged binary fails in these ways.
	}
	u.state = now
}

// execFailed is systemd's status for a program that it could not run.
const execFailed = 203

func (u *unit) inTransition() bool {
	return u.state.Queued || u.state.ActiveState == "activating" || u.state.ActiveState == "deactivating"
}

func (e *Engine) unitsInTransition() bool {
	for _, want := range e.desired.GetUnits() {
		if e.unit(want.GetName()).inTransition() {
			return true
		}
	}
	return false
}

// unitsChanged is a look, far cheaper than a pass, at what changes while units start.
func (e *Engine) unitsChanged(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, tick)
	defer cancel()
	for _, want := range e.desired.GetUnits() {
		if u := e.unit(want.GetName()); u.inTransition() {
			if now, err := e.Host.Systemd.Unit(ctx, u.name); err == nil && now != u.state {
				return true
			}
		}
	}
	return e.etcdData != e.disk.Exists(layout.K3sEtcdData)
}

func (e *Engine) unitsActive() bool {
	for _, s := range e.plan.starts {
		if u := e.unit(s.want.GetName()); u.state.ActiveState != "active" || u.state.Queued {
			return false
		}
	}
	return true
}

func (e *Engine) unitHealth(want *pb.Unit) *pb.UnitHealth {
	u := e.unit(want.GetName())
	u.exits.forgetOld()
	health := &pb.UnitHealth{
		Name: u.name, ActiveState: u.state.ActiveState, SubState: u.state.SubState, Result: u.state.Result,
		ExitStatus: u.state.ExitStatus, RecentRestarts: uint32(len(u.exits.restarts)), ExitsWhileActive: uint32(len(u.exits.whileActive)),
		RestartKey: e.ledger.Units[u.name].RestartKey, WaitingFor: want.GetWaitingFor(),
	}
	if health.GetExitsWhileActive() > 0 {
		health.LastActiveFor = durationpb.New(u.exits.lastActiveFor)
	}
	if !u.state.StartedAt.IsZero() {
		health.StartedAt = timestamppb.New(u.state.StartedAt)
	}
	if u.previous != nil {
		health.RestartKey = u.previous.restartKey
	}
	if isDown(u.state) {
		health.WaitingFor = fault.Text(cmp.Or(want.GetWaitingFor(), u.waitingFor))
	}
	from := u.state.ActiveSince
	if u.state.ActiveState != "active" {
		// A stop from before the agent last started it is no part of this wait.
		if from = u.state.ActiveUntil; from.Before(u.firstStart) {
			from = u.firstStart
		}
	}
	if !from.IsZero() {
		health.Since = timestamppb.New(from)
	}
	return health
}
