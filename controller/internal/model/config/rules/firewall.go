package rules

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/firewall"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// Hetzner's limits for one firewall.
const (
	maxRules          = 50
	maxRangesInRule   = 100
	maxEffectiveRules = 500
	maxDescription    = 255
)

func (c *checker) firewall() {
	f := c.Firewall
	c.ruleRanges("firewall.api_sources", f.APISources)
	c.ruleRanges("firewall.controller_sources", f.ControllerSources)
	if len(f.ControllerSources) == 0 {
		c.report(finding.FileFirewall, "firewall.controller_sources", "with no controller_sources, hkctl could never reach the cluster").
			fix("List the addresses that hkctl runs from, or remove the key.")
	} else if lockout := firewall.NodeLockout(c.Cluster); lockout != nil {
		c.problems = append(c.problems, &Problem{Finding: lockout, At: lockout.GetPath(), Uses: []string{"network.private"}})
	}
	c.restrictionsHold()
	c.firewallSize()
	seen := map[string]bool{}
	for i, rule := range f.Rules {
		at := index("firewall.rules", i)
		c.rule(at, rule)
		same := fmt.Sprint(rule.Direction, " ", rule.Protocol, " ", rule.Port, rule.CIDRs)
		if seen[same] {
			c.report(finding.FileRisk, at, "%s repeats an earlier rule", at).fix("Remove it.")
		}
		seen[same] = true
	}
}

// firewallSize counts the rules as they are sent, since hkctl's own depend on the network, the CNI and the user's.
func (c *checker) firewallSize() {
	// With no private network, the ingress's load balancer gets a rule too.
	rules := firewall.Rules(c.Cluster, prefixes("192.0.2.1/32"))
	if given := len(c.Firewall.Rules); len(rules) > maxRules {
		c.report(finding.FileLimit, "firewall.rules", "%d rules and hkctl's own make %d, over Hetzner's limit of %d", given, len(rules), maxRules).
			fix("Join rules with port ranges.")
	}
	effective := 0
	for _, rule := range rules {
		effective += len(rule.CIDRs)
	}
	if effective > maxEffectiveRules {
		c.report(finding.FileLimit, "firewall.rules", "the rules hold %d ranges in all, over Hetzner's limit of %d", effective, maxEffectiveRules).fix("Use fewer, larger ranges.")
	}
}

func (c *checker) rule(path string, rule spec.FirewallRule) {
	switch at := path + ".port"; {
	case !rule.Protocol.HasPorts() && rule.Port != "":
		c.report(finding.FileFirewall, at, "a rule for %s cannot have a port", rule.Protocol).fix("Remove `port`.")
	case rule.Protocol.HasPorts() && rule.Port == "":
		c.report(finding.FileFirewall, at, "a rule for %s needs a port", rule.Protocol).fix("Add `port: 443`, a range, or `port: any`.").uses(path + ".protocol")
	case rule.Protocol.HasPorts() && !validPort(rule.Port):
		c.report(finding.FileFirewall, at, "%s is not a port", quote(rule.Port)).fix("Give one from 1 to 65535, a rising range such as 30000-32767, or any.")
	}
	if len(rule.CIDRs) == 0 {
		c.report(finding.FileFirewall, path+".cidrs", "the rule has no cidrs, so it allows nothing").fix("List at least one range, or remove the rule.")
	}
	c.ruleRanges(path+".cidrs", rule.CIDRs)
	if utf8.RuneCountInString(rule.Description) > maxDescription {
		c.report(finding.FileFirewall, path+".description", "the description is over Hetzner's limit of %d characters", maxDescription).fix("Shorten it.")
	}
}

func (c *checker) ruleRanges(path string, ranges []netip.Prefix) {
	if len(ranges) > maxRangesInRule {
		c.report(finding.FileLimit, path, "%s has %d ranges, over Hetzner's limit of %d for a rule", path, len(ranges), maxRangesInRule).fix("Use fewer, larger ranges.")
	}
}

func validPort(port string) bool {
	from, to, isRange := strings.Cut(port, "-")
	if !isRange {
		to = from
	}
	low, lowErr := strconv.ParseUint(from, 10, 16)
	high, highErr := strconv.ParseUint(to, 10, 16)
	return port == "any" || lowErr == nil && highErr == nil && 0 < low && low <= high && from[0] != '0' && to[0] != '0'
}
