package node

import (
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// MissesRotation reports whether a worker is away while k3s's secrets are rotated. The rotation does not
// wait for it, since the old secrets would stay valid meanwhile. Its k3s restarts when its agent returns.
func (r *Roster) MissesRotation(n *hkctlv1.NodeRecord) bool {
	return r.Rotating() && !IsControlPlane(n) && (!r.seen.Agents[n.GetName()].Connected || r.IsOff(n)) && r.Health(n) == Down
}

// Rotating reports whether more is left of a rotation than the backup that ends it.
func (r *Roster) Rotating() bool {
	return len(r.record.GetRotation().GetSteps()) > 1 || r.record.GetSecrets().GetK3SRotation() != nil
}
