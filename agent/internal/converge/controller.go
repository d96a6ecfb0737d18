package converge

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/agent/host"
	"github.com/hkctl/hkctl/agent/internal/fault"
	"github.com/hkctl/hkctl/agent/internal/state"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

// The agents replace the controllers, since nothing else outlives a bad one. Each keeps its old
// controller until its turn, gives the new one a trial, and puts the old one back if that fails.
// They ask nothing of the old controllers but the download, so this works from any release.

const (
	// A new controller must answer within answerWithin of its start, and then stay up for trialFor.
	answerWithin = 30 * time.Second
	trialFor     = 10 * time.Second
	// evidenceLines of its journal hold a Go panic's message, above the stack.
	evidenceLines = 200
	shownLines    = 6
)

// controllerUpdateState is what the engine remembers of an update of the controller, beyond the ledger.
type controllerUpdateState struct {
	// seen is the desired state that the ledger accounts for.
	seen *pb.DesiredState
	// planned is the build that the plan keeps in place of the wanted one, if any.
	planned state.Release
	// startedAt is when the build on trial was first seen to have started.
	startedAt  time.Time
	waitingFor string
	// silentSince is when each other controller stopped answering.
	silentSince map[string]time.Time
}

func controllerOf(desired *pb.DesiredState) (release state.Release, binary *pb.Binary, unit *pb.Unit) {
	i := slices.IndexFunc(desired.GetBinaries(), func(b *pb.Binary) bool { return b.GetPath() == layout.ControllerBinary })
	j := slices.IndexFunc(desired.GetUnits(), func(u *pb.Unit) bool { return u.GetName() == layout.ControllerUnit })
	if i < 0 || j < 0 {
		return state.Release{}, nil, nil
	}
	binary, unit = desired.GetBinaries()[i], desired.GetUnits()[j]
	return state.Release{Version: unit.GetRestartKey(), SHA256: binary.GetSha256()}, binary, unit
}

// withController returns a desired state with another build of the controller, unless that is the zero one.
func withController(desired *pb.DesiredState, build state.Release) *pb.DesiredState {
	if build == (state.Release{}) {
		return desired
	}
	desired = proto.CloneOf(desired)
	_, binary, unit := controllerOf(desired)
	binary.Sha256, binary.Version, unit.RestartKey = build.SHA256, build.Version, build.Version
	return desired
}

func (e *Engine) wantedController() state.Release {
	want, _, _ := controllerOf(e.updateState.seen)
	return want
}

// keptController returns the build that must run in place of the wanted one, or the zero one.
func (e *Engine) keptController() state.Release {
	if update := e.ledger.Controller; update.Trial != e.wantedController() {
		return update.From
	}
	return state.Release{}
}

func (e *Engine) setControllerUpdate(update state.ControllerUpdate) {
	if update != e.ledger.Controller {
		e.ledger.Controller, e.ledgerChanged = update, true
		e.updateState.startedAt, e.updateState.silentSince = time.Time{}, nil
		e.saveLedger()
	}
}

// noteControllerUpdate takes the newest desired state, and notes the running build before anything replaces it.
func (e *Engine) noteControllerUpdate() {
	e.updateState.seen = e.Store.Desired()
	want, update := e.wantedController(), e.ledger.Controller
	run, hasRun := e.ledger.Units[layout.ControllerUnit]
	switch {
	case want == (state.Release{}), update.From != (state.Release{}) && update.From.Version == want.Version:
		update = state.ControllerUpdate{}
	case update.From == (state.Release{}) && hasRun && run.RestartKey != want.Version:
		// With no binary there is nothing to put back.
		if info, err := e.disk.Stat(layout.ControllerBinary); err == nil {
			update.From = state.Release{Version: run.RestartKey, SHA256: e.hash(layout.ControllerBinary, info)}
		}
	case update.Rejected != want || update.RejectedIn != e.boot:
		update.Rejected, update.RejectedIn, update.Why = state.Release{}, "", ""
	}
	e.setControllerUpdate(update)
}

