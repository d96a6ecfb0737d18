package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/taskqueue"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	stepPrepare = hkctlv1.TaskStep_TASK_STEP_PREPARE
	stepGate    = hkctlv1.TaskStep_TASK_STEP_GATE
	stepDrain   = hkctlv1.TaskStep_TASK_STEP_DRAIN
	stepAct     = hkctlv1.TaskStep_TASK_STEP_ACT
	stepVerify  = hkctlv1.TaskStep_TASK_STEP_VERIFY
	stepPutBack = hkctlv1.TaskStep_TASK_STEP_PUT_BACK
	stepRelease = hkctlv1.TaskStep_TASK_STEP_RELEASE
)

var (
	// errNothingToDo ends a task early, with no harm done and nothing proven.
	errNothingToDo = errors.New("nothing to do")
	errNoWayBack   = errors.New("there is no safe way back")
)

// work is a task at one step.
type work struct {
	*run
	task *hkctlv1.Task
	kind kind
	name string
	// downSince is when the node was first seen down, for as long as it stays so. The task's steps share it.
	downSince *time.Time
}

// carryOut takes a task from its recorded step to its end.
func (r *run) carryOut(ctx context.Context, id string) error {
	for downSince := new(time.Time); ; {
		task := taskqueue.ByID(r.Store.View().Record, id)
		if task == nil {
			return nil
		}
		w := work{run: r, task: task, kind: kinds[task.GetKind()], name: task.GetNode(), downSince: downSince}
		limited, cancel := context.WithTimeout(ctx, w.stepLimit())
		err := w.step(limited)
		cancel()
		if ctx.Err() != nil || task.GetStep() == stepRelease {
			return cmp.Or(context.Cause(ctx), err)
		}
		next, failure := w.outcome(err)
		err = r.Store.Update(ctx, func(record *hkctlv1.Record) error {
			taskqueue.Advance(record, id, next, failure, time.Now())
			return nil
		})
		if err != nil {
			return err
		}
	}
}

// stepLimit is a last resort, beyond every wait that the file can ask for. A step that meets it has failed.
func (w work) stepLimit() time.Duration {
	settings := w.Store.View().Spec.Rollout
	return 2*time.Hour + 2*settings.DrainTimeout.Std() + settings.Soak.Std() + 6*w.bootTimeout()
}

func (w work) step(ctx context.Context) error {
	steps := map[hkctlv1.TaskStep]step{
		stepPrepare: work.prepare, stepGate: work.gate, stepDrain: work.drain, stepAct: w.kind.act,
		stepVerify: work.verify, stepPutBack: work.putBack, stepRelease: work.release,
	}
	if take := steps[w.task.GetStep()]; take != nil {
		return take(w, ctx)
	}
	return fmt.Errorf("%v of %v is from a newer version of hkctl", w.task.GetStep(), w.task.GetKind())
}

// outcome returns the step that follows, and the task's failure if it has one.
func (w work) outcome(err error) (hkctlv1.TaskStep, *hkctlv1.Finding) {
	step, removal := w.task.GetStep(), w.kind.removes()
	switch {
	case step == stepPutBack:
		return stepRelease, w.afterPutBack(err)
	// The autoscaler may delete a server in the middle of its turn.
	case errors.Is(err, errNothingToDo), err != nil && !removal && !node.HasMachine(w.Store.View().Node(w.name)):
		return stepRelease, nil
	case err != nil && step >= stepAct && !removal:
		return stepPutBack, w.failure(err)
	case err != nil:
		return stepRelease, w.failure(err)
	case step == stepVerify, step == stepAct && removal:
		return stepRelease, nil
	default:
		return step + 1, nil
	}
}

// failure turns the cause into the finding that stops the rollout.
func (w work) failure(err error) *hkctlv1.Finding {
	cause := finding.Explain(err, finding.RolloutFailed)[0]
	if finding.StopsRollout(cause) && !finding.RolloutFailed.Is(cause) {
		cause.Node = w.name
		return cause
	}
	f := finding.RolloutFailed.Newf("the %s of %s failed: %s", w.kind.noun, w.name, cause.GetMessage())
	f.Node, f.Evidence = w.name, cause.GetEvidence()
	if !finding.RolloutFailed.Is(cause) {
		f.Evidence = append(slices.Clone(f.GetEvidence()), cause.GetCode()+": "+cause.GetFix())
	}
	return f
}

func (w work) prepare(ctx context.Context) error {
	switch {
	case w.kind.act == nil:
		return fmt.Errorf("%v is from a newer version of hkctl", w.task.GetKind())
	case w.kind.prepare == nil:
		return nil
	}
	return w.kind.prepare(w, ctx)
}

func (w work) putBack(ctx context.Context) error {
	w.Events.Add(&hkctlv1.Event{Kind: "node-failed", Severity: hkctlv1.Severity_SEVERITY_WARNING, Node: w.name, Message: w.task.GetFailure().GetMessage()})
	if w.kind.undo == nil {
		return errNoWayBack
	}
	if err := w.kind.undo(w, ctx); err != nil {
		return err
	}
	return w.awaitHealthy(ctx, settleFor, w.bootTimeout())
}

// afterPutBack adds to the task's failure what became of the node.
func (w work) afterPutBack(err error) *hkctlv1.Finding {
	f := proto.CloneOf(w.task.GetFailure())
	if err == nil {
		f.Message += "; the node was put back"
		w.Events.Infof("node-put-back", w.name, "%s is back as it was", w.name)
		return f
	}
	f.Message += "; the node was not put back"
	f.Evidence = append(f.Evidence, err.Error())
	return f
}

// release returns the node to service and ends the task.
func (w work) release(ctx context.Context) error {
	succeeded := w.task.GetFailure() == nil
	if removed := w.kind.removes() && succeeded; !removed && !w.task.GetWasCordoned() {
		if err := w.uncordon(ctx); err != nil {
			return err
		}
	}
	err := w.Store.Update(ctx, func(r *hkctlv1.Record) error { taskqueue.Finish(r, w.task.GetId()); return nil })
	if err == nil && succeeded {
		w.Events.Infof("node-"+w.kind.done, w.name, "%s is %s", w.name, w.kind.done)
	}
	return err
}
