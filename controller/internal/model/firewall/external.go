package firewall

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

const firstNodePort, lastNodePort = 30000, 32767

// ExternalPorts lists what an external machine, which has no firewall at Hetzner Cloud, must itself keep from
// the internet. That is the cluster's ports alone: what else the machine serves is its owner's business.
func ExternalPorts(c *spec.Cluster) []Port {
	ports := slices.DeleteFunc(nodePortsOf(c), func(p Port) bool { return p.Use == "etcd" })
	// No setting or value may open a tunnel to strangers, so those that the file does not use are guarded too.
	more := []Port{{spec.UDP, 8472, 8472, "VXLAN"}, {spec.TCP, 10256, 10256, "kube-proxy health"}}
	if c.Network.CNI == spec.Cilium || c.Network.CNI == spec.NoCNI {
		more = append(more, Port{spec.UDP, 6081, 6081, "Geneve"}, Port{spec.TCP, 4240, 4240, "Cilium health"}, Port{spec.TCP, 4244, 4244, "Hubble"}, Port{spec.TCP, 9962, 9965, "Cilium metrics"})
	}
	if c.Network.CNI == spec.NoCNI {
		more = append(more, Port{spec.UDP, 4789, 4789, "VXLAN"})
	}
	for _, port := range more {
		if !slices.Contains(ports, port) {
			ports = append(ports, port)
		}
	}
	return ports
}

// Opening is a range of ports, with who may reach it.
type Opening struct {
	Port
	Sources []netip.Prefix
}

// NodePorts lists the ranges of NodePorts, and then the parts of them that the file's rules open.
func NodePorts(c *spec.Cluster) []Opening {
	openings := []Opening{{Port: Port{spec.TCP, firstNodePort, lastNodePort, "NodePorts"}}, {Port: Port{spec.UDP, firstNodePort, lastNodePort, "NodePorts"}}}
	for _, rule := range c.Firewall.Rules {
		rule = normal(rule)
		from, to, isRange := strings.Cut(rule.Port, "-")
		if !isRange {
			to = from
		}
		// A rule with no ports gives 0, which is below the range.
		first, _ := strconv.Atoi(from)
		last, _ := strconv.Atoi(to)
		if first, last = max(first, firstNodePort), min(last, lastNodePort); rule.Direction == spec.In && first <= last {
			openings = append(openings, Opening{Port{rule.Protocol, first, last, "NodePorts"}, rule.CIDRs})
		}
	}
	return openings
}

// AdmitsController reports whether Hetzner's firewall lets a public address reach the controller.
func AdmitsController(c *spec.Cluster, address netip.Addr) bool {
	return slices.ContainsFunc(c.Firewall.ControllerSources, func(p netip.Prefix) bool { return p.Contains(address) })
}

// BalancersPassHosts reports whether load balancers reach dedicated servers at their public addresses, through their host firewalls.
func BalancersPassHosts(c *spec.Cluster) bool { return c.Robot != nil && !c.Network.Private.On() }
