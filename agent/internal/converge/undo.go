package converge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hkctl/hkctl/agent/internal/pause"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// undoLimit leaves time to turn a large swap file off.
const undoLimit = 2 * time.Minute

// LeaveOperation returns the last operation of a desired state that tells the machine to leave, or nil.
func LeaveOperation(desired *pb.DesiredState) *pb.Operation {
	for _, op := range slices.Backward(desired.GetOperations()) {
		if op.GetLeave() != nil {
			return op
		}
	}
	return nil
}

// toldToLeave waits for no step, since one may be failing, but for apt, which must not be cut short.
func (e *Engine) toldToLeave() bool {
	if LeaveOperation(e.Store.Desired()) == nil || !e.MayLeave() {
		return false
	}
	for _, t := range e.tracks {
		if t.task != nil && t.task.drift.lane == aptLane && len(t.task.result) == 0 {
			return false
		}
	}
	return !e.updatingOS()
}

// Undo takes back all that the agent has done to a machine, as if its desired state were empty. No engine may be running.
func Undo(ctx context.Context, config Config) error {
	e := newEngine(config)
	ctx, cancel := context.WithTimeout(ctx, undoLimit)
	defer e.background.Wait()
	defer cancel()
	e.life, e.desired = ctx, &pb.DesiredState{}
	e.resumeOriginals()
	removals := e.removalItems(nil)
	for {
		all := e.ensureAll(ctx, removals)
		e.saveLedger()
		if all == matches {
			return nil
		}
		var errs []error
		busy := false
		for _, it := range removals {
			t := e.historyOf(it)
			if busy = busy || t.task != nil; t.problem != nil {
				errs = append(errs, fmt.Errorf("undo %s %s: %s %s", it.step(), it.subject, t.problem.GetError(), strings.Join(t.problem.GetOutput(), " ")))
			}
		}
		if len(errs) > 0 && !busy {
			return errors.Join(errs...)
		}
		if !pause.Until(ctx, e.wake, unitPoll) {
			return errors.Join(append(errs, fmt.Errorf("undo the agent's changes: %w", ctx.Err()))...)
		}
	}
}
