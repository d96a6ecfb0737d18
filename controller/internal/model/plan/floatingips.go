package plan

import (
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const kindFloatingIP = "floating-ip"

// dropFloatingIP plans the end of a slot's floating IP, if the slot is given up or its pool no longer asks for it.
func (p *planner) dropFloatingIP(slot *hkctlv1.Slot, n *hkctlv1.NodeRecord, pool spec.Pool) {
	ip, filled := slot.GetFloatingIp(), p.seating.Filled[node.IDOfSlot(slot)]
	old, _ := p.old.Pool(slot.GetPool())
	inUse := node.PoolUses(old, ip) || slices.Contains(n.GetServer().GetFloatingIps(), ip.GetAddress())
	if !inUse || filled && node.PoolUses(pool, ip) {
		return
	}
	address, why := ip.GetAddress(), "it goes with "+n.GetName()
	if filled {
		why = n.GetName() + " no longer has one"
	}
	i := slices.IndexFunc(p.Holdings.FloatingIPs, func(held hetznerdata.FloatingIP) bool { return held.Address == address })
	switch {
	case ip.GetBorrowed():
		p.add(live, kindFloatingIP, address, "it is unassigned from %s, and stays yours", n.GetName())
	case i < 0: // It was deleted already.
	case p.old.DeleteProtection.FloatingIPs && !p.wanted.DeleteProtection.FloatingIPs:
		p.lose(loss.FloatingIP(p.Holdings.FloatingIPs[i].ID), remove, kindFloatingIP, address, "%s", why)
		p.refuseProtected("the floating IP "+address, why, true, "delete_protection.floating_ips")
	case p.Holdings.FloatingIPs[i].Protected || p.wanted.DeleteProtection.FloatingIPs:
		p.add(live, kindFloatingIP, address, "%s; it is protected, so it is only unassigned, and still bills", why)
	default:
		p.lose(loss.FloatingIP(p.Holdings.FloatingIPs[i].ID), remove, kindFloatingIP, address, "%s", why)
	}
}

// borrowFloatingIPs plans the user's addresses for running nodes. A new server's own change names its address.
func (p *planner) borrowFloatingIPs() {
	for _, n := range p.nodes {
		pool, _ := p.wanted.Pool(n.GetPool())
		if _, fated := p.fateOf(n); !fated && node.HasMachine(n) && len(pool.FloatingIPs) > 0 && !node.PoolUses(pool, p.slotOf(n).GetFloatingIp()) {
			p.add(live, kindFloatingIP, n.GetName(), "it gets the first address in `floating_ips` that is free")
		}
	}
}
