package sim

import (
	"net/netip"
	"slices"

	"github.com/hkctl/hkctl/agent/host"
	"github.com/hkctl/hkctl/lab/machine"
)

// What Hetzner's guide to vSwitches asks of a server.
const (
	firstVLAN, lastVLAN = 4000, 4091
	vSwitchMTU          = 1400
)

// VSwitchAddress implements vnet.Tagger. The lab does not know a vSwitch's VLAN, so any in Hetzner's range will do.
func (g *guest) VSwitchAddress(network machine.Network) (netip.Addr, bool) {
	gateway := network.VSwitch.Addr().Next()
	routes, _ := g.host.Host().Network.Routes() // It cannot fail in memory.
	for id := firstVLAN; id <= lastVLAN; id++ {
		card, exists := g.host.VLAN(id)
		if !exists || !card.Up || card.MTU > vSwitchMTU {
			continue
		}
		routed := slices.ContainsFunc(routes, func(r host.Route) bool {
			return r.Interface == card.Name && r.To == network.Range && r.Gateway == gateway
		})
		for _, address := range card.Addresses {
			if routed && address.Masked() == network.VSwitch && address.Addr() != gateway {
				return address.Addr(), true
			}
		}
	}
	return netip.Addr{}, false
}
