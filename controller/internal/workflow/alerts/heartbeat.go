package alerts

import (
	"context"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/model/webhook"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const heartbeatSource observed.Source = "heartbeat"

// beat calls the heartbeat's URL whenever that is due and `hkctl doctor` would exit 0.
func (f Workflow) beat(ctx context.Context) {
	defer f.Observed.Withdraw(heartbeatSource)
	var settings spec.Heartbeat
	var pace pacer
	var due time.Time
	for sleep.For(ctx, clusterstate.Tick) {
		w, wanted := f.World(), spec.Heartbeat{}
		if w.Spec.Heartbeat != nil {
			wanted = *w.Spec.Heartbeat
		}
		if wanted != settings {
			settings, pace, due = wanted, pacer{}, time.Time{}
		}
		status, _ := f.Status()
		if to, err := webhook.ParseHTTP(settings.URL.Reveal()); err == nil && isWell(status) && w.Founded() && !w.Now.Before(due) && pace.ready(w) {
			failure := f.client().Send(ctx, to, nil)
			if pace.note(time.Now(), failure); failure == nil {
				due = w.Now.Add(settings.Interval.Std())
			}
		}
		f.Observed.Report(heartbeatSource, observed.Report{Findings: pace.complaint(w, finding.HeartbeatFailing, "heartbeat.url")})
	}
}

func isWell(status *hkctlv1.ClusterStatus) bool {
	return status.GetControllerActive() && (status.GetReady() || status.GetVerdict() == hkctlv1.Verdict_VERDICT_WORKING)
}
