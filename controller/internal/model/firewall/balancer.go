package firewall

import (
	"net/netip"
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/proto/layout"
)

// AdmitsAll reports whether sources hold every IPv4 address.
func AdmitsAll(sources []netip.Prefix) bool {
	return slices.ContainsFunc(sources, func(p netip.Prefix) bool { return p.Bits() == 0 && p.Addr().Is4() })
}

// BalancerPorts lists the ports that the API's load balancer forwards. It has no
// firewall, so a public one opens each of them to everyone.
func BalancerPorts(c *spec.Cluster) []int {
	balancer := c.API.LoadBalancer
	if !balancer.Enabled {
		return nil
	}
	var ports []int
	if !balancer.Public.On() || len(c.Firewall.APISources) > 0 {
		ports = append(ports, layout.APIPort)
	}
	if slices.ContainsFunc(c.ControlPlanes, func(pool spec.Pool) bool { return !pool.PublicIPv4.On() }) {
		ports = append(ports, hetznerdata.ControllerPorts(c)...)
	}
	return ports
}

// BalancerExposes reports whether everyone can reach a port through the API's load balancer.
func BalancerExposes(c *spec.Cluster, port int) bool {
	return c.API.LoadBalancer.Public.On() && slices.Contains(BalancerPorts(c), port)
}
