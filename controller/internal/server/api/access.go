package api

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hkctl/hkctl/controller/internal/workflow/access"
	"github.com/hkctl/hkctl/controller/internal/workflow/rotation"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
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
	warnings, err := access.Revoke(ctx, s.Shared, callerOf(ctx).name, in.GetName())
	return &hkctlv1.RevokeResponse{Findings: warnings}, err
}

func (s *accessService) Rotate(ctx context.Context, in *hkctlv1.RotateRequest) (*hkctlv1.RotateResponse, error) {
	switch actor := callerOf(ctx).name; in.GetKind() {
	case hkctlv1.SecretKind_SECRET_KIND_HETZNER_TOKEN:
		return rotation.HetznerToken(ctx, s.Shared, s.Paths, actor, in.GetHetznerToken())
	case hkctlv1.SecretKind_SECRET_KIND_K3S_TOKENS:
		return rotation.K3sTokens(ctx, s.Shared, actor)
	case hkctlv1.SecretKind_SECRET_KIND_POOL_TOKENS:
		return rotation.PoolTokens(ctx, s.Shared, actor)
	default:
		return nil, status.Error(codes.InvalidArgument, "the request names no secret that this controller knows")
	}
}
