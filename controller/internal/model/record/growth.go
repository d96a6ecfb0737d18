package record

import (
	"github.com/hkctl/hkctl/controller/internal/model/node"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Shortfalls returns the static pools that have fewer nodes than their count.
func (v *View) Shortfalls() []node.Shortfall { return node.Shortfalls(v.Record, v.Spec) }

// JoiningRevision returns the revision that a new node starts from: the current one, unless
// it must join a last member that is leaving, is never reconfigured, and would refuse it.
// k3s's servers must agree on ServiceLB, which follows the cluster's size.
func (v *View) JoiningRevision(n *hkctlv1.NodeRecord) uint64 {
	if members := v.Members(); node.IsControlPlane(n) && len(members) == 1 && node.IsLeaving(members[0]) {
		revision, then := v.Revision(members[0].GetRevision())
		if _, known := then.Pool(n.GetPool()); known && then.ServiceLB() != v.Spec.ServiceLB() {
			return revision.GetNumber()
		}
	}
	return v.Current().GetNumber()
}
