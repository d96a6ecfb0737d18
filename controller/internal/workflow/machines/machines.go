// Package machines keeps the cluster's servers as the record asks: it lists them,
// and creates those that a pool lacks. It never deletes one that has run; a rollout does.
package machines

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/core"
	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Source names the fleet's report.
const Source observed.Source = "fleet"

// Fleet is one controller's view of the servers, and its means to create them.
type Fleet struct {
	started time.Time
	env     *core.Env
	wanted  chan struct{}

	mu      sync.Mutex
	next    *round
	listed  map[int64]*hetznerapi.Server
	listAt  time.Time
	creator *provision.Creator
	client  *hetznerapi.Client
}

// New returns a fleet that does nothing until it is run.
func New(env *core.Env) *Fleet {
	return &Fleet{env: env, started: time.Now(), wanted: make(chan struct{}, 1), next: newRound()}
}

// reconciler is the state of one Run.
type reconciler struct {
	*Fleet
	jobs   *core.Jobs
	orders orders
	// attempt is the apply that jobs' failures belong to.
	attempt uint64
	// vanished counts, by pool, the servers that Hetzner accepted and then did not make.
	vanished map[string]int
	counted  map[string]bool
	// natRoute is the address that the network's default route is known to lead to.
	natRoute string
	// peersAt is when the host firewall's peers were last written.
	peersAt time.Time
}

// Run reconciles until the context ends. Only the active controller runs it.
func (f *Fleet) Run(ctx context.Context) {
	defer f.env.Live.Withdraw(Source)
	r := &reconciler{Fleet: f, jobs: core.NewJobs(ctx, f.env, finding.HetznerUnavailable), vanished: map[string]int{}, counted: map[string]bool{}}
	defer r.jobs.Wait()
	f.env.Loop(ctx, func(w core.World) { f.env.Live.Report(Source, r.pass(ctx, w)) })
}

func (r *reconciler) pass(ctx context.Context, w core.World) observed.Report {
	r.orders.follow(ctx, w.Current().GetNumber())
	if r.attempt != w.GetAttempt() {
		r.attempt = w.GetAttempt()
		r.jobs.Forgive()
		clear(r.vanished)
	}
	report := observed.Report{Attempt: w.GetAttempt()}
	if !r.jobs.Once("infrastructure", fmt.Sprint(w.GetAttempt()), func(ctx context.Context) error { return r.prepare(ctx, w) }) {
		report.Findings, report.WaitingFor = r.jobs.Findings(), []string{"Hetzner's network, firewall and servers to be checked"}
		// Until then, findings about servers may be of the time before this apply.
		if !report.Findings.HasError() {
			report.Attempt--
		}
		return report
	}
	w = r.env.World()
	if err := r.recordIntents(ctx, w); err != nil {
		report.Findings = finding.Explain(err, finding.RecordUnsaved)
	}
	w = r.env.World()
	report.WaitingFor = slices.Concat(r.createServers(w), r.tendServers(w), r.shortPools(w))
	report.Changing = len(r.lacking(w)) > 0
	report.Findings = slices.Concat(report.Findings, r.jobs.Findings(), r.vanishing())
	return report
}

// prepare is done once for each apply, and once when a controller becomes active.
func (r *reconciler) prepare(ctx context.Context, w core.World) error {
	// hkctl has only just made all this, and servers should not wait for a second look.
	if w.GetAttempt() > 1 || w.Founded() {
		infrastructure, err := provision.Ensure(ctx, r.env.Cloud(), w.Spec, w.GetClusterId())
		if err != nil {
			return err
		}
		if err := r.env.Store.Update(ctx, func(record *hkctlv1.Record) error { record.Infrastructure = infrastructure; return nil }); err != nil {
			return err
		}
	}
	if err := r.Refresh(ctx); err != nil {
		return err
	}
	return r.powerOnStopped(ctx, r.env.World())
}

// powerOnStopped undoes a power-off from outside hkctl, but only when an operator has applied.
func (r *reconciler) powerOnStopped(ctx context.Context, w core.World) error {
	if w.GetPoweredAttempt() == w.GetAttempt() {
		return nil
	}
	started := false
	for _, node := range w.SortedNodes() {
		server := r.Server(node)
		if server == nil || server.Status != hetznerdata.StatusOff || server.Busy || node.GetRetiring() || node.GetHold() != "" {
			continue
		}
		if err := r.powerOn(ctx, node); err != nil {
			return err
		}
		started = true
	}
	if started {
		if err := r.Refresh(ctx); err != nil {
			return err
		}
	}
	return r.env.Store.Update(ctx, func(record *hkctlv1.Record) error { record.PoweredAttempt = w.GetAttempt(); return nil })
}

func (r *reconciler) powerOn(ctx context.Context, node *hkctlv1.NodeRecord) error {
	if node.GetEnrolment() == nil {
		failed, err := r.env.Cloud().FailedServerActions(ctx)
		if err != nil {
			return err
		}
		if failed[node.GetServer().GetId()].Command == "create_server" {
			return r.giveBack(ctx, node)
		}
	}
	if err := provision.PowerOn(ctx, r.env.Cloud(), node.GetServer().GetId()); err != nil {
		return err
	}
	r.env.Events.Infof("powered-on", node.GetName(), "the server of %s was off, and is powered on", node.GetName())
	return nil
}

// Server returns a node's server as it was last listed, or nil.
func (f *Fleet) Server(node *hkctlv1.NodeRecord) *hetznerapi.Server {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.listed[node.GetServer().GetId()]
}

// Servers returns the last listing.
func (f *Fleet) Servers() []*hetznerapi.Server {
	f.mu.Lock()
	defer f.mu.Unlock()
	servers := make([]*hetznerapi.Server, 0, len(f.listed))
	for _, server := range f.listed {
		servers = append(servers, server)
	}
	slices.SortFunc(servers, func(a, b *hetznerapi.Server) int { return int(a.GetId() - b.GetId()) })
	return servers
}

// currentCreator is kept as long as the client, since it remembers what is sold out.
func (f *Fleet) currentCreator() *provision.Creator {
	client := f.env.Cloud()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.client != client {
		f.client, f.creator = client, provision.NewCreator(client, f.env.Store.View().GetClusterId())
	}
	return f.creator
}
