package converge

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hkctl/hkctl/agent/host"
	"github.com/hkctl/hkctl/agent/internal/state"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

// The fingerprints of a unit's two items.
const (
	wantOn  = "on"
	wantOff = "off"
)

// foundOff is the undo of a unit that the agent was the one to start or enable.
const foundOff = "off"

// start is a unit that should run.
type start struct {
	want        *pb.Unit
	enable, run *item
}

func (e *Engine) unitItems() (stops []*item, starts []start) {
	for _, want := range e.desired.GetUnits() {
		name := want.GetName()
		newItem := func(k kind, fingerprint string, inspect func(*unit) (*drift, error)) *item {
			return &item{key: keyOf(k, name), subject: name, want: fingerprint, perBoot: k == kindUnit, inspect: func(context.Context) (*drift, error) {
				u := e.unit(name)
				if u.err != nil && k == kindEnabled {
					return nil, errBlocked
				}
				if u.err != nil {
					return nil, u.err
				}
				d, err := inspect(u)
				if d != nil && fingerprint == wantOn && e.ledger.Owned[keyOf(k, name)].Want != wantOn {
					d.undo = foundOff
				}
				return d, err
			}}
		}
		switch {
		case want.GetRunning():
			starts = append(starts, start{
				want:   want,
				enable: newItem(kindEnabled, wantOn, e.inspectEnabled),
				run:    newItem(kindUnit, wantOn, func(u *unit) (*drift, error) { return e.inspectRunning(want, u) }),
			})
		case name != layout.AgentUnit:
			stops = append(stops, newItem(kindEnabled, wantOff, e.inspectDisabled), newItem(kindUnit, wantOff, e.inspectStopped))
		}
	}
	return stops, starts
}

// act returns a fix that asks something of systemd, and then reads the unit again.
func (e *Engine) act(u *unit, verb string, do func(context.Context, string) error) func(context.Context) error {
	return func(ctx context.Context) error {
		if err := do(ctx, u.name); err != nil {
			return fmt.Errorf("%s %s: %w", verb, u.name, err)
		}
		u.askedAt, e.eagerUntil = time.Now(), time.Now().Add(eagerFor)
		e.readUnit(ctx, u.name)
		return nil
	}
}

func (e *Engine) inspectDisabled(u *unit) (*drift, error) {
	if u.state.FileState != "enabled" {
		return nil, nil
	}
	return &drift{kind: "enabled", found: "was enabled", fix: e.act(u, "disable", e.Host.Systemd.Disable)}, nil
}

func (e *Engine) inspectStopped(u *unit) (*drift, error) {
	u.waitingFor, u.suspect = "", ""
	told := e.ledger.Owned[keyOf(kindUnit, u.name)].Want == wantOff
	stopping := u.state.ActiveState == "deactivating" || u.state.Queued && time.Since(u.askedAt) < 5*time.Second
	if isDown(u.state) || told && stopping {
		return nil, nil
	}
	return &drift{kind: "running", found: "was running", fix: e.act(u, "stop", e.Host.Systemd.Stop)}, nil
}

func (e *Engine) inspectEnabled(u *unit) (*drift, error) {
	if u.state.FileState != "disabled" {
		return nil, nil
	}
	return &drift{kind: "disabled", found: "was disabled", fix: e.act(u, "enable", e.Host.Systemd.Enable)}, nil
}

