package hetznerdata

import (
	"net/netip"

	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// ChoosesSubnet reports whether servers must keep to a part of a network that may have other subnets.
// No create call can ask for that, so they are created stopped, and attached before they start.
func ChoosesSubnet(c *spec.Cluster) bool {
	return c.Network.Private.On() && c.Network.Existing != "" && c.Network.Subnet != c.Network.CIDR
}

// InChosenSubnet reports whether one of a network's subnets lies within the file's.
func InChosenSubnet(c *spec.Cluster, subnet netip.Prefix) bool {
	return c.Network.Subnet.Contains(subnet.Addr()) && subnet.Bits() >= c.Network.Subnet.Bits()
}

// Grows reports whether one range extends another upwards, which is the only change that Hetzner makes to a network's.
func Grows(from, to netip.Prefix) bool { return from.Addr() == to.Addr() && to.Bits() < from.Bits() }
