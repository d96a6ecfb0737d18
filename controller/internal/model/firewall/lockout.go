package firewall

import (
	"net/netip"
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const controller, api = "firewall.controller_sources", "firewall.api_sources"

// NodeLockout is the part of Lockout that the file alone decides. It is nil if new nodes can reach the controller.
func NodeLockout(c *spec.Cluster) *hkctlv1.Finding {
	if c.Network.Private.On() || AdmitsAll(c.Firewall.ControllerSources) {
		return nil
	}
	f := finding.FirewallLockout.Newf("%s would shut the nodes out: with no private network they dial the controller from addresses that are not known beforehand", controller)
	f.Path, f.Fix = controller, "Remove `"+controller+"`. Mutual TLS protects the port."
	return f
}

// Lockout checks that the firewall admits the nodes and the operator, whose address is the one
// that the controller sees, or the zero Addr where there is no controller yet.
func Lockout(c *spec.Cluster, operator netip.Addr) finding.List {
	operator = operator.Unmap()
	if c.Network.Private.On() && c.Network.CIDR.Contains(operator) {
		return nil // Hetzner's firewall does not filter the private network.
	}
	at := func(path string, f *hkctlv1.Finding) finding.List {
		f.Path = path
		return finding.List{f}
	}
	if f := NodeLockout(c); f != nil {
		return finding.List{f}
	}
	if !operator.IsValid() {
		if AdmitsAll(c.Firewall.ControllerSources) {
			return nil
		}
		return at(controller, finding.FirewallMayLockOut.Newf("%s admits only some addresses, and hkctl cannot tell whether yours is one", controller))
	}
	admits := func(sources []netip.Prefix) bool {
		return slices.ContainsFunc(sources, func(p netip.Prefix) bool { return p.Contains(operator) })
	}
	own := netip.PrefixFrom(operator, operator.BitLen())
	switch {
	case !admits(c.Firewall.ControllerSources):
		f := finding.FirewallLockout.Newf("%s leaves out %s, the address that you are calling from", controller, operator)
		f.Fix = "Add " + own.String() + " to `" + controller + "`."
		return at(controller, f)
	case len(c.Firewall.APISources) > 0 && !admits(c.Firewall.APISources):
		f := finding.FirewallMayLockOut.Newf("%s leaves out %s, so kubectl will not work from here", api, operator)
		f.Fix = "Add " + own.String() + " to `" + api + "`, unless that is what you want."
		return at(api, f)
	}
	return nil
}
