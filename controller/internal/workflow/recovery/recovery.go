// Package recovery rebuilds etcd from one control plane: from a backup's
// snapshot or, after a lost quorum, from that node's own data.
//
// Its controller first becomes the sole writer. Each step is in the record
// before it is taken, and can be repeated. The other control planes keep their
// data until Kubernetes runs again.
package recovery

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/adapter/core"
	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/internal/workflow/backup"
	"github.com/hkctl/hkctl/controller/internal/workflow/machines"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Source names this package's report.
const Source observed.Source = "recovery"

const (
	stepStop   = hkctlv1.RecoveryStep_RECOVERY_STEP_STOP
	stepReset  = hkctlv1.RecoveryStep_RECOVERY_STEP_RESET
	stepStart  = hkctlv1.RecoveryStep_RECOVERY_STEP_START
	stepRejoin = hkctlv1.RecoveryStep_RECOVERY_STEP_REJOIN
	stepDone   = hkctlv1.RecoveryStep_RECOVERY_STEP_DONE
)

const (
	// hold is why k3s is stopped on a control plane that has etcd's data of before.
	hold            = "etcd to be restored"
	operationPrefix = "recovery-"
)

var errSuperseded = errors.New("another recovery has begun")

// Manager is one controller's part in recoveries.
type Manager struct {
	Env     *core.Env
	Backups *backup.Keeper
	Fleet   *machines.Fleet

	// beginning is set while this controller prepares to become the writer, or yields to another that does.
	beginning atomic.Bool
}

// run is one recovery being carried out.
type run struct {
	*Manager
	id, self string
	doing    atomic.Pointer[string]
}

// Run carries out the record's recovery, and any that replaces it, until the
// context ends. The active controller runs it in place of every other workflow.
func (m *Manager) Run(ctx context.Context) {
	defer m.Env.Live.Withdraw(Source)
	for ctx.Err() == nil {
		r := &run{Manager: m, id: m.Env.Store.View().GetRecovery().GetId(), self: m.Env.Self()}
		r.say("taking up the recovery")
		own, cancel := context.WithCancel(ctx)
		var working sync.WaitGroup
		working.Go(func() { r.carryOut(own) })
		_ = m.Env.Until(ctx, func(w core.World) (bool, error) { // If the context has ended, so does the loop.
			m.Env.Live.Report(Source, r.report(w))
			return w.GetRecovery().GetId() != r.id, nil
		})
		cancel()
		working.Wait()
	}
}

func (r *run) report(w core.World) observed.Report {
	report := observed.Report{Attempt: w.GetAttempt(), Changing: true}
	if failure := w.GetRecovery().GetFailure(); failure != nil {
		report.Findings = finding.List{failure}
		return report
	}
	report.WaitingFor, report.Busy = []string{"the recovery on " + r.self}, map[string]string{}
	for _, node := range w.SortedNodes() {
		if !node.GetGone() {
			report.Busy[node.GetName()] = "waiting for " + hold
		}
	}
	report.Busy[r.self] = *r.doing.Load()
	return report
}

func (r *run) say(format string, args ...any) {
	r.doing.Store(new(fmt.Sprintf(format, args...)))
	r.Env.Live.Wake()
}

func (r *run) carryOut(ctx context.Context) {
	steps := map[hkctlv1.RecoveryStep]func(context.Context) error{stepStop: r.stop, stepReset: r.reset, stepStart: r.start, stepRejoin: r.rejoin}
	for ctx.Err() == nil {
		state := r.Env.Store.View().GetRecovery()
		if state.GetId() != r.id || state.GetFailure() != nil || steps[state.GetStep()] == nil {
			return
		}
		if err := steps[state.GetStep()](ctx); err != nil && ctx.Err() == nil {
			r.fail(ctx, err)
		}
	}
}

func (r *run) fail(ctx context.Context, err error) {
	cause := finding.Explain(err, finding.RecoveryStopped)[0]
	failure := finding.RecoveryStopped.Newf("the recovery on %s stopped: %s", r.self, cause.GetMessage())
	failure.Evidence = cause.GetEvidence()
	err = r.update(ctx, func(next *hkctlv1.Record) { next.Recovery.Failure = proto.CloneOf(failure) })
	if err != nil {
		r.say("%s; that cannot be recorded either: %v", failure.GetMessage(), err)
		sleep.For(ctx, 10*time.Second)
	}
}

// update changes the record unless another recovery has taken this one's place.
func (r *run) update(ctx context.Context, change func(*hkctlv1.Record)) error {
	return r.Env.Store.Update(ctx, func(next *hkctlv1.Record) error {
		if next.GetRecovery().GetId() != r.id {
			return errSuperseded
		}
		change(next)
		return nil
	})
}

// await reports whether a condition came to hold within a limit.
func (r *run) await(ctx context.Context, limit time.Duration, condition func(core.World) bool) (held bool, err error) {
	deadline := time.Now().Add(limit)
	err = r.Env.Until(ctx, func(w core.World) (bool, error) {
		held = condition(w)
		return held || w.Now.After(deadline), nil
	})
	return held, err
}

func (r *run) bootTimeout() time.Duration {
	return r.Env.Store.View().Spec.Controller.BootTimeout.Std()
}

func operationID(recovery, what string) string { return operationPrefix + recovery + "-" + what }
