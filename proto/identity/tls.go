package identity

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
)

// ClientTLS returns the settings for dialling the controller of the cluster
// whose CA is given in PEM. The certificate is nil for enrolment.
//
// The controller's certificate is checked against the CA, but not against the
// local clock: a node whose clock is wrong must still be able to report that.
func ClientTLS(caPEM []byte, certificate *tls.Certificate) (*tls.Config, error) {
	block, _ := pem.Decode(caPEM)
	if block == nil {
		return nil, errors.New("the cluster's CA certificate is not valid PEM")
	}
	ca, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return nil, fmt.Errorf("read the cluster's CA certificate: %w", err)
	}
	config := &tls.Config{
		MinVersion:         tls.VersionTLS13,
		ServerName:         ControllerName,
		InsecureSkipVerify: true, // VerifyConnection does it instead.
		VerifyConnection: func(state tls.ConnectionState) error {
			leaf, roots := state.PeerCertificates[0], x509.NewCertPool()
			roots.AddCert(newestCA(ca, state.PeerCertificates[1:]))
			_, err := leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: ControllerName, CurrentTime: leaf.NotAfter.Add(-1)})
			if err != nil {
				return fmt.Errorf("not this cluster's controller: %w", err)
			}
			return nil
		},
	}
	if certificate != nil {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return certificate, nil }
	}
	return config, nil
}

// newestCA follows rotations from a trusted CA. Each CA has certified the next, and a controller shows those certificates, newest first.
func newestCA(trusted *x509.Certificate, successions []*x509.Certificate) *x509.Certificate {
	for _, next := range slices.Backward(successions) {
		if next.IsCA && next.CheckSignatureFrom(trusted) == nil {
			trusted = next
		}
	}
	return trusted
}
