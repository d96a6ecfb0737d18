package machine

import (
	"net/netip"
	"slices"
)

// Firewall is the sum of the Hetzner firewalls on a server. It is stateful and
// filters the public interface only.
type Firewall struct {
	// Applied is false for a server with no firewall, which is wide open.
	Applied bool
	// In lists what may come in; with none, nothing does.
	In []Rule
	// Out lists what may go out; with none, everything does.
	Out []Rule
}

// Rule allows traffic from (inbound) or to (outbound) some peers.
type Rule struct {
	// Protocol is tcp, udp, icmp, esp or gre.
	Protocol string
	// FirstPort and LastPort bound the destination port, for tcp and udp.
	FirstPort, LastPort uint16
	Peers               []netip.Prefix
}

// AllowsIn reports whether peer may open a connection to a port of the server.
func (f Firewall) AllowsIn(protocol string, peer netip.Addr, port uint16) bool {
	return !f.Applied || anyAllows(f.In, protocol, peer, port)
}

// AllowsOut reports whether the server may open a connection to a port of peer.
func (f Firewall) AllowsOut(protocol string, peer netip.Addr, port uint16) bool {
	return len(f.Out) == 0 || anyAllows(f.Out, protocol, peer, port)
}

func anyAllows(rules []Rule, protocol string, peer netip.Addr, port uint16) bool {
	hasPorts := protocol == "tcp" || protocol == "udp"
	return slices.ContainsFunc(rules, func(r Rule) bool {
		if r.Protocol != protocol || hasPorts && (port < r.FirstPort || port > r.LastPort) {
			return false
		}
		return slices.ContainsFunc(r.Peers, func(p netip.Prefix) bool { return p.Contains(peer) })
	})
}
