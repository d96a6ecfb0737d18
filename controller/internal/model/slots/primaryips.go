package slots

import (
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// KeepsPrimaryIPs reports whether a pool's servers pass their public addresses on. Kubeconfigs and allow-lists name those.
func KeepsPrimaryIPs(pool spec.Pool) bool {
	return pool.Role == spec.RoleControlPlane || pool.Name == spec.NATPool
}

// PassesOnFrom reports whether a slot's next server can have the public addresses of one in a location, which they never leave.
func PassesOnFrom(location string, slot *hkctlv1.Slot, pool spec.Pool) bool {
	home := Home(slot, pool)
	return KeepsPrimaryIPs(pool) && len(hetznerdata.TypesIn(pool, location)) > 0 && (home == "" || home == location)
}

// PrimaryIPs returns the public addresses that a slot's next server takes over.
func PrimaryIPs(slot *hkctlv1.Slot, pool spec.Pool) []*hkctlv1.SlotAddress {
	return slices.DeleteFunc(node.PrimaryIPsOf(slot), func(a *hkctlv1.SlotAddress) bool {
		wanted := a == slot.GetPrimaryIpv4() && pool.PublicIPv4.On() || a == slot.GetPrimaryIpv6() && pool.PublicIPv6.On()
		return !wanted || !PassesOnFrom(a.GetLocation(), slot, pool)
	})
}

// JoinsFirst reports whether a pool's replacement must run beside its predecessor, and so cannot have its
// public addresses. etcd's last member leaves only after another has joined.
func JoinsFirst(pool spec.Pool, cluster *spec.Cluster) bool {
	return pool.Role == spec.RoleControlPlane && cluster.ControlPlaneCount() == 1
}

// MustSpread reports whether a node is the second of two NAT servers in one location, and the file names another for it.
func MustSpread(r *hkctlv1.Record, cluster *spec.Cluster, n *hkctlv1.NodeRecord) bool {
	if n.GetPool() != spec.NATPool || len(cluster.NATLocations()) < 2 || cluster.Network.NAT.StandbyLocation == "" {
		return false
	}
	for _, other := range r.GetNodes() {
		if other.GetPool() == spec.NATPool && node.Compare(other, n) < 0 && node.HasMachine(other) && !node.IsLeaving(other) &&
			other.GetServer().GetLocation() == n.GetServer().GetLocation() {
			return true
		}
	}
	return false
}

// primaryIPsInUse says, of each recorded one, whether a node has it or is about to get it.
func primaryIPsInUse(r *hkctlv1.Record, cluster *spec.Cluster) map[int64]bool {
	used, onServers := map[int64]bool{}, map[string]bool{}
	recorded := node.RecordedPrimaryIPs(r)
	for _, n := range r.GetNodes() {
		if len(recorded) > 0 && node.HasMachine(n) {
			onServers[n.GetServer().GetPublicIpv4()], onServers[n.GetServer().GetPublicIpv6()] = true, true
		}
	}
	for _, address := range recorded {
		used[address.GetId()] = onServers[address.GetAddress()]
	}
	for _, slot := range r.GetSlots() {
		pool, _ := hetznerdata.Pool(cluster, slot.GetPool())
		for _, address := range PrimaryIPs(slot, pool) {
			used[address.GetId()] = used[address.GetId()] || !slot.GetGivenUp()
		}
	}
	return used
}
