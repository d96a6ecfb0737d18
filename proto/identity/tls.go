package identity

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
)

// ClientTLS returns the settings for dialling the controller of the cluster
// whose CA is given in PEM. The certificate is nil for enrolment.
//
// The controller's certificate is checked against the CA, but not against the
// local clock: a node whose clock is wrong must still be able to report that.
func ClientTLS(caPEM []byte, certificate *tls.Certificate) (*tls.Config, error) {
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(caPEM) {
		return nil, errors.New("the cluster's CA certificate is not valid PEM")
	}
	config := &tls.Config{
		MinVersion:         tls.VersionTLS13,
		ServerName:         ControllerName,
		InsecureSkipVerify: true, // VerifyConnection does it instead.
		VerifyConnection: func(state tls.ConnectionState) error {
			leaf := state.PeerCertificates[0]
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
