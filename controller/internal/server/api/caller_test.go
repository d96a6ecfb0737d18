package api

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"testing"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/identity"
)

func TestReplacedCAVouchesOnlyForRecordedKeys(t *testing.T) {
	old, err := pki.NewCA("c1")
	if err != nil {
		t.Fatal(err)
	}
	view := &record.View{Record: &hkctlv1.Record{ClusterId: "c1", Secrets: &hkctlv1.Secrets{CaCertificate: old.Pair.Certificate, CaKey: old.Pair.Key}}}
	from := func(ca *pki.CA, kind identity.Kind) *caller {
		pair, _ := ca.IssuePair(identity.Identity{Cluster: "c1", Kind: kind, Name: "dana"}, time.Time{})
		leaf, err := pair.Leaf()
		if err != nil {
			t.Fatal(err)
		}
		return &caller{certificate: leaf, handshake: new(handshake), keyHash: identity.KeyHash(leaf.RawSubjectPublicKeyInfo)}
	}
	admitted := func(c *caller) bool {
		if c.verify(view.GetSecrets()) != nil {
			return false
		}
		_, _, err := c.standing(view, time.Now())
		return err == nil
	}
	dana, connected := from(old, identity.Operator), from(old, identity.Controller)
	view.Credentials = []*hkctlv1.Credential{{Name: "dana", KeyHash: dana.keyHash}}
	if !admitted(connected) {
		t.Fatal("a controller is refused before the rotation")
	}
	if err := errors.Join(pki.ReplaceCA(view.Record), pki.ReplaceCA(view.Record)); err != nil {
		t.Fatal(err)
	}
	present, _ := pki.ClusterCA(view.Record)
	if !admitted(dana) || !admitted(from(present, identity.Controller)) {
		t.Error("a recorded credential, or a controller with the new CA, is refused")
	}
	if admitted(connected) || admitted(from(old, identity.Controller)) || admitted(from(old, identity.Operator)) || admitted(from(old, identity.Node)) {
		t.Error("the old CA's key still lets its holder in")
	}

	chain := []*x509.Certificate{nil}
	for _, der := range pki.Successions(view.GetSecrets()) {
		succession, _ := x509.ParseCertificate(der)
		chain = append(chain, succession)
	}
	trusts := func(client, server *pki.CA) bool {
		config, _ := identity.ClientTLS(client.Pair.Certificate, nil)
		chain[0] = from(server, identity.Controller).certificate
		return config.VerifyConnection(tls.ConnectionState{PeerCertificates: chain}) == nil
	}
	stranger, _ := pki.NewCA("c1")
	if !trusts(old, present) || !trusts(present, present) || trusts(present, old) || trusts(old, stranger) || trusts(stranger, present) {
		t.Error("a client must follow its CA to the later ones, and to no other")
	}
}
