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
	"io"
	"sync"
	"sync/atomic"
	"time"

	"filippo.io/age"
	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/adapter/blobs"
	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/hostfs"
	"github.com/hkctl/hkctl/controller/internal/adapter/peers"
	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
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

const operationPrefix = "recovery-"

var errSuperseded = errors.New("another recovery has begun")

// Backups are what a restore can be made from.
type Backups interface {
	Open(ctx context.Context, name string) (io.ReadCloser, error)
	Keys(ctx context.Context) ([]age.Identity, error)
	FromWorkers(ctx context.Context, sound func(name, sum string) bool) []*hkctlv1.Backup
}

// Cloud is what a record that came from a backup needs of Hetzner.
type Cloud interface {
	// All returns the last listing of the cluster's servers.
	All() []*hetznerdata.Server
	// Configure gives a node's server its volumes and addresses.
	Configure(ctx context.Context, name string) error
}

// Manager is one controller's part in recoveries.
type Manager struct {
	*clusterstate.Shared
	Machines node.Machines
	Cloud    Cloud
	Backups  Backups
	Peers    *peers.Peers
	Files    hostfs.Files
	// Blobs keeps the snapshot for the agent to download.
	Blobs blobs.Store
	// RecordIsShared reports whether Kubernetes holds this controller's own record, as of a sequence or later.
	RecordIsShared func(ctx context.Context, sequence uint64) bool

	// SweepAccounts deletes the accounts in Kubernetes whose credentials have ended.
	SweepAccounts func(context.Context) error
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
	defer m.Observed.Withdraw(Source)
	for ctx.Err() == nil {
		r := &run{Manager: m, id: m.Store.View().GetRecovery().GetId(), self: m.Self()}
		r.say("taking up the recovery")
		own, cancel := context.WithCancel(ctx)
		var working sync.WaitGroup
		working.Go(func() { r.carryOut(own) })
		_ = m.Until(ctx, func(w clusterstate.World) (bool, error) { // If the context has ended, so does the loop.
			m.Observed.Report(Source, r.report(w))
			return w.GetRecovery().GetId() != r.id, nil
		})
		cancel()
		working.Wait()
	}
}

func (r *run) report(w clusterstate.World) observed.Report {
	report := observed.Report{Attempt: w.GetAttempt(), Changing: true}
	if failure := w.GetRecovery().GetFailure(); failure != nil {
		report.Findings = finding.List{failure}
		return report
	}
	report.WaitingFor, report.Busy = []string{"the recovery on " + r.self}, map[string]string{}
	for _, n := range w.SortedNodes() {
		if !node.IsGone(n) {
			report.Busy[n.GetName()] = "waiting for " + string(node.HoldForRecovery)
		}
	}
	report.Busy[r.self] = *r.doing.Load()
	return report
}

func (r *run) say(format string, args ...any) {
	r.doing.Store(new(fmt.Sprintf(format, args...)))
	r.Observed.Wake()
}

func (r *run) carryOut(ctx context.Context) {
	steps := map[hkctlv1.RecoveryStep]func(context.Context) error{stepStop: r.stop, stepReset: r.reset, stepStart: r.start, stepRejoin: r.rejoin}
	for ctx.Err() == nil {
		state := r.Store.View().GetRecovery()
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
	return r.Store.Update(ctx, func(next *hkctlv1.Record) error {
		if next.GetRecovery().GetId() != r.id {
			return errSuperseded
		}
		change(next)
		return nil
	})
}

// await reports whether a condition came to hold within a limit.
func (r *run) await(ctx context.Context, limit time.Duration, condition func(clusterstate.World) bool) (held bool, err error) {
	deadline := time.Now().Add(limit)
	err = r.Until(ctx, func(w clusterstate.World) (bool, error) {
		held = condition(w)
		return held || w.Now.After(deadline), nil
	})
	return held, err
}

func (r *run) bootTimeout() time.Duration {
	return r.Store.View().Spec.Controller.BootTimeout.Std()
}

func operationID(recovery, what string) string { return operationPrefix + recovery + "-" + what }
