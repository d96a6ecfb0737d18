package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"time"
)

// Pair is a certificate and its key, both in PEM.
type Pair struct {
	Certificate []byte
	Key         []byte
}

// TLS returns the pair as crypto/tls takes it.
func (p Pair) TLS() (tls.Certificate, error) { return tls.X509KeyPair(p.Certificate, p.Key) }

// Leaf parses the certificate alone.
func (p Pair) Leaf() (*x509.Certificate, error) {
	block, _ := pem.Decode(p.Certificate)
	if block == nil {
		return nil, errors.New("the certificate is not PEM")
	}
	return x509.ParseCertificate(block.Bytes)
}

// CertificatePEM encodes a certificate given in DER.
func CertificatePEM(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

// NewRequest makes a key, and a request to certify it. The key is in PEM and the request in DER.
func NewRequest() (key, request []byte, err error) {
	pair, err := newPair(func(private *ecdsa.PrivateKey) ([]byte, error) {
		request, err = x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, private)
		return nil, err
	})
	return pair.Key, request, err
}

func newPair(certify func(*ecdsa.PrivateKey) ([]byte, error)) (Pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Pair{}, fmt.Errorf("make a key: %w", err)
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return Pair{}, fmt.Errorf("encode a key: %w", err)
	}
	der, err := certify(key)
	if err != nil {
		return Pair{}, err
	}
	return Pair{Certificate: CertificatePEM(der), Key: pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})}, nil
}

func selfSigned(template *x509.Certificate) (Pair, error) {
	template.NotBefore = time.Now().Add(-clockSlack)
	template.NotAfter = time.Now().Add(caLifetime)
	return newPair(func(key *ecdsa.PrivateKey) ([]byte, error) { return sign(template, template, key.Public(), key) })
}

func sign(template, parent *x509.Certificate, key crypto.PublicKey, signer crypto.PrivateKey) ([]byte, error) {
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key, signer)
	if err != nil {
		return nil, fmt.Errorf("sign a certificate for %q: %w", template.Subject.CommonName, err)
	}
	return der, nil
}
