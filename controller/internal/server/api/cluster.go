package api

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/server/change"
	"github.com/hkctl/hkctl/controller/internal/server/enrol"
	"github.com/hkctl/hkctl/controller/internal/server/programs"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// listingTimeout keeps the status prompt while Hetzner is slow or down.
const listingTimeout = 3 * time.Second

type clusterService struct {
	hkctlv1.UnimplementedClusterServiceServer
	Server
	calls *agentCalls
}

func (s *clusterService) Info(ctx context.Context, _ *hkctlv1.InfoRequest) (*hkctlv1.InfoResponse, error) {
	w := s.World()
	info := &hkctlv1.InfoResponse{
		ClusterId: w.GetClusterId(), Version: s.Version, Node: s.Self(), Active: w.Standing.Active,
		Revision: w.Current().GetNumber(), Sequence: w.GetSequence(), ControllerAddresses: w.ControllersForOperators(),
		Standby: len(w.Standing.Redirect) > 0, ProgramsVersion: w.GetPrograms().GetVersion(), Updating: programs.Updating(w, s.Version),
		TakesForwardedCalls: true, ForwardedBy: callerOf(ctx).forwardedBy,
	}
	for _, agent := range w.Agents {
		if agent.Connected {
			info.ConnectedNodes++
		}
	}
	switch kind, _, _ := callerOf(ctx).standing(w.View, w.Now); kind {
	case admin:
		info.Access, info.BackupRecipient = hkctlv1.Access_ACCESS_ADMIN, pki.BackupRecipient(w.GetSecrets().GetBackupKey())
	case viewer:
		info.Access = hkctlv1.Access_ACCESS_VIEWER
	default:
	}
	return info, recertify(info, callerOf(ctx), w.View)
}

func operatorOf(ctx context.Context) change.Operator {
	c := callerOf(ctx)
	return change.Operator{Name: c.name, Address: c.source}
}

func (s *clusterService) Plan(ctx context.Context, in *hkctlv1.PlanRequest) (*hkctlv1.PlanResponse, error) {
	if in.GetRevision() == nil {
		return nil, errNoRevision
	}
	who := operatorOf(ctx)
	kind, _, _ := callerOf(ctx).standing(s.Store.View(), time.Now())
	who.Viewer = kind != admin
	plan, base, err := s.Planner.Plan(ctx, who, in.GetRevision())
	if err == nil {
		plan.Findings = append(plan.Findings, s.pathWarnings()...)
	}
	return &hkctlv1.PlanResponse{Plan: plan, BaseRevision: base, ForViewer: who.Viewer}, withClusterToken(err)
}

// withClusterToken explains an error from Hetzner, which came of the cluster's token and not the caller's.
func withClusterToken(err error) error {
	var findings finding.List
	for _, f := range finding.In(err) {
		findings = append(findings, finding.OfClusterToken(f))
	}
	if len(findings) == 0 {
		return err
	}
	return &finding.Error{Code: status.Code(err), Findings: findings}
}

func (s *clusterService) Apply(ctx context.Context, in *hkctlv1.ApplyRequest) (*hkctlv1.ApplyResponse, error) {
	if in.GetRevision() == nil {
		return nil, errNoRevision
	}
	return s.Planner.Apply(ctx, operatorOf(ctx), in)
}

var errNoRevision = status.Error(codes.InvalidArgument, "the request has no revision")

func (s *clusterService) Status(in *hkctlv1.StatusRequest, stream grpc.ServerStreamingServer[hkctlv1.StatusResponse]) error {
	ctx := stream.Context()
	if !in.GetWatch() {
		limited, cancel := context.WithTimeout(ctx, listingTimeout)
		if s.Cloud.ObserveUnlessRecent(limited) == nil { // A failed listing is among the findings.
			s.Cloud.ObserveBalancers(limited)
		}
		cancel()
	}
	if _, err := s.Overview.Fresh(ctx); err != nil {
		return err
	}
	for {
		changed := s.Overview.Changed()
		if err := stream.Send(forCaller(ctx, s, &hkctlv1.StatusResponse{Status: s.Overview.Latest()})); err != nil || !in.GetWatch() {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (s *clusterService) Events(in *hkctlv1.EventsRequest, stream grpc.ServerStreamingServer[hkctlv1.EventsResponse]) error {
	for after := in.GetAfter(); ; {
		changed := s.Shared.Events.Changed()
		events, err := s.Shared.Events.After(after)
		if err != nil {
			return err
		}
		for batch := range slices.Chunk(events, batchSize/4) {
			if err := stream.Send(forCaller(stream.Context(), s, &hkctlv1.EventsResponse{Events: batch})); err != nil {
				return err
			}
			after = batch[len(batch)-1].GetSequence()
		}
		if !in.GetFollow() {
			return nil
		}
		select {
		case <-changed:
		case <-stream.Context().Done():
			return context.Cause(stream.Context())
		}
	}
}

func (s *clusterService) Describe(ctx context.Context, in *hkctlv1.DescribeRequest) (*hkctlv1.DescribeResponse, error) {
	// Without the text it is the start of a plan, which an older hkctl would give up on for the wrong reason.
	if err := refuseOlder(ctx, s.Version); err != nil && !in.GetWithText() {
		return nil, err
	}
	view := s.Store.View()
	revision := proto.CloneOf(record.Current(record.Packed(view.Record)))
	revision.Content = nil // A weak secret could be guessed against the spec's hash.
	shown := view.Spec.Redacted
	if kind, _, _ := callerOf(ctx).standing(view, time.Now()); kind != admin {
		shown = view.Spec.Withheld
	} else if in.GetWithText() {
		shown = view.Spec.WithoutSecrets
	}
	var err error
	revision.Spec, err = spec.Marshal(shown())
	return &hkctlv1.DescribeResponse{Revision: revision, Infrastructure: view.GetInfrastructure(), Endpoints: view.GetEndpoints()}, err
}

func (s *clusterService) ApproveNode(ctx context.Context, in *hkctlv1.ApproveNodeRequest) (*hkctlv1.ApproveNodeResponse, error) {
	name, actor := in.GetNode(), callerOf(ctx).name
	n, err := s.node(name)
	if err != nil {
		return nil, err
	}
	if node.IsExternal(n) {
		return &hkctlv1.ApproveNodeResponse{}, s.confirmExternal(ctx, n)
	}
	if s.Observed.Agent(name).Connected {
		return nil, finding.NodeConnected.Errorf("the agent on %s is connected, so it needs no approval", name)
	}
	until := time.Now().Add(enrol.Window)
	if err := s.Store.UpdateNode(ctx, name, func(n *hkctlv1.NodeRecord) { node.Approve(n, until) }); err != nil {
		return nil, err
	}
	s.Observed.Refuse(name, "")
	s.Shared.Events.Auditf(actor, "approved", name, "%s let %s enrol once more, within %s", actor, name, spec.Duration(enrol.Window))
	return &hkctlv1.ApproveNodeResponse{}, nil
}

func (s *clusterService) Freeze(ctx context.Context, _ *hkctlv1.FreezeRequest) (*hkctlv1.FreezeResponse, error) {
	if err := s.Store.Update(ctx, func(r *hkctlv1.Record) error { r.Destroying = true; return nil }); err != nil {
		return nil, err
	}
	actor := callerOf(ctx).name
	s.Shared.Events.Auditf(actor, "frozen", "", "%s began to destroy the cluster", actor)
	return &hkctlv1.FreezeResponse{}, s.AwaitWorkflowsStopped(ctx)
}
