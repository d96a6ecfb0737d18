package agenttest

import (
	"bytes"
	"context"
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net/url"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/identity"
)

type authority struct {
	certificate *x509.Certificate
	key         ed25519.PrivateKey
}

// must is for what fails only if this package is wrong.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newKey() ed25519.PrivateKey {
	seed := make([]byte, ed25519.SeedSize)
	must(rand.Read(seed))
	return ed25519.NewKeyFromSeed(seed)
}

func newAuthority() authority {
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "test"}, NotBefore: time.Now(), NotAfter: time.Now().AddDate(10, 0, 0),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	key := newKey()
	return authority{must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)))), key}
}

func (a authority) pem() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.certificate.Raw}))
}

func (a authority) sign(template *x509.Certificate, key crypto.PublicKey) []byte {
	template.NotBefore = time.Now()
	return must(x509.CreateCertificate(rand.Reader, template, a.certificate, key, a.key))
}

func (a authority) server() tls.Certificate {
	key := newKey()
	der := a.sign(&x509.Certificate{DNSNames: []string{identity.ControllerName}, NotAfter: a.certificate.NotAfter}, key.Public())
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
}

func (c *Controller) authenticate(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	caller, _ := peer.FromContext(stream.Context())
	chain := caller.AuthInfo.(credentials.TLSInfo).State.PeerCertificates
	if len(chain) == 0 || chain[0].CheckSignatureFrom(c.ca.certificate) != nil || time.Now().After(chain[0].NotAfter) {
		return status.Error(codes.Unauthenticated, "no valid certificate")
	}
	return handler(server, stream)
}

type enrolment struct {
	pb.UnimplementedEnrolmentServiceServer
	*Controller
}

func (e enrolment) Enrol(_ context.Context, request *pb.EnrolRequest) (*pb.EnrolResponse, error) {
	certificate, err := e.certify(request.GetCertificateRequest(), request.GetToken() == token, &e.seen.Enrolments)
	return &pb.EnrolResponse{Certificate: certificate}, err
}

func (e enrolment) CheckInvitation(_ context.Context, request *pb.CheckInvitationRequest) (*pb.CheckInvitationResponse, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if request.GetToken() != token || e.key != nil {
		return nil, status.Error(codes.PermissionDenied, "the invitation is unknown or used")
	}
	e.seen.Machine = request.GetMachine()
	return &pb.CheckInvitationResponse{Cluster: "test", Node: "metal-1", Pool: "metal"}, nil
}

func (e enrolment) Renew(_ context.Context, request *pb.RenewRequest) (*pb.RenewResponse, error) {
	certificate, err := e.certify(request.GetCertificateRequest(), request.GetServerId() == serverID, &e.seen.Renewals)
	return &pb.RenewResponse{Certificate: certificate}, err
}

// certify accepts only the first key that it is shown.
func (e enrolment) certify(der []byte, allowed bool, count *int) ([]byte, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	request, err := x509.ParseCertificateRequest(der)
	if err != nil || !allowed || request.CheckSignature() != nil || e.key != nil && !bytes.Equal(e.key, request.RawSubjectPublicKeyInfo) {
		return nil, status.Error(codes.PermissionDenied, "refused")
	}
	e.key = request.RawSubjectPublicKeyInfo
	*count++
	return e.ca.sign(&x509.Certificate{
		URIs: []*url.URL{identity.OfNode("test", serverID).URI()}, NotAfter: time.Now().Add(e.lifetime),
	}, request.PublicKey), nil
}
