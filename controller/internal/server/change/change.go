// Package change plans a new revision against the running cluster, and commits it.
package change

import (
	"bytes"
	"cmp"
	"context"
	"net/netip"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/invitation"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/nodespec"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/internal/model/plan"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/model/taskqueue"
	"github.com/hkctl/hkctl/controller/internal/server/programs"
	"github.com/hkctl/hkctl/controller/internal/workflow/rollout"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Planner plans and commits operators' changes.
type Planner struct {
	*clusterstate.Shared
	Machines node.Machines
	Hetzner  func() *hetznerapi.Client
	// Servers returns Hetzner's last listing, for prices and drift.
	Servers func() []*hetznerdata.Server
	// Version is this controller's.
	Version string
	// Started is when this controller did.
	Started time.Time
	// AskFolder asks a node's agent what a folder holds. Without it, a plan refuses new mounts on running nodes.
	AskFolder func(ctx context.Context, node string, query *hkctlv1.FolderQuery) (*hkctlv1.FolderContent, error)
	// chosen names the nodes that a shrink must take.
	chosen map[string]bool
}

// Operator is who asks.
type Operator struct {
	Name    string
	Address netip.Addr
	// Viewer may learn nothing of the secrets.
	Viewer bool
}

// Plan returns what applying a revision would do, with drift and cost, and the revision that it starts from.
func (p Planner) Plan(ctx context.Context, who Operator, wanted *hkctlv1.Revision) (*hkctlv1.Plan, uint64, error) {
	if who.Viewer {
		// From here on, nothing can compare a guess with a secret.
		cluster, err := spec.Unmarshal(wanted.GetSpec())
		if err == nil {
			wanted.Spec, err = spec.Marshal(plan.ForViewer(cluster))
		}
		if err != nil {
			return nil, 0, err
		}
	}
	if err := p.Machines.Observe(ctx); err != nil {
		return nil, 0, err
	}
	w, client := p.World(), p.Hetzner()
	input, err := p.observe(ctx, w, who, wanted)
	if err != nil {
		return nil, 0, err
	}
	if input.Prices, err = client.Prices(ctx); err != nil {
		return nil, 0, err
	}
	if input.Drift, err = provision.Drift(ctx, client, w.Spec, w.GetClusterId(), w.Record, input.Servers); err != nil {
		return nil, 0, err
	}
	made, err := plan.Make(input)
	return made, w.Current().GetNumber(), err
}

// observe gathers all that a plan's losses follow from. An apply looks again, and refuses any that its plan did not show.
func (p Planner) observe(ctx context.Context, w clusterstate.World, who Operator, wanted *hkctlv1.Revision) (input plan.Input, err error) {
	input = p.input(w, who, wanted)
	if input.Folders, err = p.askFolders(ctx, w, wanted); err != nil {
		return input, err
	}
	if input.Types, err = p.serverTypes(ctx, w, wanted); err != nil {
		return input, err
	}
	if input.VolumeFiles, err = p.askVolumes(ctx, w, wanted); err != nil {
		return input, err
	}
	input.Holdings, err = provision.SlotHoldings(ctx, p.Hetzner(), w.Record)
	if err == nil {
		err = p.observeKubernetes(ctx, w, &input)
	}
	return input, err
}

func (p Planner) input(w clusterstate.World, who Operator, wanted *hkctlv1.Revision) plan.Input {
	wanted.TokenEpoch = w.Current().GetTokenEpoch()
	unhealthy := map[string]bool{}
	for _, n := range w.SortedNodes() {
		unhealthy[n.GetName()] = w.Health(n) == node.Down || !w.Agents[n.GetName()].Connected
	}
	// What a stopped rollout had begun to remove is open to choice again.
	base := record.Clone(w.Record)
	taskqueue.CancelRemovals(base, nil)
	input := plan.Input{Record: base, Wanted: wanted, Servers: p.Servers(), Unhealthy: unhealthy, Chosen: p.chosen, Operator: who.Address, Viewer: who.Viewer, Restarts: nodespec.Restarts}
	if w.Current().GetPlannedBy() != p.Version {
		input.Inherited = &plan.Inherited{Addons: w.Reports[observed.AddonsSource].Addons}
	}
	return input
}

// Apply commits a revision, if it does no more harm than the operator saw and allowed.
func (p Planner) Apply(ctx context.Context, who Operator, request *hkctlv1.ApplyRequest) (*hkctlv1.ApplyResponse, error) {
	w := p.World()
	if reply := earlierReply(w.Record, request); reply != nil {
		return reply, nil
	}
	if err := checkBase(w.Record, request); err != nil {
		return nil, err
	}
	if waitingFor := programs.Updating(w, p.Version); waitingFor != "" {
		return nil, finding.Refusal(finding.UpdateUnfinished.Newf("the update to hkctl %s still waits for %s", p.Version, waitingFor))
	}
	input, err := p.observe(ctx, w, who, request.GetRevision())
	if err != nil {
		return nil, err
	}
	made, err := plan.Make(input)
	if err != nil {
		return nil, err
	}
	if refusals := slices.Concat(made.GetFindings(), checkDeletions(made, request)); refusals.HasError() {
		// The plan has shown its warnings.
		return nil, finding.Refusal(slices.DeleteFunc(refusals, func(f *hkctlv1.Finding) bool { return f.GetSeverity() != hkctlv1.Severity_SEVERITY_ERROR })...)
	}
	wanted, err := spec.Unmarshal(request.GetRevision().GetSpec())
	if err != nil {
		return nil, err
	}
	var reply *hkctlv1.ApplyResponse
	err = p.Store.Update(ctx, func(r *hkctlv1.Record) error {
		// The first try may still have been on its way.
		if reply = earlierReply(r, request); reply != nil {
			return nil
		}
		if err := checkBase(r, request); err != nil {
			return err
		}
		if !proto.Equal(r.GetPrograms(), w.GetPrograms()) && r.GetPrograms().GetVersion() != p.Version {
			return conflict("another apply has begun the update to hkctl %s", r.GetPrograms().GetVersion())
		}
		if err := p.checkResize(r, request, made); err != nil {
			return err
		}
		planResizes(r, made)
		commit(r, who, request, plan.Deletable(made))
		plan.Seat(r, wanted, made)
		invitation.Withdraw(r, invitation.Orphaned(wanted))
		record.Current(r).ApprovedLosses = loss.In(made.GetChanges())
		// Every controller is now known to read this version's format.
		r.Format, record.Current(r).PlannedBy = record.Format, p.Version
		if record.Current(r).GetNumber() > request.GetBaseRevision() {
			record.Summarise(r, plan.Summary(made))
		}
		reply = &hkctlv1.ApplyResponse{Revision: record.Current(r).GetNumber(), Attempt: r.GetAttempt()}
		r.Applied = append(r.Applied[max(len(r.Applied)-rememberedApplies+1, 0):], &hkctlv1.Applied{Id: request.GetId(), Revision: reply.GetRevision(), Attempt: reply.GetAttempt()})
		return rollout.MoveLive(r, w.View)
	})
	if err != nil {
		return nil, err
	}
	p.Events.Auditf(who.Name, "applied", "", "%s applied revision %d, with %d changes", who.Name, reply.GetRevision(), len(made.GetChanges()))
	return reply, nil
}

// rememberedApplies is far more than can be committed while one caller looks for its reply.
const rememberedApplies = 8

// earlierReply returns nil unless this very request has been committed.
func earlierReply(r *hkctlv1.Record, request *hkctlv1.ApplyRequest) *hkctlv1.ApplyResponse {
	for _, applied := range r.GetApplied() {
		if applied.GetId() != "" && applied.GetId() == request.GetId() {
			return &hkctlv1.ApplyResponse{Revision: applied.GetRevision(), Attempt: applied.GetAttempt()}
		}
	}
	return nil
}

func checkBase(r *hkctlv1.Record, request *hkctlv1.ApplyRequest) error {
	return record.CheckBase(r, request.GetBaseRevision())
}

func conflict(format string, args ...any) error {
	return finding.Conflict(finding.ApplyConflict.Newf(format, args...))
}

func checkDeletions(made *hkctlv1.Plan, request *hkctlv1.ApplyRequest) finding.List {
	var refusals finding.List
	for _, change := range made.GetChanges() {
		shown := slices.ContainsFunc(request.GetApproved().GetChanges(), func(seen *hkctlv1.Change) bool {
			return seen.GetDestructive() && seen.GetKind() == change.GetKind() && seen.GetName() == change.GetName() && proto.Equal(seen.GetLoss(), change.GetLoss())
		})
		switch {
		case !change.GetDestructive():
		case !request.GetAllowDelete():
			refusals = append(refusals, finding.DeleteNotAllowed.Newf("the plan deletes the %s %s", change.GetKind(), change.GetName()))
		case !shown:
			refusals = append(refusals, finding.ApplyConflict.Newf("the apply would now delete the %s %s, which its plan did not show", change.GetKind(), change.GetName()))
		}
	}
	return refusals
}

// makesRevision is false for an apply of what the cluster has already been given.
func makesRevision(r *hkctlv1.Record, request *hkctlv1.ApplyRequest) bool {
	wanted, current := request.GetRevision(), record.Current(r)
	sameImages := slices.EqualFunc(wanted.GetImages(), current.GetImages(), func(a, b *hkctlv1.Image) bool { return proto.Equal(a, b) })
	return !bytes.Equal(wanted.GetSpec(), current.GetSpec()) || !proto.Equal(wanted.GetK3S(), current.GetK3S()) || !sameImages
}

func commit(r *hkctlv1.Record, who Operator, request *hkctlv1.ApplyRequest, deletable []string) {
	wanted, current := request.GetRevision(), record.Current(r)
	if makesRevision(r, request) {
		current = &hkctlv1.Revision{
			Number: current.GetNumber() + 1, Spec: wanted.GetSpec(), K3S: wanted.GetK3S(), Images: wanted.GetImages(),
			Author: who.Name, Time: timestamppb.Now(), TokenEpoch: current.GetTokenEpoch(),
		}
		r.Revisions = append(r.Revisions, current)
		r.LastChange = &hkctlv1.Applied{Revision: current.GetNumber(), Attempt: r.GetAttempt() + 1, Author: who.Name}
	}
	current.DeletableNodes, current.Unattended = deletable, false
	taskqueue.CancelRemovals(r, deletable)
	taskqueue.ClearHalt(r)
	taskqueue.ReleaseRevision(r)
	r.Attempt++
	r.Destroying, r.Restored = false, false
	if given, kept := request.GetEndpoints(), r.GetEndpoints(); given != nil {
		r.Endpoints = &hkctlv1.Endpoints{
			Hetzner:     kept.GetHetzner(),
			K3SReleases: cmp.Or(given.GetK3SReleases(), kept.GetK3SReleases()),
			K3SChannels: cmp.Or(given.GetK3SChannels(), kept.GetK3SChannels()),
			ChartMirror: cmp.Or(given.GetChartMirror(), kept.GetChartMirror()),
			Robot:       cmp.Or(given.GetRobot(), kept.GetRobot()),
		}
	}
}
