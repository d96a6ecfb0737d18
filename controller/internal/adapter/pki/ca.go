// Package pki makes and checks a cluster's certificates and tokens.
package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"time"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/identity"
)

const (
	// A CA lasts until it is rotated.
	caLifetime = 50 * 365 * 24 * time.Hour
	// clockSlack lets programs that check dates accept a new certificate from a clock that runs ahead.
	clockSlack = 24 * time.Hour
)

// CA signs a cluster's certificates.
type CA struct {
	Pair        Pair
	certificate *x509.Certificate
	key         crypto.PrivateKey
}

// NewCA makes the CA of a new cluster.
func NewCA(clusterID string) (*CA, error) {
	pair, err := selfSigned(&x509.Certificate{
		Subject:               pkix.Name{CommonName: "hkctl " + clusterID},
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
		MaxPathLenZero:        true,
	})
	if err != nil {
		return nil, err
	}
	return ParseCA(pair)
}

// ParseCA reads a stored CA.
func ParseCA(pair Pair) (*CA, error) {
	parsed, err := pair.TLS()
	if err != nil {
		return nil, fmt.Errorf("read the cluster's CA: %w", err)
	}
	return &CA{Pair: pair, certificate: parsed.Leaf, key: parsed.PrivateKey}, nil
}

// Issue certifies a key and returns the certificate in DER. A zero expiry means the CA's own.
func (ca *CA) Issue(id identity.Identity, key crypto.PublicKey, expires time.Time) ([]byte, error) {
	if expires.IsZero() || expires.After(ca.certificate.NotAfter) {
		expires = ca.certificate.NotAfter
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: string(id.Kind) + " " + id.Name},
		NotBefore:   time.Now().Add(-clockSlack),
		NotAfter:    expires,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	template.URIs = append(template.URIs, id.URI())
	switch id.Kind {
	case identity.Node:
		template.NotBefore = time.Now() // An agent works out the half-life from it.
	case identity.Controller:
		template.DNSNames = []string{identity.ControllerName}
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	}
	return sign(template, ca.certificate, key, ca.key)
}

// IssuePair makes a key and certifies it.
func (ca *CA) IssuePair(id identity.Identity, expires time.Time) (Pair, error) {
	return newPair(func(key *ecdsa.PrivateKey) ([]byte, error) { return ca.Issue(id, key.Public(), expires) })
}

// ErrExpired is returned for a certificate that is right in all but its date.
var ErrExpired = errors.New("the certificate has expired")

// Verify checks a client's certificate against the CA given in PEM, and returns its holder.
func Verify(caPEM []byte, leaf *x509.Certificate, now time.Time) (identity.Identity, error) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(caPEM)
	// The start date is not held against it: a peer's clock may be ahead of ours.
	_, err := leaf.Verify(x509.VerifyOptions{Roots: roots, CurrentTime: leaf.NotAfter, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
	if err != nil {
		return identity.Identity{}, errors.New("the certificate is not from this cluster")
	}
	if now.After(leaf.NotAfter) {
		return identity.Identity{}, ErrExpired
	}
	return identity.Of(leaf)
}

// Request is a certificate request whose signature has been checked.
type Request struct {
	Key     crypto.PublicKey
	KeyHash []byte
}

// ParseRequest reads a PKCS #10 request, which proves that its sender holds the key.
func ParseRequest(der []byte) (Request, error) {
	request, err := x509.ParseCertificateRequest(der)
	if err == nil {
		err = request.CheckSignature()
	}
	if err != nil {
		return Request{}, fmt.Errorf("read the certificate request: %w", err)
	}
	return Request{Key: request.PublicKey, KeyHash: identity.KeyHash(request.RawSubjectPublicKeyInfo)}, nil
}

// NewClaimPair makes the throwaway key of a cluster's first server.
func NewClaimPair() (Pair, error) {
	return selfSigned(&x509.Certificate{
		Subject:     pkix.Name{CommonName: identity.ClaimName},
		DNSNames:    []string{identity.ClaimName},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	})
}

// ClaimTLS returns the settings for dialling a first server, pinned to its throwaway certificate.
func ClaimTLS(throwaway, operator Pair) (*tls.Config, error) {
	pinned, err := throwaway.Leaf()
	if err != nil {
		return nil, err
	}
	client, err := operator.TLS()
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		MinVersion:           tls.VersionTLS13,
		ServerName:           identity.ClaimName,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &client, nil },
		InsecureSkipVerify:   true, // The pin takes the place of a chain.
		VerifyConnection: func(state tls.ConnectionState) error {
			if !state.PeerCertificates[0].Equal(pinned) {
				return errors.New("the server does not hold the key from its user data")
			}
			return nil
		},
	}, nil
}

// ClusterCA returns the CA that a cluster's record holds.
func ClusterCA(r *hkctlv1.Record) (*CA, error) {
	return ParseCA(Pair{Certificate: r.GetSecrets().GetCaCertificate(), Key: r.GetSecrets().GetCaKey()})
}
