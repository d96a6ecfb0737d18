package plan

import (
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/slots"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const kindPrimaryIP = "primary-ip"

// inheritedIPs returns the public addresses that a slot's next server takes over. Its node may be nil.
func (p *planner) inheritedIPs(slot *hkctlv1.Slot, pool spec.Pool, n *hkctlv1.NodeRecord) []*hkctlv1.SlotAddress {
	if node.HasMachine(n) && (slots.JoinsFirst(pool, p.wanted) || slots.MustSpread(p.Record, p.wanted, n)) {
		return nil
	}
	return slices.DeleteFunc(slots.PrimaryIPs(slot, pool), func(a *hkctlv1.SlotAddress) bool {
		ip, _ := p.heldIP(a.GetId())
		return p.Holdings.DeletedPrimaryIPs[a.GetId()] || ip.AssigneeID != 0 && p.listed[ip.AssigneeID] == nil && ip.AssigneeID != n.GetServer().GetId()
	})
}

func (p *planner) heldIP(id int64) (hetznerdata.PrimaryIP, bool) {
	if i := slices.IndexFunc(p.Holdings.PrimaryIPs, func(ip hetznerdata.PrimaryIP) bool { return ip.ID == id }); i >= 0 {
		return p.Holdings.PrimaryIPs[i], true
	}
	return hetznerdata.PrimaryIP{}, false
}

// passOnPrimaryIPs plans what becomes of the public addresses of a node that is deleted.
func (p *planner) passOnPrimaryIPs(n *hkctlv1.NodeRecord, change *hkctlv1.Change) {
	if holder := p.view.Holder(node.SlotIDOf(n)); holder != nil && holder != n {
		return // They are another node's.
	}
	slot := p.slotOf(n)
	pool, _ := hetznerdata.Pool(p.wanted, n.GetPool())
	var inherited []*hkctlv1.SlotAddress
	if p.seating.Filled[p.slotIDOf(n)] {
		inherited = p.inheritedIPs(slot, pool, n)
	}
	var kept []string
	for _, address := range node.PrimaryIPsOf(slot) {
		switch ip, held := p.heldIP(address.GetId()); {
		case slices.Contains(inherited, address):
			kept = append(kept, address.GetAddress())
		case !held || ip.AssigneeID != 0 && ip.AssigneeID != n.GetServer().GetId():
		case ip.Deletable(p.view.GetClusterId()):
			p.lose(loss.PrimaryIP(ip.ID), remove, kindPrimaryIP, ip.Address, "it is released, since no server takes it over from %s", n.GetName())
		default:
			change.Lines = append(change.Lines, "its public address "+ip.Address+" is kept, since you protected it or set it to outlive its server")
		}
	}
	if had := n.GetServer().GetPublicIpv4(); had != "" && node.IsGone(n) && p.seating.Filled[p.slotIDOf(n)] &&
		slots.KeepsPrimaryIPs(pool) && pool.PublicIPv4.On() && !slices.Contains(kept, had) {
		change.Lines = append(change.Lines, "its replacement cannot have the public address "+had+", and gets another")
	}
	if len(kept) > 0 {
		change.Lines = append(change.Lines, "its replacement takes over the public address "+strings.Join(kept, " and "))
	}
}

// unpinSpreading takes from a NAT server's slot the addresses that would keep its replacement in the wrong location.
func unpinSpreading(r *hkctlv1.Record, cluster *spec.Cluster, deletable []string) {
	for _, name := range deletable {
		if n := r.GetNodes()[name]; slots.MustSpread(r, cluster, n) {
			node.DisownPrimaryIPs(r, node.SlotIDOf(n))
		}
	}
}

// primaryIPsCost is that of the public addresses that no server's price includes.
func (p *planner) primaryIPsCost(lost loss.Approval) (before, after hetznerdata.Money) {
	if p.view == nil {
		return 0, 0
	}
	onServer, stays := map[int64]bool{}, map[int64]bool{}
	for _, n := range p.cloudNodes() {
		fate, fated := p.fateOf(n)
		onServer[n.GetServer().GetId()], stays[n.GetServer().GetId()] = node.HasMachine(n), node.HasMachine(n) && (!fated || fate.Disruption == reboot)
	}
	reused := map[int64]bool{}
	for _, slot := range p.seated.GetSlots() {
		pool, _ := hetznerdata.Pool(p.wanted, slot.GetPool())
		for _, address := range p.inheritedIPs(slot, pool, p.view.Holder(node.IDOfSlot(slot))) {
			reused[address.GetId()] = p.seating.Filled[node.IDOfSlot(slot)]
		}
	}
	for _, ip := range p.Holdings.PrimaryIPs {
		price := p.Prices.PrimaryIPs[ip.Placed]
		if ip.AssigneeID != 0 && !onServer[ip.AssigneeID] && !hetznerdata.Owned(ip.Labels, p.view.GetClusterId()) {
			continue // The user has put it to another use.
		}
		if !onServer[ip.AssigneeID] {
			before += price
		}
		if !stays[ip.AssigneeID] && !reused[ip.ID] && !lost.Allows(loss.PrimaryIP(ip.ID)) {
			after += price
		}
	}
	return before, after
}
