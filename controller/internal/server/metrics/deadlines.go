package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/hkctl/hkctl/controller/internal/adapter/archive"
	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
)

// backupAge sends nothing while there is no verified backup, since any figure would pass for one.
func (out output) backupAge(w clusterstate.World) {
	var newest time.Time
	for _, b := range w.GetBackups().GetLocal() {
		if made, _, _ := archive.ParseName(b.GetName()); b.GetVerified() && made.After(newest) {
			newest = made
		}
	}
	if !newest.IsZero() {
		out.gauge("last_verified_backup_age_seconds", "The age of the newest backup that was opened and read to its end.", max(w.Now.Sub(newest).Seconds(), 0), nil)
	}
}

// expiries leaves out the agents' own certificates, which are renewed even after they have expired.
func (out output) expiries(w clusterstate.World) {
	nearest := map[string]time.Time{}
	note := func(kind string, expires time.Time) {
		if known, seen := nearest[kind]; !seen || expires.Before(known) {
			nearest[kind] = expires
		}
	}
	if ca, err := (pki.Pair{Certificate: w.GetSecrets().GetCaCertificate()}).Leaf(); err == nil {
		note("ca", ca.NotAfter)
	}
	for name := range w.GetNodes() {
		if expires := w.Agents[name].Health.GetK3SCertificatesExpire(); expires != nil {
			note("k3s", expires.AsTime())
		}
	}
	for _, c := range w.GetCredentials() {
		// One that has run out stays listed, and was meant to.
		if expires := c.GetExpiresAt(); expires != nil && expires.AsTime().After(w.Now) {
			note("credential", expires.AsTime())
		}
	}
	for kind, expires := range nearest {
		out.gauge("nearest_expiry_timestamp_seconds", "When the first certificate or credential of a kind expires.", float64(expires.Unix()), prometheus.Labels{"kind": kind})
	}
}
