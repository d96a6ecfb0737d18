// Package pki makes the k3s stand-in's CAs, certificates and kubeconfigs.
package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"
)

// Pair is a certificate and its key, in PEM.
type Pair struct{ Cert, Key []byte }

// Subject is what a certificate is issued for. One with hosts can also serve.
type Subject struct {
	Name   string
	Groups []string
	Hosts  []string
}

// NewCA returns a self-signed CA of ten years, named as k3s names its own.
func NewCA(name string) (Pair, error) {
	now := time.Now()
	return create(&x509.Certificate{
		Subject:  pkix.Name{CommonName: fmt.Sprintf("%s@%d", name, now.Unix())},
		NotAfter: now.AddDate(10, 0, 0), IsCA: true, BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}, nil)
}

// Issue returns a certificate of 365 days, signed by the CA p.
func (p Pair) Issue(s Subject) (Pair, error) {
	ca, err := tls.X509KeyPair(p.Cert, p.Key)
	if err != nil {
		return Pair{}, fmt.Errorf("load CA for %s: %w", s.Name, err)
	}
	template := &x509.Certificate{
		Subject:  pkix.Name{CommonName: s.Name, Organization: s.Groups},
		NotAfter: time.Now().AddDate(0, 0, 365), KeyUsage: x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	if len(s.Hosts) > 0 {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	}
	for _, host := range s.Hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return create(template, &ca)
}

func create(template *x509.Certificate, ca *tls.Certificate) (Pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Pair{}, err
	}
	if ca == nil {
		ca = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore = time.Now().Add(-time.Hour)
	cert, err := x509.CreateCertificate(rand.Reader, template, ca.Leaf, key.Public(), ca.PrivateKey)
	if err != nil {
		return Pair{}, err
	}
	der, err := x509.MarshalECPrivateKey(key)
	return Pair{Cert: encode("CERTIFICATE", cert), Key: encode("EC PRIVATE KEY", der)}, err
}

// NewServiceKey returns a key that signs service account tokens.
func NewServiceKey() ([]byte, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, err
	}
	return encode("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key)), nil
}

func encode(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}

// Read loads base.crt and base.key.
func Read(base string) (Pair, error) {
	cert, certErr := os.ReadFile(base + ".crt")
	key, keyErr := os.ReadFile(base + ".key")
	return Pair{Cert: cert, Key: key}, errors.Join(certErr, keyErr)
}

// Write stores base.crt and base.key.
func (p Pair) Write(base string) error {
	return errors.Join(WriteFile(base+".crt", p.Cert), WriteFile(base+".key", p.Key))
}

// WriteFile replaces a file that only root may read, and makes its folder.
func WriteFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return renameio.WriteFile(path, data, 0o600, renameio.WithTempDir(filepath.Dir(path)))
}

// Pool returns the certificates in a PEM file as a pool.
func Pool(ca []byte) *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(ca)
	return pool
}

// TLS returns a configuration that trusts ca and presents p. If p is not a
// valid pair it presents nothing, which the other side judges.
func (p Pair) TLS(ca []byte) *tls.Config {
	config := &tls.Config{RootCAs: Pool(ca), MinVersion: tls.VersionTLS12}
	if cert, err := tls.X509KeyPair(p.Cert, p.Key); err == nil {
		config.Certificates = []tls.Certificate{cert}
	}
	return config
}

// Kubeconfig returns a kubeconfig in the shape of k3s.yaml, with p as its user.
func (p Pair) Kubeconfig(url string, ca []byte) []byte {
	b64 := base64.StdEncoding.EncodeToString
	return fmt.Appendf(nil, `apiVersion: v1
clusters:
- cluster:
    certificate-authority-data: %s
    server: %s
  name: default
contexts:
- context:
    cluster: default
    user: default
  name: default
current-context: default
kind: Config
users:
- name: default
  user:
    client-certificate-data: %s
    client-key-data: %s
`, b64(ca), url, b64(p.Cert), b64(p.Key))
}
