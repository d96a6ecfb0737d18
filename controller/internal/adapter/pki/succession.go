package pki

import (
	"slices"
	"time"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// maxEarlierCAs bounds the record and each handshake. A credential or a node that misses more rotations than this is lost.
const maxEarlierCAs = 16

// ReplaceCA gives a record a new CA. The old one's last act is to certify it, so that whoever trusts the old one finds the new.
func ReplaceCA(r *hkctlv1.Record) error {
	old, err := ClusterCA(r)
	if err != nil {
		return err
	}
	next, err := NewCA(r.GetClusterId() + " " + time.Now().UTC().Format(time.RFC3339))
	if err != nil {
		return err
	}
	successor, err := sign(next.certificate, old.certificate, next.certificate.PublicKey, old.key)
	if err != nil {
		return err
	}
	earlier := append(r.GetSecrets().GetEarlierCas(), &hkctlv1.EarlierCA{Certificate: old.Pair.Certificate, Successor: successor})
	r.Secrets.EarlierCas = slices.Clone(earlier[max(len(earlier)-maxEarlierCAs, 0):])
	r.Secrets.CaCertificate, r.Secrets.CaKey = next.Pair.Certificate, next.Pair.Key
	r.Invitations = nil // Their commands trust the old CA alone.
	return nil
}

// Successions returns what a controller shows after its own certificate, in DER and newest first.
func Successions(secrets *hkctlv1.Secrets) (chain [][]byte) {
	for _, earlier := range slices.Backward(secrets.GetEarlierCas()) {
		chain = append(chain, earlier.GetSuccessor())
	}
	return chain
}
