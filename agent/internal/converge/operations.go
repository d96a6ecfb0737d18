package converge

import (
	"errors"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/agent/internal/fault"
	"github.com/hkctl/hkctl/agent/internal/ops"
	"github.com/hkctl/hkctl/agent/internal/state"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

var errInterrupted = errors.New("the agent or the machine restarted while it ran, so it may be half done")

// rememberedOperations is how many operations that are no longer listed are still known not to run again.
const rememberedOperations = 100

func (e *Engine) desiredOperation(id string) *pb.Operation {
	for _, op := range e.Store.Desired().GetOperations() {
		if op.GetId() == id {
			return op
		}
	}
	return nil
}

// resumeOperations settles what was running when the agent last ended.
func (e *Engine) resumeOperations() {
	for _, record := range e.Store.Essentials().Operations {
		switch op := e.desiredOperation(record.ID); {
		case record.Outcome != state.Running, record.Resumable && record.Boot == "":
		case record.Resumable && record.Boot != e.boot:
			e.recordResult(record.ID, ops.Result{}, nil)
		case record.Resumable && op != nil:
			e.forget(record.ID) // The machine has not rebooted yet, so ask again.
		default:
			e.recordResult(record.ID, ops.Result{}, errInterrupted)
		}
	}
}

// begin records an operation, and fails if that record might not outlast a crash.
func (e *Engine) begin(record state.Operation) error {
	record.Outcome = state.Running
	err := e.Store.EditEssentials(func(s *state.Essentials) {
		excess := len(s.Operations) - rememberedOperations
		for i := range s.Operations {
			old := &s.Operations[i]
			if !slices.ContainsFunc(e.desired.GetOperations(), func(op *pb.Operation) bool { return op.GetId() == old.ID }) {
				if old.Output = nil; excess > 0 && old.Outcome != state.Running {
					old.ID, excess = "", excess-1
				}
			}
		}
		s.Operations = append(slices.DeleteFunc(s.Operations, func(old state.Operation) bool { return old.ID == "" }), record)
	})
	if err != nil {
		e.forget(record.ID)
	}
	return err
}

func (e *Engine) forget(id string) {
	_ = e.Store.EditEssentials(func(s *state.Essentials) { // checkStore reports a failure.
		s.Operations = slices.DeleteFunc(s.Operations, func(op state.Operation) bool { return op.ID == id })
	})
}

// recordResult is safe to call from the background.
func (e *Engine) recordResult(id string, result ops.Result, err error) {
	now := e.Host.OS.Now()
	_ = e.Store.EditEssentials(func(s *state.Essentials) { // checkStore reports a failure.
		for i := range s.Operations {
			if record := &s.Operations[i]; record.ID == id {
				record.Outcome, record.Output, record.Path, record.Finished = state.Succeeded, result.Output, result.Path, now
				if err != nil {
					record.Outcome, record.Error = state.Failed, fault.Text(err.Error())
				}
			}
		}
	})
	if err != nil {
		e.Log.Warn("an operation failed", "id", id, "err", err)
	}
}

// runStage starts the next operation of a stage if it is due, and says where
// the stage stands. One that needs k3s's files also waits for the machine.
func (e *Engine) runStage(stage pb.Stage, due, machineReady bool) outcome {
	for _, running := range e.operations {
		if running.GetStage() == stage {
			return pending
		}
	}
	for _, op := range e.desired.GetOperations() {
		if op.GetStage() != stage || op.GetFoundEtcd() != nil || op.GetLeave() != nil {
			continue
		}
		record, known := e.Store.Essentials().Operation(op.GetId())
		switch {
		case known && record.Outcome == state.Failed && stage == pb.Stage_STAGE_BEFORE_UNITS:
			return failing
		case known:
			continue
		case !due || op.GetResetEtcd() != nil && !machineReady:
			return failing
		case e.begin(state.Operation{ID: op.GetId(), Boot: e.boot, Resumable: op.GetReboot() != nil}) != nil:
			return failing
		}
		e.perform(op)
		return pending
	}
	return matches
}

func (e *Engine) perform(op *pb.Operation) {
	e.Log.Info("operation", "id", op.GetId(), "doing", ops.Activity(op))
	e.operations[op.GetId()] = op
	e.eagerUntil = e.nextPass.Add(eagerFor)
	runner := ops.Runner{Host: e.Host, Store: e.Store, Download: e.Download}
	e.saveLedger()
	e.background.Go(func() {
		result, err := runner.Run(e.life, op)
		// When the agent is ending, the next run decides what that meant.
		if err == nil || e.life.Err() == nil {
			e.recordResult(op.GetId(), result, err)
		}
		e.wake.Raise()
	})
}

func (e *Engine) reapOperations() {
	for id, op := range e.operations {
		if record, _ := e.Store.Essentials().Operation(id); record.Outcome == state.Running {
			continue
		}
		delete(e.operations, id)
		if ops.StopsK3s(op) {
			e.disown(keyOf(kindUnit, layout.K3sServerUnit))
			e.disown(keyOf(kindFile, layout.K3sJoinDropIn))
		}
	}
}

// k3sHeld reports whether an operation needs k3s left alone.
func (e *Engine) k3sHeld() bool {
	for _, op := range e.operations {
		if ops.StopsK3s(op) || op.GetReboot() != nil {
			return true
		}
	}
	return false
}

func (e *Engine) operationResults() []*pb.OperationResult {
	var results []*pb.OperationResult
	essentials := e.Store.Essentials()
	for _, op := range e.desired.GetOperations() {
		record, known := essentials.Operation(op.GetId())
		if !known {
			continue
		}
		result := &pb.OperationResult{Id: record.ID, State: pb.OperationState_OPERATION_STATE_RUNNING}
		// Until it is reaped, the rest of this report predates its end.
		if record.Outcome != state.Running && e.operations[record.ID] == nil {
			result.State = pb.OperationState_OPERATION_STATE_SUCCEEDED
			if record.Outcome == state.Failed {
				result.State = pb.OperationState_OPERATION_STATE_FAILED
			}
			result.Error, result.Output, result.Path, result.FinishedAt = record.Error, record.Output, record.Path, timestamppb.New(record.Finished)
		}
		results = append(results, result)
	}
	return results
}
