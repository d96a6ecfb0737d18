package rules

import (
	"net/netip"
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
)

func (c *checker) dnsServers(at string, servers []netip.Addr) {
	if len(servers) > maxDNSServers || slices.Contains(servers, netip.Addr{}) {
		return // Both are reported already.
	}
	for i, addr := range servers {
		switch item := index(at, i); {
		case addr.IsUnspecified(), addr.IsMulticast():
			c.report(finding.FileValue, item, "%s cannot be a DNS server", addr).fix("Give one such as 185.12.64.1.")
		case addr.IsLoopback():
			c.report(finding.FileRisk, item, "pods cannot reach a DNS server at the node's %s", addr).fix("Give one that both nodes and pods reach.")
		case c.Network.ServiceCIDR.Contains(addr), c.Network.PodCIDR.Contains(addr):
			c.report(finding.FileConflict, item, "%s is inside the cluster, so a new node could not find its images, and CoreDNS would ask itself", addr).
				fix("Give servers outside the cluster. Pods use the cluster's DNS either way.")
		}
	}
	if len(servers) > 0 && !slices.ContainsFunc(servers, func(a netip.Addr) bool { return a.Unmap().Is4() }) {
		c.report(finding.FileConflict, at, "every DNS server has an IPv6 address, and pods such as CoreDNS have only IPv4").fix("Add one with an IPv4 address.")
	}
}
