package api

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/controller/internal/model/invitation"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/record"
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
	if in.GetMachine() != nil {
		certificate, err := s.registrar.Admit(ctx, in.GetToken(), invitation.Guest{Source: callerOf(ctx).source, Facts: in.GetMachine()}, request)
		return &hkctlv1.EnrolResponse{Certificate: certificate}, err
	}
	certificate, err := s.registrar.Enrol(ctx, callerOf(ctx).source, in.GetToken(), request)
	reply := &hkctlv1.EnrolResponse{Certificate: certificate}
	if in.GetMachine() == nil { // An external machine may have no way into the private network.
		reply.Controllers = record.ControllerAddresses(s.registrar.Store.View().Node(s.registrar.Self()))
	}
	return reply, err
}

func (s *enrolmentService) Renew(ctx context.Context, in *hkctlv1.RenewRequest) (*hkctlv1.RenewResponse, error) {
	request, err := pki.ParseRequest(in.GetCertificateRequest())
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	certificate, err := s.registrar.Renew(callerOf(ctx).source, node.IDOfServer(in.GetServerId()), request)
	return &hkctlv1.RenewResponse{Certificate: certificate}, err
}

func (s *enrolmentService) CheckInvitation(ctx context.Context, in *hkctlv1.CheckInvitationRequest) (*hkctlv1.CheckInvitationResponse, error) {
	open, err := s.registrar.CheckInvitation(in.GetToken(), invitation.Guest{Source: callerOf(ctx).source, Facts: in.GetMachine()})
	return &hkctlv1.CheckInvitationResponse{Cluster: s.registrar.Store.View().GetName(), Node: open.GetNode(), Pool: open.GetPool()}, err
}
