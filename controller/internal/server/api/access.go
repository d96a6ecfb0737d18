package api

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/workflow/access"
	"github.com/hkctl/hkctl/controller/internal/workflow/rotation"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/identity"
)

type accessService struct {
	hkctlv1.UnimplementedAccessServiceServer
	Server
}

func (s *accessService) Grant(ctx context.Context, in *hkctlv1.GrantRequest) (*hkctlv1.GrantResponse, error) {
	return access.Grant(ctx, s.Shared, callerOf(ctx).name, in)
}

func (s *accessService) ListCredentials(ctx context.Context, _ *hkctlv1.ListCredentialsRequest) (*hkctlv1.ListCredentialsResponse, error) {
	return &hkctlv1.ListCredentialsResponse{Credentials: s.Store.View().GetCredentials(), Caller: callerOf(ctx).name}, nil
}

func (s *accessService) Revoke(ctx context.Context, in *hkctlv1.RevokeRequest) (*hkctlv1.RevokeResponse, error) {
	return access.Revoke(ctx, s.Shared, callerOf(ctx).name, in.GetName())
}

func (s *accessService) Rotate(ctx context.Context, in *hkctlv1.RotateRequest) (*hkctlv1.RotateResponse, error) {
	actor := callerOf(ctx).name
	switch selection, queued := rotation.Selections[in.GetKind()]; {
	case queued:
		return rotation.Begin(ctx, s.Shared, actor, selection)
	case in.GetKind() == hkctlv1.SecretKind_SECRET_KIND_HETZNER_TOKEN:
		return rotation.HetznerToken(ctx, s.Shared, s.Paths, actor, in.GetHetznerToken())
	case in.GetKind() == hkctlv1.SecretKind_SECRET_KIND_POOL_TOKENS:
		return rotation.PoolTokens(ctx, s.Shared, actor)
	default:
		return nil, status.Error(codes.InvalidArgument, "the request names no secret that this controller knows")
	}
}

// recertify gives an operator whose certificate is from an earlier CA the present one, and a certificate from it.
func recertify(info *hkctlv1.InfoResponse, c caller, view *record.View) error {
	if c.id.Kind != identity.Operator || c.hasPresentCA(view) {
		return nil
	}
	ca, err := pki.ClusterCA(view.Record)
	if err != nil {
		return err
	}
	info.CaCertificate = ca.Pair.Certificate
	info.OperatorCertificate, err = ca.Issue(identity.Identity{Cluster: view.GetClusterId(), Kind: identity.Operator, Name: c.name}, c.certificate.PublicKey, time.Time{})
	return err
}
