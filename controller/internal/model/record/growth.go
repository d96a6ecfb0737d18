package record

import (
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Short reports whether a pool has fewer nodes that stay than its count. The
// fleet's report says so too, but lags behind the removal of a node.
func (v *View) Short() bool {
	count := map[string]int{}
	for _, node := range v.sorted {
		if !node.GetRetiring() && node.GetNodeGroup() == "" {
			count[node.GetPool()]++
		}
	}
	return slices.ContainsFunc(hetznerdata.Pools(v.Spec), func(pool spec.Pool) bool { return !pool.Autoscaled() && count[pool.Name] < pool.Count })
}

// JoiningRevision returns the revision that a new node starts from: the current one, unless
// it must join a last member that is leaving, is never reconfigured, and would refuse it.
// k3s's servers must agree on ServiceLB, which follows the cluster's size.
func (v *View) JoiningRevision(node *hkctlv1.NodeRecord) uint64 {
	if members := v.Members(); IsControlPlane(node) && len(members) == 1 && members[0].GetRetiring() {
		revision, then := v.Revision(members[0].GetRevision())
		if _, known := then.Pool(node.GetPool()); known && then.ServiceLB() != v.Spec.ServiceLB() {
			return revision.GetNumber()
		}
	}
	return v.Current().GetNumber()
}
