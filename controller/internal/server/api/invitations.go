package api

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/invitation"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

func refuseAs(kind finding.Kind, fix, format string, args ...any) error {
	f := kind.Newf(format, args...)
	f.Fix = fix
	return finding.Refusal(f)
}

func (s *clusterService) Invite(ctx context.Context, in *hkctlv1.InviteRequest) (*hkctlv1.InviteResponse, error) {
	w, actor, lifetime := s.World(), callerOf(ctx).name, invitation.DefaultLifetime
	if in.GetLifetime() != nil {
		lifetime = in.GetLifetime().AsDuration()
	}
	if lifetime <= 0 || lifetime > invitation.MaxLifetime {
		return nil, refuseAs(finding.InvitationRefused, "Give --expires a shorter time.", "an invitation lasts for at most %s", spec.Duration(invitation.MaxLifetime))
	}
	reply := &hkctlv1.InviteResponse{Token: pki.NewToken(), Controllers: w.ControllersForOperators(), Agents: s.agentBuilds(w)}
	made := &hkctlv1.Invitation{
		Node: in.GetNode(), Pool: in.GetPool(), TokenHash: pki.HashToken(reply.GetToken()), ExpiresAt: timestamppb.New(w.Now.Add(lifetime)), InvitedBy: actor,
	}
	// What is wrong with the request comes before what is wrong with the cluster.
	if err := invitation.Check(w.Record, w.Spec, made); err != nil {
		return nil, err
	}
	switch _, registered := w.Kubernetes.Nodes[in.GetNode()]; {
	case w.Recovering():
		return nil, refuseAs(finding.InvitationRefused, "Let it finish first.", "a restore or a recovery is under way")
	case len(reply.GetAgents()) == 0:
		return nil, refuseAs(finding.ProgramsMissing, "Run `hkctl apply`, which uploads it.", "the controller has no agent to give a machine")
	case registered:
		return nil, refuseAs(finding.InvitationRefused, "Choose another name, or delete that Node first.", "Kubernetes already has a Node named %s", in.GetNode())
	}
	var err error
	if reply.Notes, err = s.placeGuest(ctx, w, made); err != nil {
		return nil, err
	}
	err = s.Store.Update(ctx, func(r *hkctlv1.Record) error {
		reply.CaCertificate = r.GetSecrets().GetCaCertificate()
		return invitation.Add(r, s.Store.View().Spec, made, time.Now())
	})
	if err != nil {
		return nil, err
	}
	s.Shared.Events.Auditf(actor, "invited", made.GetNode(), "%s invited %s into the pool %s, for %s", actor, made.GetNode(), made.GetPool(), spec.Duration(lifetime))
	reply.Invitation = invitation.Shown(made)
	return reply, nil
}

func (s *clusterService) agentBuilds(w clusterstate.World) (builds []*hkctlv1.AgentBuild) {
	for _, program := range w.GetPrograms().GetPrograms() {
		if program.GetName() == layout.AgentProgram && s.Blobs.Has(program.GetSha256()) {
			builds = append(builds, &hkctlv1.AgentBuild{Arch: program.GetArch(), Sha256: program.GetSha256()})
		}
	}
	return builds
}

func (s *clusterService) WithdrawInvitation(ctx context.Context, in *hkctlv1.WithdrawInvitationRequest) (*hkctlv1.WithdrawInvitationResponse, error) {
	name, actor := in.GetNode(), callerOf(ctx).name
	err := s.Store.Update(ctx, func(r *hkctlv1.Record) error {
		switch {
		case invitation.Withdraw(r, func(open *hkctlv1.Invitation) bool { return open.GetNode() == name }):
			return nil
		case r.GetNodes()[name] != nil:
			return refuseAs(finding.InvitationRefused, "Run `hkctl node remove "+name+"`.", "%s is a node already", name)
		}
		return refuseAs(finding.InvitationRefused, "`hkctl status` lists the open invitations.", "there is no invitation for %q", name)
	})
	if err != nil {
		return nil, err
	}
	s.Shared.Events.Auditf(actor, "invitation-withdrawn", name, "%s withdrew the invitation for %s", actor, name)
	return &hkctlv1.WithdrawInvitationResponse{}, nil
}

// confirmExternal is the approval of a node that has no token to enrol with.
func (s *clusterService) confirmExternal(ctx context.Context, n *hkctlv1.NodeRecord) error {
	name, actor := n.GetName(), callerOf(ctx).name
	if !node.IsUnconfirmed(n) {
		return refuseAs(finding.TaskRefused, "To give it a new key, run `hkctl node remove "+name+"`, and invite it again.", "%s is an external machine, and its key needs no approval", name)
	}
	if err := s.Store.UpdateNode(ctx, name, func(n *hkctlv1.NodeRecord) { node.Approve(n, time.Now()) }); err != nil {
		return err
	}
	s.Observed.Refuse(name, "")
	s.Shared.Events.Auditf(actor, "approved", name, "%s confirmed that %s is still a node", actor, name)
	return nil
}

func (s *clusterService) ReleaseMachines(ctx context.Context, _ *hkctlv1.ReleaseMachinesRequest) (*hkctlv1.ReleaseMachinesResponse, error) {
	if !s.Store.View().GetDestroying() {
		return nil, status.Error(codes.FailedPrecondition, "the cluster is not being destroyed")
	}
	err := s.External.ReleaseAll(ctx)
	return &hkctlv1.ReleaseMachinesResponse{Remnants: s.Store.View().GetRemnants()}, err
}
