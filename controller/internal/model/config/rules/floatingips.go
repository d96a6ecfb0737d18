package rules

import (
	"fmt"
	"net/netip"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// floatingIPs checks the addresses that a pool borrows. Seen has the path of each one that came before.
func (c *checker) floatingIPs(path string, p *spec.Pool, seen map[netip.Addr]string) {
	path += ".floating_ips"
	switch {
	case len(p.FloatingIPs) == 0 || p.Autoscaled():
		return
	case p.FloatingIP:
		c.report(finding.FileConflict, path, "pool %s has both `floating_ip` and `floating_ips`", quote(p.Name)).
			fix("Keep `floating_ips` for addresses that you own, or `floating_ip` for new ones.")
	case len(p.FloatingIPs) < p.Count:
		c.report(finding.FileCount, path, "pool %s has %s and only %s", quote(p.Name), plural(p.Count, "server"), plural(len(p.FloatingIPs), "floating IP")).
			fix("List an address for each server, or lower `count`.")
	}
	for i, address := range p.FloatingIPs {
		at := fmt.Sprintf("%s[%d]", path, i)
		switch {
		case !address.Is4():
			c.report(finding.FileValue, at, "%s is not an IPv4 address", quote(address.String())).fix("Give the address of a floating IPv4, as `hcloud floating-ip list` shows it.")
		case seen[address] != "":
			c.report(finding.FileConflict, at, "the floating IP %s is already listed at %s", address, seen[address]).fix("List each address once.")
		default:
			seen[address] = at
		}
	}
}
