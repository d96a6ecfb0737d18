package core

import (
	"crypto/tls"
	"errors"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/proto/identity"
)

// Certificate returns this controller's, for serving and for calling its peers.
// Its key is made at first use and never stored.
func (e *Env) Certificate() (*tls.Certificate, error) {
	view := e.Store.View()
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.certificate != nil {
		return e.certificate, nil
	}
	if view == nil || e.self == "" {
		return nil, errors.New("this controller does not have the cluster's record yet")
	}
	ca, err := pki.ClusterCA(view.Record)
	if err != nil {
		return nil, err
	}
	pair, err := ca.IssuePair(identity.Identity{Cluster: view.GetClusterId(), Kind: identity.Controller, Name: e.self}, time.Time{})
	if err != nil {
		return nil, err
	}
	certificate, err := pair.TLS()
	if err != nil {
		return nil, err
	}
	e.certificate = &certificate
	return e.certificate, nil
}
