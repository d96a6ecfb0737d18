package node

import (
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Shortfall is how many nodes a static pool lacks.
type Shortfall struct {
	Pool    spec.Pool
	Missing int
}

// Shortfalls returns the static pools that have fewer nodes than their count. A
// leaving node does not count. A lost one does, until its replacement is allowed.
func Shortfalls(r *hkctlv1.Record, cluster *spec.Cluster) []Shortfall {
	return shortfalls(r, cluster, func(*hkctlv1.NodeRecord) bool { return true })
}

// AwaitsControlPlane reports whether a control plane that the file asks for has yet to join.
func AwaitsControlPlane(r *hkctlv1.Record, cluster *spec.Cluster) bool {
	return slices.ContainsFunc(shortfalls(r, cluster, HasJoined), func(s Shortfall) bool { return s.Pool.Role == spec.RoleControlPlane })
}

func shortfalls(r *hkctlv1.Record, cluster *spec.Cluster, counts func(*hkctlv1.NodeRecord) bool) []Shortfall {
	have := map[string]int{}
	for _, n := range r.GetNodes() {
		// A worker that a shrink takes must not stand in for the replacement of one that stays.
		surplus := n.GetRole() == hkctlv1.Role_ROLE_WORKER && SlotOf(r, n).GetGivenUp()
		if !IsLeaving(n) && IsStatic(n) && !surplus && counts(n) {
			have[n.GetPool()]++
		}
	}
	var short []Shortfall
	for _, pool := range hetznerdata.Pools(cluster) {
		if missing := pool.Count - have[pool.Name]; !pool.Autoscaled() && missing > 0 {
			short = append(short, Shortfall{pool, missing})
		}
	}
	return short
}