func (e *Engine) inspectRunning(want *pb.Unit, u *unit) (*drift, error) {
	last, known := e.ledger.Units[u.name]
	started := func() {
		u.suspect = ""
		e.setRun(u.name, state.UnitRun{RestartKey: want.GetRestartKey()})
	}
	begin := func(verb string, do func(context.Context, string) error) func(context.Context) error {
		return func(ctx context.Context) error {
			u.beginStart(last.RestartKey, want.GetRestartKey(), e.Host.OS.Now())
			return e.act(u, verb, do)(ctx)
		}
	}
	// A unit that was told to stop may still be on its way down.
	wasStopped := e.ledger.Owned[keyOf(kindUnit, u.name)].Want == wantOff
	switch {
	case u.state.LoadState == "masked" && e.disk.Exists(unitPath(u.name)) && want.GetContent() == "":
		return e.keepingOriginal(keyOf(kindUnit, u.name), unitPath(u.name), &drift{kind: "masked", found: "was masked", fix: func(ctx context.Context) error {
			if err := e.disk.Delete(unitPath(u.name)); err != nil {
				return err
			}
			if err := e.Host.Systemd.Reload(ctx); err != nil {
				return err
			}
			return begin("start", e.Host.Systemd.Start)(ctx)
		}, fixed: started}), nil
	case isDown(u.state) || wasStopped:
		found := "was stopped"
		if u.state.ActiveState == "failed" {
			found = fmt.Sprintf("had failed (%s, status %d)", u.state.Result, u.state.ExitStatus)
		}
		return &drift{kind: "stopped", found: found, fix: begin("start", e.Host.Systemd.Start), fixed: started}, nil
	case known && last.RestartKey != want.GetRestartKey():
		e.disown(keyOf(kindUnit, u.name))
		return &drift{fix: begin("restart", e.Host.Systemd.Restart), fixed: started}, nil
	case u.suspect != "" && (last.Boot != e.boot || last.SoundStart != u.state.Started || u.state.SubState == "auto-restart"):
		return &drift{
			kind: "restarted", found: "had started while " + u.suspect + " was wrong", late: true,
			fix: begin("restart", e.Host.Systemd.Restart), fixed: started,
		}, nil
	}
	u.suspect = ""
	if !known || u.state.ActiveState == "active" || last.Boot != e.boot {
		e.setRun(u.name, state.UnitRun{RestartKey: want.GetRestartKey(), Boot: e.boot, SoundStart: u.state.Started})
	}
	return nil, nil
}

func (e *Engine) setRun(name string, run state.UnitRun) {
	if old, known := e.ledger.Units[name]; !known || old != run {
		e.ledger.Units[name], e.ledgerChanged = run, true
	}
}

// startUnits starts each unit as soon as what it needs is there. Even enabling
// waits, or a reboot would start it early.
func (e *Engine) startUnits(ctx context.Context, prepared outcome) outcome {
	all := matches
	for _, s := range e.plan.starts {
		u := e.unit(s.want.GetName())
		var gate outcome
		if u.waitingFor, gate = e.startBlocker(s.want, prepared); u.waitingFor != "" {
			all = max(all, gate)
			continue
		}
		if u.suspect != "" {
			e.readUnit(ctx, u.name) // It may have started since the pass began.
		}
		all = max(all, e.ensure(ctx, s.enable), e.ensure(ctx, s.run))
	}
	return all
}

// startBlocker says what a unit is waiting for, if anything, and how that stands.
func (e *Engine) startBlocker(want *pb.Unit, prepared outcome) (string, outcome) {
	for _, items := range [][]*item{e.plan.machine, {e.plan.founding}} {
		for _, it := range items {
			if outcome := e.tracks[it.key].outcome; outcome != matches && needs(want, it) {
				return it.subject, outcome
			}
		}
	}
	conditions := want.GetStartConditions()
	switch {
	case e.tracks[e.plan.reload.key].outcome != matches:
		return "systemd to reload", failing
	case prepared != matches && want.GetName() != layout.ControllerUnit:
		return "an operation that must come first", prepared
	case e.k3sHeld() && isK3s(want.GetName()):
		return "an operation to finish", failing
	case len(conditions) > 0 && !slices.ContainsFunc(conditions, e.disk.Exists):
		e.disown(keyOf(kindUnit, want.GetName()))
		return "one of " + strings.Join(conditions, ", "), matches
	}
	return "", matches
}

// undoUnit leaves on a unit of the system's that the agent is not known to have switched on.
func (e *Engine) undoUnit(k kind, name string, owned state.Owned) *drift {
	if owned.Want == wantOff || name == layout.AgentUnit {
		return nil
	}
	ours := owned.Undo == foundOff || isOwnPath(unitPath(name)) || e.known(keyOf(kindFile, unitPath(name)))
	return &drift{
		fix: func(ctx context.Context) error {
			unit, err := e.Host.Systemd.Unit(ctx, name)
			switch {
			case err != nil, !ours:
			case k == kindEnabled && unit.FileState == "enabled":
				err = e.Host.Systemd.Disable(ctx, name)
			case k == kindUnit && !isDown(unit):
				err = e.Host.Systemd.Stop(ctx, name)
			}
			if note, _ := e.originals.Note(unitPath(name)); err == nil && note.Key == keyOf(k, name) {
				_, err = e.putBack(ctx, note.Key, note.Path) // It was masked.
			}
			return err
		},
		fixed: func() {
			delete(e.ledger.Units, name)
			delete(e.units, name)
		},
	}
}

func isDown(unit host.Unit) bool {
	return !unit.Queued && (unit.ActiveState == "inactive" || unit.ActiveState == "failed")
}
