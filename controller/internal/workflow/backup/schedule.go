package backup

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/robfig/cron/v3"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/controller/internal/adapter/archive"
	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Source names the schedule's report.
const Source observed.Source = "backup"

const (
	retryAfter = 5 * time.Minute
	// A copy is tried again sooner at first. Just after a takeover, it fails on an agent that is still connecting.
	firstCopyRetry = 5 * time.Second
	// rolloutGrace is how long a backup waits for a rollout, so that no drained node's cordon is in it.
	rolloutGrace = time.Hour
)

// Run keeps the schedule, the bucket and the retention until the context ends. Only the active controller runs it.
func (m *Manager) Run(ctx context.Context) {
	var failure atomic.Pointer[hkctlv1.Finding]
	var working sync.WaitGroup
	defer working.Wait()
	working.Go(func() { m.work(ctx, &failure) })
	m.Reconcile(ctx, Source, func(w clusterstate.World) observed.Report {
		report := observed.Report{Attempt: w.GetAttempt()}
		if w.Spec.Backup.S3 == nil && w.Founded() && w.Spec.StaticWorkerCount() == 0 && !slices.ContainsFunc(w.SortedNodes(), isWorker) {
			report.Findings = finding.List{finding.BackupLocalOnly.Newf("the cluster keeps no backup off its control planes")}
		}
		if f := failure.Load(); f != nil {
			report.Findings = append(report.Findings, f)
		}
		return report
	})
}

// work tries again after a pause, or as soon as an apply or a new backup may have changed the outcome.
func (m *Manager) work(ctx context.Context, failure *atomic.Pointer[hkctlv1.Finding]) {
	var retryAt time.Time
	var seen occasion
	var unmade error
	var pause time.Duration
	m.Loop(ctx, func(w clusterstate.World) {
		// A bucket that fails does not hold the schedule up.
		wanted := occasionOf(w) != seen || failure.Load() != nil && w.Now.After(retryAt) || unmade == nil && due(w)
		if !w.Founded() || !wanted {
			return
		}
		unmade = m.makeIfDue(ctx, w)
		seen = occasionOf(m.World())
		failure.Store(overdue(errors.Join(unmade, m.copyAndExpire(ctx), m.CopyToWorkers(ctx))))
		switch {
		case failure.Load() == nil:
			pause = 0
		case unmade != nil:
			pause = retryAfter
		default:
			pause = min(max(2*pause, firstCopyRetry), retryAfter)
		}
		retryAt = time.Now().Add(pause)
		m.Observed.Wake()
	})
}

// occasion is what makes another look worth while.
type occasion struct {
	attempt uint64
	newest  string
	count   int
	keepers string
}

func occasionOf(w clusterstate.World) occasion {
	o := occasion{attempt: w.GetAttempt(), count: len(w.GetBackups().GetLocal()), keepers: strings.Join(keepers(w), " ")}
	if local := w.GetBackups().GetLocal(); len(local) > 0 {
		o.newest = local[len(local)-1].GetName()
	}
	return o
}

func overdue(err error) *hkctlv1.Finding {
	if err == nil {
		return nil
	}
	cause := finding.Explain(err, finding.BackupFailed)[0]
	f := finding.BackupOverdue.Newf("backups are behind: %s", cause.GetMessage())
	f.Evidence, f.Fix = cause.GetEvidence(), cause.GetFix()+" `hkctl backup create` tries at once."
	return f
}

// due reports whether the schedule asks for a backup. A cluster with a bucket makes its first at once, which proves the settings.
func due(w clusterstate.World) bool {
	since := w.GetBackups().GetScheduledAt()
	schedule, err := cron.ParseStandard(w.Spec.Backup.Schedule)
	if err != nil || since == nil || !w.Spec.Backup.Enabled.On() {
		return false
	}
	if w.Spec.Backup.S3 != nil && !slices.ContainsFunc(w.GetBackups().GetLocal(), notOfAnApply) && settled(w) {
		return true
	}
	late := w.Now.Sub(schedule.Next(since.AsTime()))
	return late >= 0 && (len(w.GetRollout().GetTasks()) == 0 || late > rolloutGrace)
}

func notOfAnApply(b *hkctlv1.Backup) bool {
	_, kind, _ := archive.ParseName(b.GetName())
	return kind != archive.Apply
}

func settled(w clusterstate.World) bool {
	return w.AtRest() && w.Kubernetes.Up && !slices.ContainsFunc(w.ControlPlanes(), func(n *hkctlv1.NodeRecord) bool { return !node.HasJoined(n) })
}

func (m *Manager) makeIfDue(ctx context.Context, w clusterstate.World) error {
	if due(w) {
		if _, err := m.Create(ctx, "", archive.Scheduled); err != nil {
			return err
		}
	} else if w.GetBackups().GetScheduledAt() != nil {
		return nil
	}
	return m.Store.Update(ctx, func(r *hkctlv1.Record) error { stateOf(r).ScheduledAt = timestamppb.Now(); return nil })
}

// copyAndExpire drops the backups that are past the retention, and copies the others to the bucket.
func (m *Manager) copyAndExpire(ctx context.Context) error {
	view := m.Store.View()
	keep := view.Spec.Backup.Retention
	if expired := archive.Expired(namesOf(view.GetBackups().GetLocal()), keep); len(expired) > 0 {
		if err := m.forget(ctx, expired); err != nil {
			return err
		}
	}
	remote, err := m.bucket()
	if remote == nil || err != nil {
		return err
	}
	for _, b := range slices.Backward(m.Store.View().GetBackups().GetLocal()) {
		if !m.fetch(ctx, b.GetSha256()) {
			continue // It was lost with its only disk.
		}
		if _, err := m.Upload(ctx, b.GetName()); err != nil {
			return err
		}
	}
	stored, err := remote.List(ctx)
	for _, name := range archive.Expired(namesOf(stored), keep) {
		if err := remote.Delete(ctx, name); err != nil {
			return err
		}
	}
	return err
}
