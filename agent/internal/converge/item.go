package converge

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/agent/internal/fault"
	"github.com/hkctl/hkctl/agent/internal/pause"
	"github.com/hkctl/hkctl/agent/internal/state"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// item is one thing on the machine, and how it should be.
type item struct {
	key state.Key
	// subject names it in reports.
	subject string
	// path is set for a file that a unit may read.
	path string
	// want is a fingerprint. A difference found after a match with the same one is a repair.
	want string
	// perBoot marks what a reboot undoes.
	perBoot bool
	// removal marks the undoing of an item that the desired state has dropped.
	removal bool
	// inspect changes nothing, and returns nil if all is as it should be.
	inspect func(context.Context) (*drift, error)
}

// drift is a difference, and the change that ends it.
type drift struct {
	// kind is a word, such as "missing", and found ends the sentence "SUBJECT ...".
	kind, found string
	// label is set when it is a wrong SELinux label.
	label string
	fix   func(context.Context) error
	// activity is set for a slow fix, which runs in the background and so may
	// use nothing of the engine's but its Config and disk.
	activity string
	// lane, if set, admits one slow fix at a time.
	lane string
	// abandonable marks a slow fix that is safe to cut short.
	abandonable bool
	// fixed runs on the engine's goroutine after the fix has succeeded.
	fixed func()
	// undo, if set by the end of the fix, is kept for the item's removal.
	undo string
	// expected marks a difference that is never a fault, and late one that always is.
	expected, late bool
}

// outcome is where an item stands. Of many, the highest counts.
type outcome int

const (
	matches outcome = iota
	failing
	// pending is a first attempt that is still running.
	pending
)

// errBlocked is the error of an item whose cause another item reports.
var errBlocked = errors.New("blocked by another step")

// itemHistory is an item's recent history.
type itemHistory struct {
	want    string
	outcome outcome
	task    *task
	problem *pb.Problem
	// failingSince and retryAt are by the monotonic clock.
	failingSince, retryAt time.Time
	retries               *backoff.ExponentialBackOff
}

// task is a slow fix.
type task struct {
	item   *item
	drift  *drift
	repair bool
	cancel context.CancelFunc
	result chan error
}

const (
	firstRetry = 250 * time.Millisecond
	lastRetry  = 10 * time.Second
	// A download with the wrong hash is costly to repeat, and unlikely to improve.
	lastChecksumRetry = time.Minute
	slowFixLimit      = time.Hour
)

func (e *Engine) historyOf(it *item) *itemHistory {
	t := e.tracks[it.key]
	if t == nil {
		t = &itemHistory{want: it.want}
		e.tracks[it.key] = t
	}
	if t.want != it.want {
		*t = itemHistory{want: it.want, task: t.task}
		if t.task != nil && t.task.drift.abandonable {
			t.task.cancel()
		}
	}
	return t
}

func (e *Engine) ensureAll(ctx context.Context, items []*item) outcome {
	all := matches
	for _, it := range items {
		all = max(all, e.ensure(ctx, it))
	}
	return all
}

func (e *Engine) ensure(ctx context.Context, it *item) outcome {
	t := e.historyOf(it)
	t.outcome = e.advance(ctx, it, t)
	if t.outcome == pending && t.problem != nil {
		t.outcome = failing
	}
	if t.outcome == matches {
		t.problem, t.failingSince, t.retryAt = nil, time.Time{}, time.Time{}
	}
	return t.outcome
}

func (e *Engine) advance(ctx context.Context, it *item, t *itemHistory) outcome {
	if ctx.Err() != nil {
		return pending
	}
	if t.task != nil && !e.reap(it, t) {
		return pending
	}
	d, err := it.inspect(ctx)
	switch {
	case errors.Is(err, errBlocked):
		t.problem = nil
		return failing
	case err != nil:
		return e.fail(it, t, err, tick)
	case d == nil:
		e.own(it, "")
		return matches
	case time.Now().Before(t.retryAt):
		e.schedulePass(t.retryAt)
		return failing
	}
	repair := d.late || e.matched(it)
	if repair && !e.mayRepair(it, d) {
		return failing
	}
	if d.activity != "" {
		e.launch(it, t, d, repair)
		return pending
	}
	if err := d.fix(ctx); err != nil {
		return e.fail(it, t, err, lastRetry)
	}
	e.finish(ctx, it, d, repair)
	return matches
}

