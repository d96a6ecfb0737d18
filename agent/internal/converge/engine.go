// Package converge makes a machine match its desired state, and keeps it so.
//
// One goroutine makes passes over a flat list of items. Each looks first, and
// changes only what differs. Slow changes run in the background, so that
// neither they nor a failure hold up an item that does not depend on them.
package converge

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hkctl/hkctl/agent/host"
	"github.com/hkctl/hkctl/agent/internal/disk"
	"github.com/hkctl/hkctl/agent/internal/originals"
	"github.com/hkctl/hkctl/agent/internal/pause"
	"github.com/hkctl/hkctl/agent/internal/run"
	"github.com/hkctl/hkctl/agent/internal/state"
	"github.com/hkctl/hkctl/agent/internal/status"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

const (
	// tick is the time between passes when nothing is happening.
	tick = 2 * time.Second
	// Starting units are read every unitPoll, for eagerFor after the agent last acted on one.
	unitPoll = 100 * time.Millisecond
	eagerFor = 3 * time.Minute
	// passLimit keeps a systemd that does not answer from tripping the watchdog.
	passLimit = 40 * time.Second
)

// Config is what an engine works with.
type Config struct {
	Host    host.Host
	Store   *state.Store
	Status  *status.Collector
	Log     *slog.Logger
	Version string
	HTTP    http.RoundTripper
	// Download copies a file from the controller.
	Download    func(ctx context.Context, sha256 string, w io.Writer) error
	Controllers Controllers
	// DenialOf finds the SELinux denial that a wrong label caused, if there was one.
	DenialOf func(ctx context.Context, path, label string) string
	// Alive is called after every pass.
	Alive func()
	// MayLeave reports whether this is a machine that a controller may tell to leave.
	MayLeave func() bool
}

// Engine converges one machine.
type Engine struct {
	Config
	disk      disk.Disk
	originals originals.Store
	boot      string

	// Other goroutines use only these.
	wake      pause.Signal
	connected atomic.Bool
	join      atomic.Pointer[layout.Join]

	// life is Run's context, which bounds the work in the background.
	life       context.Context
	background sync.WaitGroup

	// given is the controller's word. desired differs from it while the old controller is kept.
	given, desired *pb.DesiredState
	updateState    controllerUpdateState
	plan           plan
	firewall       plannedFirewall
	ledger         state.Ledger
	ledgerChanged  bool
	tracks         map[state.Key]*itemHistory
	repairs        []*repair
	hashes         map[string]knownHash
	units          map[string]*unit
	operations     map[string]*pb.Operation
	reloadDue      bool
	onTrial        bool
	replaced       bool
	readBuffer     [16 << 10]byte
	// policyChanged makes the labels that it moves changes, not repairs.
	policyChanged   bool
	private, public string
	etcdData        bool
	applied         string
	// tokenChangedAfter is the start of the run of k3s whose exit last changed its token.
	tokenChangedAfter time.Duration
	// Each pass sets these afresh.
	waitingFor string
	nextPass   time.Time
	eagerUntil time.Time
}

func newEngine(config Config) *Engine {
	return &Engine{
		Config: config, disk: disk.Of(config.Host), boot: config.Host.OS.BootID(),
		originals: originals.Store{Disk: disk.Of(config.Host)}, wake: pause.NewSignal(), ledger: config.Store.Ledger(),
		tracks: map[state.Key]*itemHistory{}, hashes: map[string]knownHash{},
		units: map[string]*unit{}, operations: map[string]*pb.Operation{},
	}
}

// New returns an engine that has posted what it can tell without changing anything.
func New(ctx context.Context, config Config) *Engine {
	e := newEngine(config)
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	e.resumeTrial()
	e.resumeOperations()
	e.resumeOriginals()
	e.noteControllerUpdate()
	e.adopt()
	e.look(ctx)
	e.publish()
	return e
}

// Joined gives the engine the join file, for its route to the controller.
func (e *Engine) Joined(join layout.Join) {
	e.join.Store(&join)
	e.wake.Raise()
}

// Answered tells the engine that a controller has sent desired state.
func (e *Engine) Answered() {
	e.connected.Store(true)
	e.wake.Raise()
}

