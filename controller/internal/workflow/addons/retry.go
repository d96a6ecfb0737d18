package addons

import (
	"context"
	"errors"
	"time"

	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/kube"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// persist tries a step until it succeeds, and reports each failure. It returns false if the context ends first.
func (r *run) persist(ctx context.Context, doing string, limit time.Duration, step func(context.Context) error) bool {
	var f failure
	for pauses := retryPauses(fastPoll); ; {
		started := time.Now()
		err := within(ctx, limit, step)
		if ctx.Err() != nil || err == nil {
			return ctx.Err() == nil
		}
		if f.since.IsZero() {
			f = failure{name: r.job.name, doing: doing, since: started, aloneSince: started}
		}
		f.err = err
		pause := pauses.NextBackOff()
		f.apiDown = within(ctx, readTimeout, func(ctx context.Context) error { _, err := r.cluster.Identity(ctx); return err }) != nil
		othersAtWork := r.othersAtWork()
		if othersAtWork || f.apiDown {
			f.aloneSince = time.Now()
			pause = min(pause, slowPoll)
			pauses = retryPauses(2 * pause)
		}
		s := state{stalled: true, detail: doing + " failed: " + err.Error()}
		if found := f.explain(time.Now()); found != nil {
			s.findings = finding.List{found}
		}
		r.report(s)
		if f.refused() {
			pause = refusedRetryPause
		}
		if !sleep.For(ctx, pause) {
			return false
		}
	}
}

// retryPauses are not varied, since a fault is named at a try.
func retryPauses(first time.Duration) *sleep.Backoff {
	return &sleep.Backoff{InitialInterval: first, MaxInterval: maxRetryPause, Multiplier: 2}
}

func within(ctx context.Context, limit time.Duration, step func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return step(ctx)
}

// failure is a step that keeps failing.
type failure struct {
	name, doing string
	err         error
	apiDown     bool
	since       time.Time
	// aloneSince is when neither another job nor the API server last offered an excuse.
	aloneSince time.Time
}

func (f failure) refused() bool {
	return errors.Is(f.err, kube.ErrRejected) || errors.Is(f.err, kube.ErrChartNotFound) || unapproved(f.err)
}

// explain returns nil while the failure may be one of a healthy cluster's passing ones.
func (f failure) explain(now time.Time) *hkctlv1.Finding {
	var found *hkctlv1.Finding
	age, alone := now.Sub(f.since), now.Sub(f.aloneSince)
	switch {
	case unapproved(f.err):
		return finding.In(f.err)[0]
	case errors.Is(f.err, kube.ErrChartNotFound):
		return finding.ChartNotFound.Newf("%s: %v", f.name, f.err)
	case errors.Is(f.err, kube.ErrRejected):
		found = finding.AddonRejected.Newf("%s: %v", f.name, f.err)
	case errors.Is(f.err, kube.ErrChartUnreachable):
		if age < faultGrace {
			return nil
		}
		found = finding.ChartUnreachable.Newf("%s: %v", f.name, f.err)
		found.Blocking = age >= persistentAfter
		return found
	case alone >= faultGrace || age >= deadline && !f.apiDown:
		found = finding.AddonInstallFailed.Newf("%s: %s failed: %v", f.name, f.doing, f.err)
		found.Blocking = alone >= persistentAfter || age >= deadline
	case age >= deadline:
		found = finding.AddonNotReady.Newf("%s is not ready, since the Kubernetes API does not answer", f.name)
		found.Fix = "Run `hkctl doctor` for the state of the control planes."
	default:
		return nil
	}
	found.Evidence = []string{f.err.Error()}
	return found
}
