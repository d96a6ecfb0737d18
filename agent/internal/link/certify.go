package link

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	grpcstatus "google.golang.org/grpc/status"

	"github.com/hkctl/hkctl/agent/internal/pause"
	"github.com/hkctl/hkctl/agent/internal/state"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/identity"
)

const certifyTimeout = 20 * time.Second

// credential is a certificate, and when to renew it by the monotonic clock.
type credential struct {
	certificate *tls.Certificate
	serverID    int64
	renewAt     time.Time
}

// untilRenewal is the time left until half-life. A clock that puts now before
// the certificate's start is wrong, so the certificate's age is unknown.
func untilRenewal(leaf *x509.Certificate, now time.Time) time.Duration {
	age := now.Sub(leaf.NotBefore)
	if age < 0 {
		return 0
	}
	return max(leaf.NotAfter.Sub(leaf.NotBefore)/2-age, 0)
}

func credentialOf(certificate *tls.Certificate, now time.Time) *credential {
	if certificate == nil {
		return nil
	}
	id, err := identity.Of(certificate.Leaf)
	if err != nil {
		return nil
	}
	return &credential{certificate, id.ServerID(), time.Now().Add(untilRenewal(certificate.Leaf, now))}
}

// certify renews the certificate or, where that cannot be done, enrols.
func (l *Link) certify(ctx context.Context, to endpoint) error {
	key, err := l.Store.Key()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, certifyTimeout)
	defer cancel()
	conn, hangUp, err := l.connect(ctx, to, nil)
	if err != nil {
		return err
	}
	defer hangUp()
	request, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, key)
	if err != nil {
		return err
	}
	der, addresses, err := l.ask(ctx, pb.NewEnrolmentServiceClient(conn), request)
	if err != nil {
		return err
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		return fmt.Errorf("read the new certificate: %w", err)
	}
	fresh := credentialOf(&tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, leaf.NotBefore)
	if fresh == nil || !key.PublicKey.Equal(leaf.PublicKey) {
		return fmt.Errorf("the new certificate, for %s, is not this node's", leaf.Subject)
	}
	l.credential.Store(fresh)
	// The saved key can get another, so a full disk need not end the session.
	if err := l.Store.SaveCertificate(der); err != nil {
		l.Log.Warn("the certificate is not saved", "err", err)
	}
	_ = l.Store.EditEssentials(func(e *state.Essentials) {
		if l.facts != nil {
			e.Contact = state.Contact{} // An earlier try may have been at another cluster.
		}
		e.Contact.CA, e.Contact.ServerID = cmp.Or(e.Contact.CA, to.ca), fresh.serverID
		if len(e.Contact.Controllers) == 0 {
			e.Contact.Controllers = l.join.Controllers
			// A server of the first wave may know only the controller's public address.
			if slices.Equal(l.join.Controllers, []string{to.address}) && slices.Contains(addresses, to.address) {
				e.Contact.Controllers = addresses
			}
		}
	})
	l.Log.Info("certified", "server", fresh.serverID, "until", leaf.NotAfter)
	return nil
}

// ask returns a certificate and, after an enrolment, the addresses of the controller that gave it.
func (l *Link) ask(ctx context.Context, client pb.EnrolmentServiceClient, request []byte) (certificate []byte, addresses []string, err error) {
	serverID := l.Store.Essentials().Contact.ServerID
	if held := l.credential.Load(); held != nil {
		serverID = held.serverID
	}
	if serverID != 0 && l.facts == nil {
		renewed, err := client.Renew(ctx, &pb.RenewRequest{ServerId: serverID, CertificateRequest: request})
		// A controller restored from a backup may never have heard of this key.
		code := grpcstatus.Code(err)
		if unknown := code == codes.PermissionDenied || code == codes.NotFound || code == codes.Unauthenticated; !unknown || l.join.Token == "" {
			return renewed.GetCertificate(), nil, err
		}
	}
	enrolled, err := client.Enrol(ctx, &pb.EnrolRequest{Token: l.join.Token, CertificateRequest: request, Machine: l.facts})
	return enrolled.GetCertificate(), enrolled.GetControllers(), err
}

// renew keeps the certificate young while a session lasts.
func (l *Link) renew(ctx context.Context, to endpoint) {
	retries := pause.Jittered(time.Second, 5*time.Minute, 2)
	for {
		wait := max(time.Until(l.credential.Load().renewAt), retries.NextBackOff())
		if !pause.For(ctx, wait) {
			return
		}
		if err := l.certify(ctx, to); err == nil {
			retries.Reset()
		} else if ctx.Err() == nil {
			l.Log.Warn("the certificate is not renewed", "err", err)
		}
	}
}
