package spec

import (
	"encoding/binary"
	"net/netip"
)

// VSwitchMTU is the most that a vSwitch carries.
const VSwitchMTU = 1400

// VSwitch joins dedicated servers to the private network.
type VSwitch struct {
	// The vSwitch's ID in Robot. Make it there, and add the servers to it.
	ID int `json:"id" required:"true"`
	// Its VLAN ID, from 4000 to 4091.
	VLAN int `json:"vlan" required:"true"`
	// The part of `network.cidr` that external nodes get their addresses from. Unless set, the last /24.
	Subnet netip.Prefix `json:"subnet,omitzero"`
}

// Robot holds a user of the web service of Hetzner's Robot.
type Robot struct {
	// The web service user, such as #ws+abcdefgh.
	User Secret `json:"user" required:"true"`
	// Its password.
	Password Secret `json:"password" required:"true"`
}

// VSwitchSubnet returns the range of external nodes' private addresses. Its first address is their gateway.
func (c *Cluster) VSwitchSubnet() (netip.Prefix, bool) {
	if c.Network.VSwitch == nil || !c.Network.Private.On() {
		return netip.Prefix{}, false
	}
	return c.Network.VSwitch.Subnet, true
}

// CloudSubnet is the subnet that a new network gets for its servers. It is never the whole
// network, since a subnet cannot shrink later to make room for a vSwitch's.
func (n Network) CloudSubnet() netip.Prefix {
	if n.Subnet != n.CIDR || n.Existing != "" {
		return n.Subnet
	}
	return netip.PrefixFrom(n.CIDR.Addr(), n.CIDR.Bits()+1)
}

// lastSubnet is a network's last /24, or the upper half of one that small.
func lastSubnet(network netip.Prefix) netip.Prefix {
	if !network.Addr().Is4() {
		return netip.Prefix{}
	}
	last := binary.BigEndian.Uint32(network.Addr().AsSlice()) | ^uint32(0)>>network.Bits()
	address, _ := netip.AddrFromSlice(binary.BigEndian.AppendUint32(nil, last))
	return netip.PrefixFrom(address, min(max(24, network.Bits()+1), 32)).Masked()
}
