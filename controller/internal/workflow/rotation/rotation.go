// Package rotation replaces a cluster's secrets. A request queues steps in the record, and the active
// controller takes them in turn. Each can be repeated, so any controller can carry on where another stopped.
package rotation

import (
	"context"
	"fmt"
	"slices"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Source names this workflow's report.
const Source = observed.RotationSource

const (
	stepCA         = hkctlv1.RotationStep_ROTATION_STEP_CA
	stepRecordKey  = hkctlv1.RotationStep_ROTATION_STEP_RECORD_KEY
	stepPoolTokens = hkctlv1.RotationStep_ROTATION_STEP_POOL_TOKENS
	stepK3sTokens  = hkctlv1.RotationStep_ROTATION_STEP_K3S_TOKENS
	stepTrustCAs   = hkctlv1.RotationStep_ROTATION_STEP_TRUST_K3S_CAS
	stepUseCAs     = hkctlv1.RotationStep_ROTATION_STEP_USE_K3S_CAS
	stepDropCAs    = hkctlv1.RotationStep_ROTATION_STEP_DROP_K3S_CAS
	stepConfirmCAs = hkctlv1.RotationStep_ROTATION_STEP_CONFIRM_K3S_CAS
	stepBackup     = hkctlv1.RotationStep_ROTATION_STEP_BACKUP
)

// Workflow carries rotations through. Only the active controller runs it.
type Workflow struct {
	*clusterstate.Shared
	// BackUp makes the backup that a rotation ends with.
	BackUp func(context.Context) error
}

// action is what a rotation does next. With no work, it only waits.
type action struct {
	waitingFor string
	work       func(context.Context) error
}

// Run works until the context ends.
func (f Workflow) Run(ctx context.Context) {
	jobs := f.NewJobs(ctx, finding.RecordUnsaved)
	defer jobs.Wait()
	f.Reconcile(ctx, Source, func(w clusterstate.World) observed.Report {
		report, next := observed.Report{Attempt: w.GetAttempt()}, f.next(w)
		// One job at a time, and a new one whenever the record has moved on or the operator asks again.
		if next.work != nil {
			jobs.Once("rotate", fmt.Sprint(next.waitingFor, progress(w.Record)), next.work)
			report.Findings = jobs.Findings()
		}
		// The secrets are replaced by then, so a backup that fails is only a warning.
		if next.waitingFor != "" && !report.Findings.Has(finding.BackupOverdue) {
			report.WaitingFor, report.Changing = []string{next.waitingFor}, true
		}
		return report
	})
}

func progress(r *hkctlv1.Record) string {
	return fmt.Sprint(r.GetAttempt(), r.GetRotation().GetSteps(), record.Current(r).GetTokenEpoch(), len(record.RecordKeys(r)))
}

func (f Workflow) next(w clusterstate.World) action {
	queued := w.GetRotation().GetSteps()
	switch {
	// These take no time, so they do not wait for a round of restarts that may have stopped.
	case slices.Contains(queued, stepCA):
		return f.replaceCA(w)
	case slices.Contains(queued, stepRecordKey), lacksRecordKey(w):
		return f.replaceRecordKey(w)
	case slices.Contains(queued, stepPoolTokens):
		return action{"the pools' new join tokens to be recorded", f.replacePoolTokens}
	case w.GetSecrets().GetK3SRotation() != nil:
		return f.continueK3sTokens(w)
	case len(queued) == 0:
		return action{}
	case queued[0] == stepBackup:
		return action{"a backup with the new secrets", f.backUp}
	case !restarted(w):
		return action{waitingFor: "every node to restart with k3s's changed CAs"}
	case queued[0] == stepConfirmCAs:
		return action{"the end of the rotation to be recorded", f.confirmK3sCAs}
	}
	if reason := obstacle(w); reason != "" {
		return action{waitingFor: "the rotation's next step, which cannot begin while " + reason}
	}
	if queued[0] == stepK3sTokens {
		return action{"the new k3s tokens to be recorded", f.beginK3sTokens}
	}
	return action{"k3s to store its changed CAs", func(ctx context.Context) error { return f.changeK3sCAs(ctx, queued[0]) }}
}

// end takes a step from the queue, in one write with its change, and notes that in the audit trail.
func (f Workflow) end(ctx context.Context, step hkctlv1.RotationStep, done string, change func(*hkctlv1.Record) error) error {
	var actor string
	var wasQueued bool
	err := f.Store.Update(ctx, func(r *hkctlv1.Record) error {
		actor = r.GetRotation().GetRequestedBy()
		if wasQueued = record.EndRotationStep(r, step); !wasQueued {
			return nil
		}
		return change(r)
	})
	if err == nil && wasQueued {
		f.Events.Auditf(actor, "rotated", "", "%s", done)
	}
	return err
}

func (f Workflow) backUp(ctx context.Context) error {
	view := f.Store.View()
	if err := f.BackUp(ctx); err != nil {
		return finding.BackupOverdue.Errorf("no backup holds the new secrets yet: %v", err)
	}
	return f.Store.Update(ctx, func(r *hkctlv1.Record) error {
		if progress(r) == progress(view.Record) { // Or it lacks a secret that was replaced meanwhile.
			record.EndRotationStep(r, stepBackup)
		}
		return nil
	})
}
