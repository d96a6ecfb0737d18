// Package identity defines the names in a cluster's certificates.
package identity

import (
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
)

// TLS server names. A controller is verified by name and CA, never by address.
const (
	ControllerName = "controller.hkctl.internal"
	// ClaimName selects the throwaway key of a cluster's first server.
	ClaimName = "claim.hkctl.internal"
)

const scheme = "hkctl"

// Kind is what sort of party holds a certificate.
type Kind string

// The kinds of certificate holder.
const (
	Node       Kind = "node"
	Controller Kind = "controller"
	Operator   Kind = "operator"
)

// Identity is the holder of a certificate, written in it as the URI
// hkctl://CLUSTER/KIND/NAME. A node's name is its ID, which on Hetzner Cloud is its server's.
type Identity struct {
	Cluster string
	Kind    Kind
	Name    string
}

// OfNode returns the identity of the agent on a server.
func OfNode(cluster string, serverID int64) Identity {
	return Identity{Cluster: cluster, Kind: Node, Name: strconv.FormatInt(serverID, 10)}
}

// ServerID returns a node's server ID, or 0 for any other identity.
func (id Identity) ServerID() int64 {
	n, err := strconv.ParseInt(id.Name, 10, 64)
	if err != nil || id.Kind != Node {
		return 0
	}
	return n
}

// URI returns the identity as a certificate holds it.
func (id Identity) URI() *url.URL {
	return &url.URL{Scheme: scheme, Host: id.Cluster, Path: "/" + string(id.Kind) + "/" + id.Name}
}

// Of reads a certificate's identity. It does not verify the certificate.
func Of(cert *x509.Certificate) (Identity, error) {
	if len(cert.URIs) != 1 || cert.URIs[0].Scheme != scheme {
		return Identity{}, errors.New("the certificate was not issued by hkctl")
	}
	uri := cert.URIs[0]
	kind, name, ok := strings.Cut(strings.TrimPrefix(uri.Path, "/"), "/")
	if !ok || name == "" {
		return Identity{}, fmt.Errorf("the certificate's name %q is incomplete", uri)
	}
	return Identity{Cluster: uri.Host, Kind: Kind(kind), Name: name}, nil
}

// KeyHash identifies a public key given in PKIX form.
func KeyHash(publicKeyInfo []byte) []byte {
	sum := sha256.Sum256(publicKeyInfo)
	return sum[:]
}
