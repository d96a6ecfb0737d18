package draft

import (
	"cmp"
	"fmt"
	"math/bits"
	"net/netip"
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/config/rules"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/setting"
)

// SetRanges takes the address ranges. A network that holds the pods' and Services' ranges gets a subnet clear of them.
func (d *Draft) SetRanges(network, pods, services netip.Prefix) {
	n := &d.Network
	n.CIDR, n.PodCIDR, n.ServiceCIDR = network, pods, services
	filled := d.Clone()
	filled.Defaults()
	clashes := func(r netip.Prefix) bool {
		return r.Overlaps(filled.Network.PodCIDR) || r.Overlaps(filled.Network.ServiceCIDR)
	}
	if first := netip.PrefixFrom(network.Addr(), max(network.Bits(), 16)); clashes(network) && !clashes(first) {
		n.Subnet = first
	}
}

func (d *Draft) fitNetwork() {
	n, nodes := &d.Network, d.MaxNodeCount()
	noIPv4 := slices.ContainsFunc(d.Pools(), func(p spec.Pool) bool { return p.PublicIPv4 == spec.Off })
	if noIPv4 && n.NAT == nil && n.Existing == "" && n.Private != spec.Off && len(d.ControlPlanes) > 0 {
		n.NAT = &spec.NAT{Type: d.ControlPlanes[0].Type}
		d.In.Note(finding.ImportMended, "servers with no public IPv4 address need a way out, so network.nat adds a %s", n.NAT.Type)
	}
	if nodes > rules.MaxPrivateServers && n.Private != spec.Off && n.NAT == nil && n.Existing == "" && !n.NativeRouting {
		n.Private, n.CIDR, n.Subnet = spec.Off, netip.Prefix{}, netip.Prefix{}
		d.In.Note(finding.ImportMended, "the pools can reach %d servers and a private network holds %d, so network.private is false", nodes, rules.MaxPrivateServers).
			Fix = "To keep a private network, lower the pools' sizes."
	}
	have := 16
	if n.PodCIDR.IsValid() {
		have = n.PodCIDR.Bits()
	}
	if need := 24 - bits.Len(uint(max(nodes-1, 0))); n.Private == spec.Off && have == 16 && need < have && need >= 9 {
		n.PodCIDR = netip.MustParsePrefix(fmt.Sprintf("10.128.0.0/%d", need))
		d.In.Note(finding.ImportMended, "a /16 has room for the pods of 256 nodes, so network.pod_cidr is %s", n.PodCIDR)
	}
}

// FirewallRule takes a rule in the shape of Hetzner's API.
func (d *Draft) FirewallRule(v setting.Value) {
	rule := spec.FirewallRule{
		Description: v.Get("description").Text(),
		Direction:   spec.Direction(cmp.Or(v.Get("direction").Lower(), string(spec.In))),
		Protocol:    spec.Protocol(cmp.Or(v.Get("protocol").Lower(), string(spec.TCP))),
	}
	if port := cmp.Or(v.Get("port").Lower(), "any"); rule.Protocol.HasPorts() {
		rule.Port = port
	}
	ranges, other := v.Get("source_ips"), v.Get("destination_ips")
	if rule.Direction == spec.Out {
		ranges, other = other, ranges
	}
	other.Skip() // Hetzner ignores it.
	if rule.CIDRs = ranges.Prefixes(); len(rule.CIDRs) == 0 {
		v.Note(finding.ImportNotNeeded, "not needed: %s (it has no addresses, so it allows nothing)", v.Path())
		return
	}
	d.Firewall.Rules = append(d.Firewall.Rules, rule)
}