// Run returns when ctx ends, when the machine is to leave or, with true, once it has replaced the agent's binary.
func (e *Engine) Run(ctx context.Context) (replaced bool) {
	ctx, cancel := context.WithCancel(ctx)
	defer e.background.Wait()
	defer cancel()
	e.life = ctx
	for ctx.Err() == nil && !e.replaced && !e.toldToLeave() {
		passCtx, endPass := context.WithTimeout(ctx, passLimit)
		e.pass(passCtx)
		endPass()
		e.saveLedger()
		if ctx.Err() == nil {
			e.publish()
			e.Alive()
		}
		if !e.replaced {
			e.wait(ctx)
		}
	}
	return e.replaced
}

func (e *Engine) pass(ctx context.Context) {
	e.nextPass, e.waitingFor = time.Now().Add(tick), ""
	e.reapOperations()
	e.advanceControllerUpdate(ctx)
	e.adopt()
	e.look(ctx)
	e.settleTrial(ctx)
	e.checkStore()
	if e.desired == nil {
		e.ensure(ctx, e.joinRoute())
		return
	}
	// Nothing delays a stop: it may be what fences this node off.
	all := e.ensureAll(ctx, e.plan.stops)
	if len(e.operations) == 0 {
		update := e.ensure(ctx, e.plan.update)
		if update == pending || e.replaced {
			return
		}
		all = max(all, update)
	}
	all = max(all, e.ensureAll(ctx, e.plan.removals))
	machine := e.ensureAll(ctx, e.plan.machine)
	e.policyChanged = false
	machine = max(machine, e.ensure(ctx, e.plan.founding))
	machine = max(machine, e.ensure(ctx, e.plan.token))
	e.ensure(ctx, e.plan.reload)

	prepared := e.runStage(pb.Stage_STAGE_BEFORE_UNITS, machine == matches, machine == matches)
	all = max(all, machine, e.startUnits(ctx, prepared))
	if all == matches {
		e.applied = e.desired.GetDigest()
		e.ensureAll(ctx, e.plan.spares)
	}
	e.ensureAll(ctx, e.plan.guards)
	// A step that keeps failing holds no reboot or rollback back: one may be its cure.
	e.runStage(pb.Stage_STAGE_UNSPECIFIED, all != pending, machine == matches)
	e.runStage(pb.Stage_STAGE_AFTER_UNITS_ACTIVE, all == matches && e.unitsActive(), machine == matches)
}

// look reads units before any file is checked, so that a start seen here is
// known to have read the files that the pass goes on to find sound.
func (e *Engine) look(ctx context.Context) {
	e.etcdData = e.disk.Exists(layout.K3sEtcdData)
	for _, want := range e.desired.GetUnits() {
		e.readUnit(ctx, want.GetName())
	}
}

func (e *Engine) wait(ctx context.Context) {
	for {
		left := time.Until(e.nextPass)
		eager := time.Now().Before(e.eagerUntil) && e.unitsInTransition()
		if eager {
			left = min(left, unitPoll)
		}
		timer := time.NewTimer(left)
		select {
		case <-ctx.Done():
		case <-e.wake:
		case <-timer.C:
			if eager && time.Now().Before(e.nextPass) && !e.unitsChanged(ctx) {
				continue
			}
		}
		timer.Stop()
		return
	}
}

func (e *Engine) schedulePass(t time.Time) {
	if t.Before(e.nextPass) {
		e.nextPass = t
	}
}

func (e *Engine) saveLedger() {
	if e.ledgerChanged {
		e.ledgerChanged = false
		_ = e.Store.SetLedger(e.ledger) // checkStore reports a failure.
	}
}

func (e *Engine) checkStore() {
	it := &item{key: keyOf(kindState, ""), subject: e.Store.Dir()}
	if err := e.Store.Flush(); err != nil {
		e.fail(it, e.historyOf(it), err, tick)
	} else {
		delete(e.tracks, it.key)
	}
}

// command runs a tool for its effect.
func (e *Engine) command(ctx context.Context, argv ...string) error {
	_, err := run.Command(ctx, e.Host.Commands, argv...)
	return err
}