func (e *Engine) launch(it *item, t *itemHistory, d *drift, repair bool) {
	for _, other := range e.tracks {
		if other.task != nil && d.lane != "" && other.task.drift.lane == d.lane {
			return
		}
	}
	if !e.known(it.key) {
		// Noted now, so that it is undone even if the state drops it before the fix ends.
		e.setOwned(it.key, state.Owned{})
	}
	ctx, cancel := context.WithTimeout(e.life, slowFixLimit)
	started := &task{item: it, drift: d, repair: repair, cancel: cancel, result: make(chan error, 1)}
	t.task = started
	e.background.Go(func() {
		defer cancel()
		started.result <- d.fix(ctx)
		e.wake.Raise()
	})
}

// reap takes a task's result, and reports false if it is still running.
func (e *Engine) reap(it *item, t *itemHistory) bool {
	select {
	case err := <-t.task.result:
		done := t.task
		t.task = nil
		if err == nil {
			e.finish(e.life, done.item, done.drift, done.repair)
		} else if done.item.want == it.want {
			e.fail(it, t, err, lastRetry)
		}
		e.schedulePass(time.Now()) // An earlier item may be waiting for the lane.
		return true
	default:
		return false
	}
}

func (e *Engine) finish(ctx context.Context, it *item, d *drift, repair bool) {
	e.own(it, d.undo)
	if d.fixed != nil {
		d.fixed()
	}
	if repair {
		e.repaired(ctx, it, d)
	}
	if !repair && !d.expected {
		e.Log.Info("applied", "step", it.step(), "subject", it.subject)
	}
}

func (e *Engine) fail(it *item, t *itemHistory, err error, limit time.Duration) outcome {
	if e.life != nil && e.life.Err() != nil {
		return failing
	}
	if t.problem != nil && time.Now().Before(t.retryAt) {
		e.schedulePass(t.retryAt)
		return failing
	}
	problem := fault.Describe(err)
	problem.Step, problem.Subject = it.step(), cmp.Or(problem.GetSubject(), fault.Text(it.subject))
	problem.Since, problem.Attempts = t.problem.GetSince(), t.problem.GetAttempts()+1
	if t.problem == nil {
		problem.Since, t.failingSince = timestamppb.New(e.Host.OS.Now()), time.Now()
		t.retries = pause.Doubling(firstRetry, limit)
	}
	if problem.GetError() != t.problem.GetError() {
		e.Log.Warn("a step is failing", "step", problem.GetStep(), "subject", it.subject, "err", err, "output", problem.GetOutput())
	}
	if problem.GetCause() == pb.Cause_CAUSE_CHECKSUM {
		limit = lastChecksumRetry
	}
	t.retries.MaxInterval = limit // The cause may have changed.
	t.problem, t.retryAt = problem, time.Now().Add(min(t.retries.NextBackOff(), limit))
	e.schedulePass(t.retryAt)
	return failing
}

// known reports whether the agent has dealt with an item since it entered the desired state.
func (e *Engine) known(key state.Key) bool {
	_, known := e.ledger.Owned[key]
	return known
}

// matched reports whether an item has been as it should be before.
func (e *Engine) matched(it *item) bool {
	owned := e.ledger.Owned[it.key]
	return !it.removal && owned.Want != "" && owned.Want == it.want && (!it.perBoot || owned.Boot == e.boot)
}

// settled reports whether an item was as it should be when it was last checked.
func (e *Engine) settled(key state.Key) bool {
	t := e.tracks[key]
	return t != nil && t.outcome == matches
}

func (e *Engine) own(it *item, undo string) {
	old, known := e.ledger.Owned[it.key]
	switch {
	case it.removal && known:
		delete(e.ledger.Owned, it.key)
		e.ledgerChanged = true
	case it.removal, it.want == "":
	case it.perBoot:
		e.setOwned(it.key, state.Owned{Want: it.want, Boot: e.boot, Undo: cmp.Or(undo, old.Undo)})
	default:
		e.setOwned(it.key, state.Owned{Want: it.want, Undo: cmp.Or(undo, old.Undo)})
	}
}

// disown makes an item's next change count as a first one.
func (e *Engine) disown(key state.Key) {
	if owned, known := e.ledger.Owned[key]; known {
		e.setOwned(key, state.Owned{Undo: owned.Undo})
	}
}

func (e *Engine) setOwned(key state.Key, owned state.Owned) {
	if old, known := e.ledger.Owned[key]; !known || old != owned {
		e.ledger.Owned[key], e.ledgerChanged = owned, true
	}
}
