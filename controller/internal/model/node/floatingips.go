package node

import (
	"net/netip"
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// PoolUses reports whether a pool's file asks for a slot's floating IP, which may be nil.
func PoolUses(pool spec.Pool, ip *hkctlv1.SlotAddress) bool {
	listed := slices.ContainsFunc(pool.FloatingIPs, func(a netip.Addr) bool { return a.String() == ip.GetAddress() })
	return listed || pool.FloatingIP && ip != nil && !ip.GetBorrowed()
}

// Loans returns which of the addresses that pools list go to which slots that lack one. An address
// waits for as long as another slot's server has it, so that it is never on two.
func Loans(r *hkctlv1.Record, cluster *spec.Cluster, sorted []*hkctlv1.NodeRecord) map[SlotID]string {
	loans := map[SlotID]string{}
	for _, pool := range cluster.Pools() {
		if len(pool.FloatingIPs) == 0 {
			continue
		}
		taken := map[string]bool{}
		var lacking []SlotID
		for _, n := range sorted {
			slot := SlotOf(r, n)
			switch ip := slot.GetFloatingIp(); {
			case n.GetPool() != pool.Name || n.GetSlot() == 0 || slot.GetGivenUp():
			case PoolUses(pool, ip):
				taken[ip.GetAddress()] = true
			case !slices.Contains(lacking, SlotIDOf(n)):
				lacking = append(lacking, SlotIDOf(n))
			}
			for _, address := range n.GetServer().GetFloatingIps() {
				taken[address] = taken[address] || HasMachine(n)
			}
		}
		for _, address := range pool.FloatingIPs {
			if len(lacking) > 0 && !taken[address.String()] {
				loans[lacking[0]], lacking = address.String(), lacking[1:]
			}
		}
	}
	return loans
}
