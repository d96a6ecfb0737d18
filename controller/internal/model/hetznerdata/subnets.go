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
