// Package room says whether a cluster has room for one more node. A replacement is made beside
// the node that it replaces, unless a limit leaves no room for both. Then the old one goes first.
package room

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/nodespec"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// limit is something that holds only so many nodes.
type limit struct {
	name string
	size int
	// takes reports whether a pool's nodes count towards it.
	takes func(spec.Pool) bool
}

// limitsOn returns the limits that a pool's nodes count towards.
func limitsOn(pool spec.Pool, r *hkctlv1.Record, c *spec.Cluster) []limit {
	network, infrastructure := c.Network, r.GetInfrastructure()
	runsK3s := func(p spec.Pool) bool { return p.Role != hetznerdata.RoleNAT }
	limits := []limit{{"the pod range " + network.PodCIDR.String(), 1 << max(c.NodeMaskBits()-network.PodCIDR.Bits(), 0), runsK3s}}
	if network.Private.On() {
		const reservedAddresses = 3 // The subnet's own, its gateway and its broadcast.
		inCloud, balancers := func(p spec.Pool) bool { return !p.External }, hetznerdata.Balancers(c)
		limits = append(limits,
			limit{fmt.Sprintf("the network's limit of %d members", hetznerdata.NetworkLimit), hetznerdata.NetworkLimit - max(int(infrastructure.GetOtherMembers()), balancers), inCloud},
			limit{"the subnet " + network.Subnet.String(), 1<<(32-network.Subnet.Bits()) - reservedAddresses - balancers, inCloud})
	}
	if most := int(infrastructure.GetMaxTargets()); most > 0 && !c.ServiceLB() {
		limits = append(limits, limit{fmt.Sprintf("a load balancer's limit of %d targets", most), most, func(p spec.Pool) bool { return runsK3s(p) && isBalanced(c, p) }})
	}
	// One more would get a group of its own, and might then share a host with the others for good.
	if size := hetznerdata.GroupSize; pool.PlacementGroup.On() && !pool.External {
		limits = append(limits, limit{fmt.Sprintf("a placement group's limit of %d servers", size), (pool.Count + size - 1) / size * size, func(p spec.Pool) bool { return p.Name == pool.Name }})
	}
	return slices.DeleteFunc(limits, func(l limit) bool { return !l.takes(pool) })
}

func isBalanced(c *spec.Cluster, pool spec.Pool) bool {
	label, labelled := nodespec.Labels(c, pool, "")[nodespec.ExcludedFromBalancers]
	excluded, err := strconv.ParseBool(label)
	return !labelled || err == nil && !excluded
}

// usage counts the nodes under a limit: those that the record has, and those that there will be once the departing ones are gone.
func (l limit) usage(r *hkctlv1.Record, c *spec.Cluster) (now, finally int) {
	taken, departing := map[string]bool{}, map[string]bool{}
	for _, pool := range slices.Concat(hetznerdata.Pools(c), c.ExternalPools()) {
		if taken[pool.Name] = l.takes(pool); taken[pool.Name] && !pool.Autoscaled() {
			finally += pool.Count
		}
	}
	for _, name := range record.Current(r).GetDeletableNodes() {
		departing[name] = true
	}
	for n := range maps.Values(r.GetNodes()) {
		counts, listed := taken[n.GetPool()]
		if !listed {
			counts = l.takes(removedPool(n))
		}
		if !counts {
			continue
		}
		if now++; !node.IsStatic(n) && !node.IsLeaving(n) && !departing[n.GetName()] {
			finally++
		}
	}
	return now, finally
}

// removedPool stands for the pool of a node that the file no longer lists.
func removedPool(n *hkctlv1.NodeRecord) spec.Pool {
	pool := spec.Pool{Name: n.GetPool(), Role: spec.RoleWorker, External: node.IsExternal(n)}
	if node.IsControlPlane(n) {
		pool.Role = spec.RoleControlPlane
	} else if !node.RunsK3s(n) {
		pool.Role = hetznerdata.RoleNAT
	}
	return pool
}

// For returns how many more nodes a pool can be given before a departing node is gone.
// A limit that the file itself goes beyond holds nothing up, since waiting would not help.
func For(pool spec.Pool, r *hkctlv1.Record, c *spec.Cluster) int {
	free := math.MaxInt
	for _, l := range limitsOn(pool, r, c) {
		if now, finally := l.usage(r, c); finally <= l.size {
			free = min(free, max(l.size-now, 0))
		}
	}
	return free
}

// Shortfalls returns those of a record's shortfalls that there is room for now, cut to that room.
func Shortfalls(r *hkctlv1.Record, c *spec.Cluster) (fitting []node.Shortfall) {
	for _, short := range node.Shortfalls(r, c) {
		if short.Missing = min(short.Missing, For(short.Pool, r, c)); short.Missing > 0 {
			fitting = append(fitting, short)
		}
	}
	return fitting
}

// Filled names a limit that leaves no room for a node beyond those of the record and of the spec's counts, or returns "".
func Filled(pool spec.Pool, r *hkctlv1.Record, c *spec.Cluster) string {
	for _, l := range limitsOn(pool, r, c) {
		if now, finally := l.usage(r, c); max(now, finally) >= l.size {
			return l.name
		}
	}
	return ""
}

// Exhausted names a limit that a spec fills to the last place, so that no replacement in a pool can be made beforehand. It returns "" if there is none.
func Exhausted(pool spec.Pool, r *hkctlv1.Record, c *spec.Cluster) string {
	for _, l := range limitsOn(pool, r, c) {
		if _, finally := l.usage(r, c); finally == l.size {
			return l.name
		}
	}
	return ""
}