// advanceControllerUpdate moves an update of the controller on by a step, if one is due.
func (e *Engine) advanceControllerUpdate(ctx context.Context) {
	e.noteControllerUpdate()
	want, update := e.wantedController(), e.ledger.Controller
	switch {
	case update.From == (state.Release{}), update.Rejected == want:
	case update.Trial == want:
		e.judgeControllerTrial(ctx, want)
	default:
		if e.updateState.waitingFor = e.controllerObstacle(ctx, want); e.updateState.waitingFor == "" {
			update.Trial = want
			e.setControllerUpdate(update)
			e.Status.Event(pb.Severity_SEVERITY_INFO, layout.ControllerOnTrial, "trying controller "+want.Version)
		}
	}
}

func (e *Engine) judgeControllerTrial(ctx context.Context, trial state.Release) {
	u := e.unit(layout.ControllerUnit)
	if e.readUnit(ctx, u.name); e.ledger.Units[u.name].RestartKey != trial.Version || u.previous != nil {
		return // It is still being downloaded, or the old one is stopping.
	}
	if e.updateState.startedAt.IsZero() {
		e.updateState.startedAt = time.Now()
	}
	reply, err := e.Controllers.Identify(ctx, e.ownController())
	switch {
	// systemd's own count may still hold the exits of the old build.
	case len(u.exits.restarts) > 0 || u.state.SubState == "auto-restart" || isDown(u.state):
		e.putControllerBack(ctx, "it exited")
	case err == nil && reply.GetVersion() != trial.Version:
		e.putControllerBack(ctx, "the binary calls itself "+reply.GetVersion())
	case err == nil && reply.GetUptime().AsDuration() >= trialFor:
		e.setControllerUpdate(state.ControllerUpdate{})
		e.Status.Event(pb.Severity_SEVERITY_INFO, layout.ControllerUpdated, "the controller is now "+trial.Version)
	case err != nil && time.Since(e.updateState.startedAt) > answerWithin:
		e.putControllerBack(ctx, fmt.Sprintf("it did not answer within %s (%v)", answerWithin, err))
	}
}

func (e *Engine) putControllerBack(ctx context.Context, why string) {
	update := e.ledger.Controller
	message := fmt.Sprintf("controller %s failed, so %s was put back: %s", update.Trial.Version, update.From.Version, why)
	e.Status.Event(pb.Severity_SEVERITY_ERROR, layout.ControllerPutBack, message, e.controllerLogTail(ctx)...)
	e.setControllerUpdate(state.ControllerUpdate{From: update.From, Rejected: update.Trial, RejectedIn: e.boot, Why: fault.Text(why)})
}

// controllerLogTail returns the end of what the build on trial logged, or the start of its panic.
func (e *Engine) controllerLogTail(ctx context.Context) []string {
	var lines []string
	query := host.JournalQuery{Units: []string{layout.ControllerUnit}, Since: e.unit(layout.ControllerUnit).firstStart, Lines: evidenceLines}
	_ = e.Host.Journal.Read(ctx, query, func(entry *pb.JournalEntry) error { // The event does without.
		lines = append(lines, string(entry.GetMessage()))
		return nil
	})
	from := slices.IndexFunc(lines, beginsCrash)
	if from < 0 {
		from = max(len(lines)-shownLines, 0)
	}
	return lines[from:min(from+shownLines, len(lines))]
}

func beginsCrash(line string) bool {
	return strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ")
}

func (e *Engine) controllerUpdate() *pb.ControllerUpdate {
	want, update := e.wantedController(), e.ledger.Controller
	switch {
	case update.From == (state.Release{}):
		return nil
	case update.Rejected == want:
		return &pb.ControllerUpdate{Version: want.Version, Step: pb.ControllerUpdateStep_CONTROLLER_UPDATE_STEP_PUT_BACK, Detail: update.Why}
	case update.Trial == want:
		return &pb.ControllerUpdate{Version: want.Version, Step: pb.ControllerUpdateStep_CONTROLLER_UPDATE_STEP_TRIAL}
	}
	return &pb.ControllerUpdate{Version: want.Version, Step: pb.ControllerUpdateStep_CONTROLLER_UPDATE_STEP_WAITING, Detail: e.updateState.waitingFor}
}
