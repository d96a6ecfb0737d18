package api

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/server/enrol"
	"github.com/hkctl/hkctl/controller/internal/workflow/recovery"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

type bootstrapService struct {
	hkctlv1.UnimplementedBootstrapServiceServer
	Server
}

func (s *bootstrapService) Claim(ctx context.Context, in *hkctlv1.ClaimRequest) (*hkctlv1.ClaimResponse, error) {
	owner := callerOf(ctx)
	if view := s.Store.View(); view != nil {
		if kind, _, err := owner.standing(view, time.Now()); err != nil || kind != admin {
			return nil, status.Error(codes.PermissionDenied, "this cluster has been claimed by another")
		}
		return &hkctlv1.ClaimResponse{}, nil
	}
	if in.GetClusterId() != owner.id.Cluster || !bytes.Equal(in.GetSecrets().GetCaCertificate(), []byte(s.Server.Claim.CA)) {
		return nil, status.Error(codes.PermissionDenied, "this server was made for another cluster")
	}
	first, err := firstRecord(in, owner)
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	first.Programs = s.programs().TakeLocal(in.GetNodes()[0].GetServer().GetArch())
	if in.GetRestored() == nil || first.GetRecovery().GetCopy() {
		record.Current(first).PlannedBy = s.Version
	}
	s.SetSelf(first.GetWriter())
	if err := s.Store.Adopt(ctx, first); err != nil {
		return nil, err
	}
	if in.GetRestored() == nil {
		s.Events.Auditf(owner.id.Name, "claimed", "", "the cluster %s was created", first.GetName())
	} else {
		s.Events.Auditf(owner.id.Name, "rebuilt", first.GetWriter(), "%s has taken a backup's record, in place of the lost control planes", first.GetWriter())
	}
	// The caller goes straight on to calls that need an active controller.
	return &hkctlv1.ClaimResponse{}, s.Until(ctx, func(w clusterstate.World) (bool, error) { return w.Standing.Active, nil })
}

func firstRecord(in *hkctlv1.ClaimRequest, owner caller) (*hkctlv1.Record, error) {
	if in.GetRestored() != nil {
		return recovery.Rebuilt(in, &hkctlv1.Credential{Name: owner.id.Name, Access: hkctlv1.Access_ACCESS_ADMIN, KeyHash: owner.keyHash, ExpiresAt: timestamppb.New(owner.certificate.NotAfter)})
	}
	cluster, err := spec.Unmarshal(in.GetRevision().GetSpec())
	if err != nil {
		return nil, err
	}
	if len(in.GetNodes()) == 0 || !node.IsControlPlane(in.GetNodes()[0]) || in.GetNodes()[0].GetServer() == nil {
		return nil, errors.New("the claim does not name its control plane's server")
	}
	self, revision := in.GetNodes()[0].GetName(), in.GetRevision()
	revision.Number, revision.Author, revision.Time = 1, owner.id.Name, timestamppb.Now()
	first := &hkctlv1.Record{
		// Sequence 1 keeps a claim that raced this one from replacing it.
		Format: record.Format, Sequence: 1, Attempt: 1,
		ClusterId: in.GetClusterId(), Name: cluster.Name, Writer: self, Active: self,
		Secrets: in.GetSecrets(), Endpoints: in.GetEndpoints(), Infrastructure: in.GetInfrastructure(),
		Revisions:   []*hkctlv1.Revision{revision},
		Founding:    &hkctlv1.Founding{Founder: self},
		Credentials: []*hkctlv1.Credential{{Name: owner.id.Name, Access: hkctlv1.Access_ACCESS_ADMIN, KeyHash: owner.keyHash, GrantedAt: timestamppb.Now()}},
	}
	for _, n := range in.GetNodes() {
		if !node.Adopt(first, n, revision.GetNumber()) {
			return nil, fmt.Errorf("the claim's %s is not a new node with a server", n.GetName())
		}
		node.Expect(first.GetNodes()[n.GetName()], time.Now(), enrol.Window)
	}
	node.CarryEarly(first, in.GetEarlyNodes())
	if _, err = pki.ClusterCA(first); err != nil {
		return nil, err
	}
	first.Secrets.RecordKey = pki.NewSealKey()
	return first, nil
}
