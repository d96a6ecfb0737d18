package api

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"net/netip"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	grpcpeer "google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/identity"
)

// caller is who is on a connection, by its verified certificate alone.
type caller struct {
	id          identity.Identity
	certificate *x509.Certificate
	handshake   *handshake
	keyHash     []byte
	// issuer is the CA that the certificate is from, in PEM.
	issuer []byte
	source netip.Addr
	// name is the node's or the credential's.
	name string
	// forwardedBy is the standby that an operator's call came through, if any.
	forwardedBy string
}

type callerKey struct{}

func callerOf(ctx context.Context) caller {
	c, _ := ctx.Value(callerKey{}).(caller)
	return c
}

// connection returns the caller's address and its certificate, not yet verified.
func connection(ctx context.Context) caller {
	var c caller
	remote, ok := grpcpeer.FromContext(ctx)
	if !ok {
		return c
	}
	if address, err := netip.ParseAddrPort(remote.Addr.String()); err == nil {
		c.source = address.Addr().Unmap().WithZone("")
	}
	if info, ok := remote.AuthInfo.(*handshake); ok && len(info.State.PeerCertificates) > 0 {
		c.handshake, c.certificate = info, info.State.PeerCertificates[0]
		c.keyHash = identity.KeyHash(c.certificate.RawSubjectPublicKeyInfo)
	}
	return c
}

// verify also takes a certificate from an earlier CA, whose key others may hold. Such a one counts only for a recorded key.
func (c *caller) verify(secrets *hkctlv1.Secrets) (err error) {
	if c.certificate == nil {
		return status.Error(codes.Unauthenticated, "this call needs a client certificate")
	}
	cas := [][]byte{secrets.GetCaCertificate()}
	for _, earlier := range secrets.GetEarlierCas() {
		cas = append(cas, earlier.GetCertificate())
	}
	known := c.handshake.verifiedBy.Load()
	if known != nil && slices.ContainsFunc(cas, func(ca []byte) bool { return bytes.Equal(ca, *known) }) && time.Now().Before(c.certificate.NotAfter) {
		c.issuer = *known
		c.id, err = identity.Of(c.certificate)
		return err
	}
	for _, ca := range cas {
		if c.id, err = pki.Verify(ca, c.certificate, time.Now()); err == nil {
			c.issuer = ca
			c.handshake.verifiedBy.Store(&ca)
			return nil
		} else if errors.Is(err, pki.ErrExpired) {
			break
		}
	}
	if id, _ := identity.Of(c.certificate); id.Kind == identity.Operator {
		return credentialRefused("%v", err)
	}
	return status.Error(codes.Unauthenticated, err.Error())
}

func (c caller) hasPresentCA(view *record.View) bool {
	return bytes.Equal(c.issuer, view.GetSecrets().GetCaCertificate())
}

// nodeID is for a caller whose certificate is a node's.
func (c caller) nodeID() node.ID { return node.ID(c.id.Name) }

// standing says what the record makes of a verified caller now. A certificate
// counts only while its key is recorded, so a revocation needs no list.
func (c caller) standing(view *record.View, now time.Time) (party, string, error) {
	switch c.id.Kind {
	case identity.Controller:
		// No controller's key is recorded, so the CA alone vouches for it.
		if !c.hasPresentCA(view) {
			return 0, "", status.Error(codes.Unauthenticated, "the certificate is from a CA that has been replaced")
		}
		return peer, c.id.Name, nil
	case identity.Node:
		if n := view.NodeWithID(c.nodeID()); node.HasKey(n, c.keyHash) {
			return nodeAgent, n.GetName(), nil
		}
		return 0, "", status.Error(codes.Unauthenticated, "this server's key is not the recorded one")
	case identity.Operator:
		credential := c.credential(view)
		if credential == nil {
			return 0, "", credentialRefused("the credential %q has been revoked", c.id.Name)
		}
		if expiry := credential.GetExpiresAt(); expiry != nil && now.After(expiry.AsTime()) {
			return 0, "", credentialRefused("the credential %q has expired", c.id.Name)
		}
		if credential.GetAccess() == hkctlv1.Access_ACCESS_ADMIN {
			return admin, credential.GetName(), nil
		}
		return viewer, credential.GetName(), nil
	}
	return 0, "", status.Error(codes.Unauthenticated, "the certificate is of an unknown kind")
}

// credential returns the recorded one that has the caller's key, or nil.
func (c caller) credential(view *record.View) *hkctlv1.Credential {
	i := slices.IndexFunc(view.GetCredentials(), func(known *hkctlv1.Credential) bool { return bytes.Equal(known.GetKeyHash(), c.keyHash) })
	if i < 0 {
		return nil
	}
	return view.GetCredentials()[i]
}

func credentialRefused(format string, args ...any) error {
	return &finding.Error{Code: codes.Unauthenticated, Findings: finding.List{finding.CredentialRefused.Newf(format, args...)}}
}
