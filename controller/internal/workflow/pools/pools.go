// Package pools keeps each static pool at its count, and the cluster's other resources at
// Hetzner as the file says. It never deletes a machine that has run; a rollout does.
package pools

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/internal/model/taskqueue"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Source names the workflow's report.
const Source observed.Source = "pools"

// Workflow orders the machines that pools lack. Only the active controller runs it.
type Workflow struct {
	*clusterstate.Shared
	Machines node.Machines
	// GiveBack deletes the server of an early node, and forgets the node.
	GiveBack func(ctx context.Context, early *hkctlv1.NodeRecord, why string) error
	// Hetzner returns the client for what is no machine: the network, the firewall, volumes, addresses and load balancers.
	Hetzner func() *hetznerapi.Client
	// ObserveBalancers looks at the cluster's own load balancers.
	ObserveBalancers func(context.Context)
}

// reconciler is the state of one Run.
type reconciler struct {
	Workflow
	jobs clusterstate.Jobs
	// revision is the one that the orders under way are for.
	revision uint64
	// attempt is the apply that jobs' failures belong to, and checked the last whose look at Hetzner has ended.
	attempt, checked uint64
	// failed names, by pool, the servers that Hetzner accepted and then did not make.
	failed map[string][]string
	// givenUp names the early nodes whose deletion has begun.
	givenUp map[string]bool
	// peersAt is when the host firewall's peers were last written.
	peersAt time.Time
}

// Run reconciles until the context ends.
func (f Workflow) Run(ctx context.Context) {
	r := &reconciler{Workflow: f, jobs: f.NewJobs(ctx, finding.HetznerUnavailable), failed: map[string][]string{}, givenUp: map[string]bool{}}
	defer r.jobs.Wait()
	defer f.Observed.SetHetznerChecked(0, false)
	f.Reconcile(ctx, Source, func(w clusterstate.World) observed.Report { return r.pass(ctx, w) })
}

func (r *reconciler) pass(ctx context.Context, w clusterstate.World) observed.Report {
	r.cancelOldOrders(w)
	if r.attempt != w.GetAttempt() {
		r.attempt = w.GetAttempt()
		r.jobs.Forgive()
		clear(r.failed)
	}
	// First, since their agents are already dialling.
	earlyWaits, earlyErr := r.takeEarlyNodes(ctx, w)
	sound := r.jobs.Once("infrastructure", fmt.Sprint(w.GetAttempt()), func(ctx context.Context) error { return r.checkHetzner(ctx, w) })
	// Until then, findings about servers may be of the time before this apply.
	if sound || r.jobs.Findings().HasError() {
		r.checked = w.GetAttempt()
		r.Observed.SetHetznerChecked(r.checked, sound)
	}
	report := observed.Report{Attempt: r.checked}
	if !sound {
		report.Findings, report.WaitingFor = r.jobs.Findings(), []string{"Hetzner's network, firewall and servers to be checked"}
		return report
	}
	report.Findings = finding.Explain(cmp.Or(earlyErr, r.recordIntents(ctx, r.World())), finding.RecordUnsaved)
	w = r.World()
	report.WaitingFor = slices.Concat(earlyWaits, r.orderMachines(w), r.finishMachines(w))
	for _, short := range w.Shortfalls() {
		if report.Changing = true; !r.awaitsEarlyNodes(w.Record, short.Pool.Name) {
			report.WaitingFor = append(report.WaitingFor, "the servers of the pool "+short.Pool.Name+" to be ordered")
		}
	}
	// A replacement is not done until its slot's address has followed it.
	report.Changing = report.Changing || !r.jobs.Findings().HasError() && slices.ContainsFunc(w.SortedNodes(), func(n *hkctlv1.NodeRecord) bool {
		return w.LacksFloatingIP(n) && w.Holder(node.SlotIDOf(n)) == n && w.UpWithAgent(n) && !node.IsLeaving(n)
	})
	report.Findings = slices.Concat(report.Findings, r.jobs.Findings(), r.failingPools())
	return report
}

// checkHetzner is done once for each apply, and once when a controller becomes active.
func (r *reconciler) checkHetzner(ctx context.Context, w clusterstate.World) error {
	// hkctl has only just made all this, and servers should not wait for a second look.
	if w.GetAttempt() > 1 || w.Founded() {
		infrastructure, err := r.ensure(ctx, w)
		if err != nil {
			return err
		}
		if err := r.Store.Update(ctx, func(next *hkctlv1.Record) error {
			restartForNewBalancer(next, infrastructure.GetApiLoadBalancer())
			next.Infrastructure = infrastructure
			return nil
		}); err != nil {
			return err
		}
	}
	if err := r.Machines.Observe(ctx); err != nil {
		return err
	}
	return r.powerOnStopped(ctx, r.World())
}

func (r *reconciler) ensure(ctx context.Context, w clusterstate.World) (*hkctlv1.Infrastructure, error) {
	if w.GetRestored() {
		return provision.EnsureMissing(ctx, r.Hetzner(), w.Spec, w.GetClusterId())
	}
	return provision.Ensure(ctx, r.Hetzner(), w.Spec, w.GetClusterId(), loss.ApprovedIn(w.Record))
}

// powerOnStopped undoes a power-off from outside hkctl, but only when an operator has applied.
func (r *reconciler) powerOnStopped(ctx context.Context, w clusterstate.World) error {
	if w.GetPoweredAttempt() == w.GetAttempt() {
		return nil
	}
	started := false
	for _, n := range w.SortedNodes() {
		if w.Listing.Machines[n.GetName()].Status != hetznerdata.StatusOff || node.IsLeaving(n) || node.PhaseOf(n) == node.Held || node.IsParked(n) || taskqueue.Resizing(w.Record, n.GetName()) {
			continue
		}
		if err := r.Machines.Start(ctx, n); err != nil {
			return err
		}
		started = true
	}
	if started {
		if err := r.Machines.Observe(ctx); err != nil {
			return err
		}
	}
	return r.Store.Update(ctx, func(next *hkctlv1.Record) error { next.PoweredAttempt = w.GetAttempt(); return nil })
}
