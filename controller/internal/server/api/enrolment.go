package api

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/server/enrol"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

type enrolmentService struct {
	hkctlv1.UnimplementedEnrolmentServiceServer
	registrar *enrol.Registrar
}

func (s *enrolmentService) Enrol(ctx context.Context, in *hkctlv1.EnrolRequest) (*hkctlv1.EnrolResponse, error) {
	request, err := pki.ParseRequest(in.GetCertificateRequest())
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	certificate, err := s.registrar.Enrol(ctx, callerOf(ctx).source, in.GetToken(), request)
	return &hkctlv1.EnrolResponse{Certificate: certificate}, err
}

func (s *enrolmentService) Renew(ctx context.Context, in *hkctlv1.RenewRequest) (*hkctlv1.RenewResponse, error) {
	request, err := pki.ParseRequest(in.GetCertificateRequest())
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	certificate, err := s.registrar.Renew(callerOf(ctx).source, node.IDOfServer(in.GetServerId()), request)
	return &hkctlv1.RenewResponse{Certificate: certificate}, err
}
