package rules

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/hkctl/hkctl/controller/internal/finding"
	"github.com/hkctl/hkctl/controller/internal/spec"
)

// Hetzner's limits for one firewall, and the most rules that hkctl adds to it.
const (
	maxRules          = 50
	maxRangesInRule   = 100
	maxEffectiveRules = 500
	maxDescription    = 255
	ownInboundRules   = 5
	ownOutboundRules  = 10
)

func (c *checker) firewall() {
	f := c.Firewall
	c.ruleRanges("firewall.api_sources", f.APISources)
	c.ruleRanges("firewall.controller_sources", f.ControllerSources)
	if len(f.ControllerSources) == 0 {
		c.report(finding.FileFirewall, "firewall.controller_sources", "with no controller_sources, hkctl could never reach the cluster").
			fix("List the addresses that hkctl runs from, or remove the key.")
	}
	own := ownInboundRules
	if f.RestrictOutbound {
		own += ownOutboundRules
	}
	if len(f.Rules)+own > maxRules {
		c.report(finding.FileLimit, "firewall.rules", "%d rules, with %d of hkctl's own, are over Hetzner's limit of %d", len(f.Rules), own, maxRules).
			fix("Join rules with port ranges.")
	}
	effective := 2*own + len(f.APISources) + len(f.ControllerSources)
	seen := map[string]bool{}
	for i, rule := range f.Rules {
		at := index("firewall.rules", i)
		effective += len(rule.CIDRs)
		c.rule(at, rule)
		same := fmt.Sprint(rule.Direction, " ", rule.Protocol, " ", rule.Port, rule.CIDRs)
		if seen[same] {
			c.report(finding.FileRisk, at, "%s repeats an earlier rule", at).fix("Remove it.")
		}
		seen[same] = true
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
