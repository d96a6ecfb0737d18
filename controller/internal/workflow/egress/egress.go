// Package egress keeps the network's default route on a NAT server that works.
// It moves the route off one that has died, and off one that is about to be disrupted.
package egress

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Source names the workflow's report.
const Source observed.Source = "egress"

// The route is read again with each listing of the servers, but no more often than this.
const recheckAfter = 10 * time.Second

// Workflow looks after the route. Only the active controller runs it.
type Workflow struct {
	*clusterstate.Shared
	Machines node.Machines
	Hetzner  func() *hetznerapi.Client
	// Reach says whether a NAT server reaches the internet.
	Reach func(nat string) node.Health
}

// router is the state of one Run.
type router struct {
	Workflow
	jobs clusterstate.Jobs
	last atomic.Pointer[check]
}

// check is how the last look at the route ended.
type check struct {
	occasion string
	findings finding.List
}

// Run reconciles until the context ends.
func (f Workflow) Run(ctx context.Context) {
	r := &router{Workflow: f, jobs: f.NewJobs(ctx, finding.HetznerUnavailable)}
	defer r.jobs.Wait()
	r.last.Store(&check{})
	f.Reconcile(ctx, Source, func(w clusterstate.World) observed.Report {
		report := observed.Report{Attempt: w.GetAttempt()}
		if w.Spec.Network.NAT != nil {
			r.route(w, &report)
		}
		r.relieve(ctx, w, &report)
		r.jobs.Keep(func(job string) bool { return job == routeJob && w.Spec.Network.NAT != nil || w.Node(job) != nil })
		report.Findings = append(report.Findings, r.jobs.Findings()...)
		return report
	})
}

const routeJob = "the route"

func (r *router) route(w clusterstate.World, report *observed.Report) {
	nat := choose(w, r.Reach)
	// A NAT server's removal takes its route along, and Hetzner may have given that address to this one.
	occasion := fmt.Sprint(nat.GetName(), " ", w.GetAttempt(), " ", len(w.NATServers()))
	if nat != nil {
		version := fmt.Sprint(occasion, " ", w.Listing.At.Truncate(recheckAfter).Unix())
		r.jobs.Once(routeJob, version, func(ctx context.Context) error {
			err := r.routeThrough(ctx, w, nat)
			// A refusal is kept here, so that it still shows while the route is read again.
			if found := finding.In(err); err == nil || found.Blocks() {
				r.last.Store(&check{occasion, found})
				return nil
			}
			return err
		})
	}
	if last := r.last.Load(); nat != nil && last.occasion == occasion {
		report.Findings = slices.Clone(last.findings)
	} else {
		report.WaitingFor = []string{"the network's route to a NAT server"}
		// A replacement is not done until the route leads to it.
		report.Changing = !r.jobs.Findings().HasError() && slices.ContainsFunc(w.NATServers(), func(n *hkctlv1.NodeRecord) bool {
			return n == nat && n.GetName() != w.GetActiveNat() || !node.HasJoined(n) && node.HasMachine(n)
		})
	}
}

func (r *router) routeThrough(ctx context.Context, w clusterstate.World, nat *hkctlv1.NodeRecord) error {
	name, before := nat.GetName(), w.GetActiveNat()
	moved, err := provision.EnsureNATRoute(ctx, r.Hetzner(), w.GetInfrastructure(), nat.GetServer().GetPrivateIp(), func(gateway string) bool {
		return slices.ContainsFunc(w.NATServers(), func(n *hkctlv1.NodeRecord) bool { return n.GetServer().GetPrivateIp() == gateway })
	})
	if err != nil {
		return err
	}
	if moved && before != "" {
		event := &hkctlv1.Event{Kind: "nat-switched", Node: name, Message: fmt.Sprintf("outbound traffic now leaves by %s, from %s", name, nat.GetServer().GetPublicIpv4())}
		switch {
		case before == name:
			event.Kind, event.Severity, event.Message = "repaired", hkctlv1.Severity_SEVERITY_WARNING, "the network's default route leads to "+name+" again"
		case r.Reach(before) == node.Down:
			event.Severity, event.Evidence = hkctlv1.Severity_SEVERITY_WARNING, []string{before + " no longer reached the internet"}
		}
		r.Events.Add(event)
	}
	if before == name {
		return nil
	}
	return finding.Explain(r.Store.Update(ctx, func(next *hkctlv1.Record) error { next.ActiveNat = name; return nil }), finding.RecordUnsaved).Err()
}

// choose returns the NAT server that the route should lead to, or nil to leave it as it is.
// A move breaks every open connection, so a server that comes back does not get the route again.
func choose(w clusterstate.World, reach func(string) node.Health) *hkctlv1.NodeRecord {
	rank := func(n *hkctlv1.NodeRecord) int {
		switch {
		case node.IsGivingWay(w.Record, n):
			return 2
		case node.IsTemporaryNAT(n):
			return 1
		}
		return 0
	}
	candidates := slices.DeleteFunc(w.NATServers(), func(n *hkctlv1.NodeRecord) bool { return !node.HasJoined(n) || !w.UpWithAgent(n) })
	slices.SortStableFunc(candidates, func(a, b *hkctlv1.NodeRecord) int { return cmp.Compare(rank(a), rank(b)) })
	if w.GetActiveNat() == "" && len(candidates) > 0 && awaitsFirst(w, candidates[0]) {
		return nil
	}
	active := w.Node(w.GetActiveNat())
	for _, n := range candidates {
		if !node.HasMachine(active) || reach(n.GetName()) == node.Up && (reach(active.GetName()) == node.Down || rank(n) < rank(active)) {
			return n
		}
	}
	if slices.Contains(candidates, active) {
		return active
	}
	return nil
}

// awaitsFirst gives a new cluster's first NAT server a moment to catch up with the second. hkctl may have routed through it already.
func awaitsFirst(w clusterstate.World, joined *hkctlv1.NodeRecord) bool {
	const headStart = 10 * time.Second
	first := w.NATServers()[0]
	return first != joined && node.HasMachine(first) && w.Now.Sub(node.JoinedAt(joined)) < headStart
}
