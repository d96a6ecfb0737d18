// Package alerts tells webhooks of findings and rollouts, and sends the heartbeat.
// Nothing waits for it, so a slow webhook delays only its own messages.
package alerts

import (
	"context"
	"net/http"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/webhookclient"
	"github.com/hkctl/hkctl/controller/internal/model/alert"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/internal/model/redact"
	"github.com/hkctl/hkctl/controller/internal/model/sensitive"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Source names the report on the webhooks.
const Source observed.Source = "alerts"

// Workflow is one controller's alerts.
type Workflow struct {
	*clusterstate.Shared
	Transport http.RoundTripper
	Version   string
	Redactor  *redact.Redactor
	// Status returns the latest, or nil, and all of its findings.
	Status func() (*hkctlv1.ClusterStatus, finding.List)
	// Pending returns the rollout's tasks that have yet to start.
	Pending func(clusterstate.World) []*hkctlv1.Task
}

// Run works until the context ends. Only the active controller runs it.
func (f Workflow) Run(ctx context.Context) {
	var beating sync.WaitGroup
	defer beating.Wait()
	beating.Go(func() { f.beat(ctx) })
	defer f.Observed.Withdraw(Source)
	d := &dispatcher{
		Workflow: f, state: new(hkctlv1.Alerts), look: f.look,
		report: func(failing finding.List) { f.Observed.Report(Source, observed.Report{Findings: failing}) },
		save: func(ctx context.Context, state *hkctlv1.Alerts) error {
			return f.Store.Update(ctx, func(r *hkctlv1.Record) error {
				if r.Alerts = nil; proto.Size(state) > 0 {
					r.Alerts = proto.CloneOf(state)
				}
				return nil
			})
		},
	}
	proto.Merge(d.state, f.Store.View().GetAlerts())
	d.run(ctx)
}

func (f Workflow) look(w clusterstate.World) (alert.Sight, bool) {
	status, findings := f.Status()
	return alert.Sight{
		Now: w.Now, Record: w.Record, Status: status, Findings: findings, KubernetesUp: w.Kubernetes.Up,
		RolloutPending: func() bool { return len(f.Pending(w)) > 0 }, Conceal: f.conceal,
	}, status.GetControllerActive() // Or it is still a standby's, which calls every node down.
}

// conceal takes a webhook's readers for viewers. The status has no secret of the cluster's in it.
func (f Workflow) conceal(text string) string {
	return sensitive.InLog(f.Redactor.Withholder().Text(text))
}

// WatchLeader tells of a cluster with no active controller, as after the loss of etcd's quorum. Every controller
// runs it. The record cannot be written then, so each one that is left speaks for itself, from memory.
func (f Workflow) WatchLeader(ctx context.Context) {
	d := &dispatcher{
		Workflow: f, state: new(hkctlv1.Alerts), look: f.lookForLeader,
		report: func(finding.List) {}, save: func(context.Context, *hkctlv1.Alerts) error { return nil },
	}
	d.run(ctx)
}

func (f Workflow) lookForLeader(w clusterstate.World) (alert.Sight, bool) {
	led := w.Standing.Active || len(w.Standing.Redirect) > 0
	sight := alert.Sight{Now: w.Now, Status: &hkctlv1.ClusterStatus{Ready: led}, KubernetesUp: led, Conceal: f.conceal}
	if _, findings := f.Status(); !led && findings.Has(finding.NoActiveController) {
		alarm := finding.NoActiveController.Newf("%s finds no active controller, so no other fault is reported", w.Self)
		for _, cause := range findings {
			if finding.EtcdNoQuorum.Is(cause) || finding.KubernetesDown.Is(cause) {
				alarm.Evidence, alarm.Fix = []string{cause.GetMessage()}, cause.GetFix()
			}
		}
		sight.Findings = finding.List{alarm}
	}
	return sight, !w.Recovering() && !w.GetDestroying()
}

func (f Workflow) client() webhookclient.Client {
	return webhookclient.Client{Transport: f.Transport, UserAgent: "hkctl/" + f.Version}
}
