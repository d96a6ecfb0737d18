package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/controller/internal/adapter/core"
	"github.com/hkctl/hkctl/controller/internal/adapter/store"
	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/kube"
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

// maxProven is more than one rollout can have pools.
const maxProven = 64

// errNothingToDo ends a task early, with no harm done and nothing proven.
var errNothingToDo = errors.New("nothing to do")

// work is a task at one step.
type work struct {
	*run
	task *hkctlv1.Task
	name string
}

// carryOut takes a task from its recorded step to its end.
func (r *run) carryOut(ctx context.Context, id string) error {
	for {
		task := findTask(r.Env.Store.View().Record, id)
		if task == nil {
			return nil
		}
		w := work{run: r, task: task, name: task.GetNode()}
		if task.GetStep() == stepRelease {
			return w.release(ctx)
		}
		next, failure := w.outcome(w.step(ctx))
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		err := r.Env.Store.Update(ctx, func(record *hkctlv1.Record) error {
			if stored := findTask(record, id); stored != nil {
				stored.Step, stored.StepStartedAt, stored.Failure = next, timestamppb.Now(), failure
				if task.GetStep() <= stepGate && next == stepRelease {
					stored.Change = ""
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
}

func (w work) step(ctx context.Context) error {
	switch w.task.GetStep() {
	case stepPrepare:
		return w.prepare(ctx)
	case stepGate:
		return w.gate(ctx)
	case stepDrain:
		return w.drain(ctx)
	case stepAct:
		return w.act(ctx)
	case stepVerify:
		return w.verify(ctx)
	case stepPutBack:
		return w.putBack(ctx)
	default:
		return fmt.Errorf("the step %v is from a newer version of hkctl", w.task.GetStep())
	}
}

// outcome returns the step that follows, and the task's failure if it has one.
func (w work) outcome(err error) (hkctlv1.TaskStep, *hkctlv1.Finding) {
	step := w.task.GetStep()
	node := w.Env.Store.View().Node(w.name)
	switch {
	case step == stepPutBack:
		return stepRelease, w.afterPutBack(err)
	// The autoscaler may delete a server in the middle of its turn.
	case errors.Is(err, errNothingToDo), err != nil && w.task.GetKind() != remove && (node == nil || node.GetGone()):
		return stepRelease, nil
	case err != nil && step >= stepAct && w.task.GetKind() != remove:
		return stepPutBack, w.failure(err)
	case err != nil:
		return stepRelease, w.failure(err)
	case step == stepVerify, step == stepAct && w.task.GetKind() == remove:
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
	f := finding.RolloutFailed.Newf("the %s of %s failed: %s", verbs[w.task.GetKind()].noun, w.name, cause.GetMessage())
	f.Node, f.Evidence = w.name, cause.GetEvidence()
	if !finding.RolloutFailed.Is(cause) {
		f.Evidence = append(slices.Clone(f.GetEvidence()), cause.GetCode()+": "+cause.GetFix())
	}
	return f
}

// await waits until check has nothing left to wait for, and gives what that was if the limit passes first.
func (w work) await(ctx context.Context, limit time.Duration, check func(core.World, *hkctlv1.NodeRecord) (string, error)) (overdue string, err error) {
	deadline := time.Now().Add(limit)
	err = w.Env.Until(ctx, func(world core.World) (bool, error) {
		node := world.Node(w.name)
		if node == nil || node.GetGone() && w.task.GetKind() != remove {
			return false, store.ErrNoSuchNode
		}
		waitingFor, err := check(world, node)
		if overdue = waitingFor; waitingFor != "" {
			w.say(w.name, "waiting for %s", waitingFor)
		}
		return waitingFor == "" || world.Now.After(deadline), err
	})
	return overdue, err
}

// operate runs one of the task's operations; the suffix tells them apart.
func (w work) operate(ctx context.Context, suffix, what string, limit time.Duration, operation *hkctlv1.Operation) error {
	w.say(w.name, "%s", what)
	operation.Id = w.task.GetId() + "-" + suffix
	_, err := w.Env.Operate(ctx, w.name, operation, what, limit)
	return err
}

func (w work) bootTimeout() time.Duration {
	return w.Env.Store.View().Spec.Controller.BootTimeout.Std()
}

// release returns the node to service and ends the task.
func (w work) release(ctx context.Context) error {
	failure, removed := w.task.GetFailure(), w.task.GetKind() == remove && w.task.GetFailure() == nil
	if !removed && !w.task.GetWasCordoned() {
		if err := w.uncordon(ctx); err != nil {
			return err
		}
	}
	err := w.Env.Store.Update(ctx, func(r *hkctlv1.Record) error {
		state := stateOf(r)
		state.Tasks = slices.DeleteFunc(state.Tasks, func(t *hkctlv1.Task) bool { return t.GetId() == w.task.GetId() })
		core.DropOperations(r.GetNodes()[w.name], w.task.GetId())
		switch change := w.task.GetChange(); {
		case failure != nil:
			state.Halt = failure
			// What broke one node is not tried on the next without being asked for again.
			state.Queue = slices.DeleteFunc(state.Queue, func(t *hkctlv1.Task) bool { return t.GetKind() == updateOS && w.task.GetKind() == updateOS })
		case removed:
			delete(r.Nodes, w.name)
			state.Queue = slices.DeleteFunc(state.Queue, func(t *hkctlv1.Task) bool { return t.GetNode() == w.name })
		case change != "" && !slices.Contains(state.GetProven(), change):
			state.Proven = append(state.Proven[max(len(state.Proven)-maxProven, 0):], change)
		}
		return nil
	})
	if err == nil && failure == nil {
		verb := verbs[w.task.GetKind()].done
		w.Env.Events.Infof("node-"+verb, w.name, "%s is %s", w.name, verb)
	}
	return err
}

const kubeRetry = 2 * time.Second

// withKubernetes rides out an API server that is restarting. A Node that does not exist needs nothing done.
func (w work) withKubernetes(ctx context.Context, call func(kube.Cluster) error) error {
	for deadline := time.Now().Add(w.bootTimeout()); ; {
		err := errors.New("k3s has not started")
		if cluster := w.Env.Live.Kubernetes().Cluster; cluster != nil {
			err = call(cluster)
		}
		switch {
		case err == nil, errors.Is(err, kube.ErrNotFound):
			return nil
		case len(finding.In(err)) > 0:
			return err
		case time.Now().After(deadline) || !sleep.For(ctx, kubeRetry):
			return finding.KubernetesDown.Errorf("Kubernetes does not take a change to %s: %v", w.name, err)
		}
	}
}
