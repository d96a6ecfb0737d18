// Package firewall works out the rules of a cluster's Hetzner firewall, and
// whether they would lock the operator out.
package firewall

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/proto/layout"
)

const (
	// maxCIDRs is Hetzner's limit for one rule.
	maxCIDRs  = 100
	allPorts  = "1-65535"
	nodePorts = "30000-32767"
)

// Port is a range of ports that nodes use between themselves.
type Port struct {
	Protocol    spec.Protocol
	First, Last int
	Use         string
}

func (p Port) text() string {
	if p.First == p.Last {
		return strconv.Itoa(p.First)
	}
	return fmt.Sprintf("%d-%d", p.First, p.Last)
}

// ClusterPorts lists what Hetzner's firewall leaves open to all when there is
// no private network, since it cannot list the peers. The agents' host
// firewall must guard every one of them.
func ClusterPorts(c *spec.Cluster) []Port {
	if c.Network.Private.On() {
		return nil
	}
	return append([]Port{{spec.TCP, layout.APIPort, layout.APIPort, "Kubernetes API"}}, nodePortsOf(c)...)
}

// Rules returns the firewall's rules. Balancers are the public addresses of
// the cluster's load balancers, which reach their targets through the firewall
// when there is no private network.
func Rules(c *spec.Cluster, balancers []netip.Prefix) []spec.FirewallRule {
	var rules ruleSet
	anywhere := spec.Anywhere()
	rules.add(ControllerRules(c)...)
	if c.Network.Private.On() {
		rules.add(ours(spec.In, spec.TCP, strconv.Itoa(layout.APIPort), "Kubernetes API", c.Firewall.APISources))
	} else {
		rules.add(ours(spec.In, spec.TCP, nodePorts, "load balancers", balancers))
	}
	for _, port := range ClusterPorts(c) {
		rules.add(ours(spec.In, port.Protocol, port.text(), port.Use+", guarded on each node", anywhere))
	}
	if c.Firewall.ICMP.On() {
		rules.add(ours(spec.In, spec.ICMP, "", "ping", anywhere))
	}
	if c.ServiceLB() && len(c.Frontends()) > 0 {
		rules.add(ours(spec.In, spec.TCP, "80", "ingress", anywhere), ours(spec.In, spec.TCP, "443", "ingress", anywhere))
	}
	if RestrictsOutbound(c) {
		rules.add(outbound(c)...)
	}
	rules.add(c.Firewall.Rules...)
	return rules
}

// ControllerRules returns the rules that let hkctl in.
func ControllerRules(c *spec.Cluster) []spec.FirewallRule {
	var rules ruleSet
	for _, port := range hetznerdata.ControllerPorts(c) {
		rules.add(ours(spec.In, spec.TCP, strconv.Itoa(port), "controller", c.Firewall.ControllerSources))
	}
	return rules
}

func ours(direction spec.Direction, protocol spec.Protocol, port, use string, cidrs []netip.Prefix) spec.FirewallRule {
	return spec.FirewallRule{Description: "hkctl: " + use, Direction: direction, Protocol: protocol, Port: port, CIDRs: cidrs}
}

type ruleSet []spec.FirewallRule

// add splits long rules, and drops those that are empty or there already.
func (s *ruleSet) add(rules ...spec.FirewallRule) {
	for _, rule := range rules {
		rule = normal(rule)
		for cidrs := range slices.Chunk(rule.CIDRs, maxCIDRs) {
			rule.CIDRs = cidrs
			if !contains(*s, rule) {
				*s = append(*s, rule)
			}
		}
	}
}

func normal(rule spec.FirewallRule) spec.FirewallRule {
	switch {
	case !rule.Protocol.HasPorts():
		rule.Port = ""
	case rule.Port == "" || rule.Port == "any":
		rule.Port = allPorts
	}
	cidrs := make([]netip.Prefix, len(rule.CIDRs))
	for i, cidr := range rule.CIDRs {
		cidrs[i] = cidr.Masked()
	}
	slices.SortFunc(cidrs, netip.Prefix.Compare)
	rule.CIDRs = slices.Compact(cidrs)
	return rule
}

// Describe says what a rule allows. Rules that allow the same read the same.
func Describe(rule spec.FirewallRule) string {
	rule = normal(rule)
	cidrs := make([]string, len(rule.CIDRs))
	for i, cidr := range rule.CIDRs {
		cidrs[i] = cidr.String()
	}
	way := " from "
	if rule.Direction == spec.Out {
		way = " to "
	}
	return strings.TrimSpace(string(rule.Protocol)+" "+rule.Port) + way + strings.Join(cidrs, ", ")
}

func contains(rules []spec.FirewallRule, rule spec.FirewallRule) bool {
	text := Describe(rule)
	return slices.ContainsFunc(rules, func(r spec.FirewallRule) bool { return Describe(r) == text })
}

// Diff says how to get from one set of rules to another, or "" if they allow the same.
func Diff(have, want []spec.FirewallRule) string {
	var changes []string
	for _, rule := range want {
		if !contains(have, rule) {
			changes = append(changes, "allow "+Describe(rule))
		}
	}
	for _, rule := range have {
		if !contains(want, rule) {
			changes = append(changes, "no longer allow "+Describe(rule))
		}
	}
	return strings.Join(changes, "; ")
}
