package vnet

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/hkctl/hkctl/lab/machine"
)

// Tagger is a Guest that can make VLAN interfaces. Every external machine is plugged into every vSwitch.
type Tagger interface {
	// VSwitchAddress returns the address at which it is set up to exchange packets with a network, if it is.
	VSwitchAddress(machine.Network) (netip.Addr, bool)
}

func (h *Host) vSwitchAddress(network machine.Network) (netip.Addr, bool) {
	if tagger, ok := h.guest.(Tagger); ok && h.spec.Load().External && network.VSwitch.IsValid() {
		return tagger.VSwitchAddress(network)
	}
	return netip.Addr{}, false
}

// privateCards are a cloud server's private interfaces, or an external machine's VLANs.
func (h *Host) privateCards() (cards []machine.Interface) {
	if spec := h.spec.Load(); !spec.External {
		return spec.Private
	}
	h.network.mu.RLock()
	networks := slices.Collect(maps.Values(h.network.networks))
	h.network.mu.RUnlock()
	for _, network := range networks {
		if address, ok := h.vSwitchAddress(network); ok {
			cards = append(cards, machine.Interface{NetworkID: network.ID, IP: address})
		}
	}
	return cards
}

// memberAt asks the machines for an address of a vSwitch, since Hetzner does not hand those out.
func (n *Network) memberAt(id int64, ip netip.Addr) *Host {
	network := n.Private(id)
	if !network.VSwitch.Contains(ip) {
		return n.hostAt(endpoint{id, ip})
	}
	n.mu.RLock()
	hosts := slices.Collect(maps.Values(n.hosts))
	n.mu.RUnlock()
	for _, h := range hosts {
		if address, ok := h.vSwitchAddress(network); ok && address == ip {
			return h
		}
	}
	return nil
}
