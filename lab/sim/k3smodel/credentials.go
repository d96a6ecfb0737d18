package k3smodel

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"time"

	"github.com/hkctl/hkctl/lab/k3s/token"
	"github.com/hkctl/hkctl/proto/layout"
)

const tlsDir = layout.K3sDataDir + "/server/tls"

// credentials are the CA that k3s makes, and the administrator's certificate. All is PEM.
type credentials struct {
	CA, CAKey, Admin, AdminKey []byte
}

func newCredentials() (credentials, error) {
	now := time.Now()
	ca := &x509.Certificate{
		Subject: pkix.Name{CommonName: fmt.Sprintf("k3s-server-ca@%d", now.Unix())}, NotBefore: now, NotAfter: now.AddDate(10, 0, 0),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	admin := &x509.Certificate{
		Subject: pkix.Name{CommonName: "system:admin", Organization: []string{"system:masters"}}, NotBefore: now, NotAfter: now.AddDate(1, 0, 0),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	caKey, caKeyErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	adminKey, adminKeyErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err := errors.Join(caKeyErr, adminKeyErr); err != nil {
		return credentials{}, err
	}
	var errs []error
	encode := func(kind string) func([]byte, error) []byte {
		return func(der []byte, err error) []byte {
			errs = append(errs, err)
			return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
		}
	}
	c := credentials{
		CA:       encode("CERTIFICATE")(x509.CreateCertificate(rand.Reader, ca, ca, caKey.Public(), caKey)),
		Admin:    encode("CERTIFICATE")(x509.CreateCertificate(rand.Reader, admin, ca, adminKey.Public(), caKey)),
		CAKey:    encode("EC PRIVATE KEY")(x509.MarshalECPrivateKey(caKey)),
		AdminKey: encode("EC PRIVATE KEY")(x509.MarshalECPrivateKey(adminKey)),
	}
	return c, errors.Join(errs...)
}

const kubeconfigFormat = `apiVersion: v1
clusters:
- cluster:
    certificate-authority-data: %s
    server: https://127.0.0.1:6443
  name: default
contexts:
- context:
    cluster: default
    user: default
  name: default
current-context: default
kind: Config
preferences: {}
users:
- name: default
  user:
    client-certificate-data: %s
    client-key-data: %s`

func (c credentials) kubeconfig() string {
	encode := base64.StdEncoding.EncodeToString
	return fmt.Sprintf(kubeconfigFormat, encode(c.CA), encode(c.Admin), encode(c.AdminKey))
}

// writeSecrets leaves the files that a server writes at each start.
func (n *Node) writeSecrets(c credentials, serverPassword, agentPassword string) {
	for _, name := range []string{"server-ca", "client-ca"} {
		n.machine.Host.WriteFile(tlsDir+"/"+name+".crt", c.CA, 0o644)
		n.machine.Host.WriteFile(tlsDir+"/"+name+".key", c.CAKey, 0o600)
	}
	n.writeText(layout.K3sServerToken, token.Full(c.CA, token.ServerUser, serverPassword))
	n.writeText(layout.K3sDataDir+"/server/agent-token", token.Full(c.CA, token.NodeUser, agentPassword))
	n.writeText(layout.K3sKubeconfig, c.kubeconfig())
}
