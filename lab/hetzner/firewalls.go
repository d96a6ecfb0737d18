package hetzner

import (
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"github.com/hkctl/hkctl/lab/machine"
)

const (
	maxFirewalls          = 50
	maxFirewallsPerServer = 5
	maxRules              = 50
	maxEffectiveRules     = 500
	maxRuleCIDRs          = 100
	maxRuleDescription    = 255
)

type firewall struct {
	record
	rules     []rule
	servers   map[int64]bool
	selectors []selector
}

type rule struct {
	wire   schema.FirewallRule
	parsed machine.Rule
}

func mountFirewalls(r routes) {
	k := kind[*firewall, schema.Firewall]{
		name:   "firewall",
		table:  func(p *project) *table[*firewall] { return &p.firewalls },
		render: (*project).renderFirewall,
	}
	k.mount(r)
	r["POST /firewalls"] = withBody(createFirewall)
	r["DELETE /firewalls/{id}"] = k.on(func(c *call, f *firewall) (reply, error) {
		if len(f.servers)+len(f.selectors) > 0 {
			return refuse(fail("resource_in_use", "firewall with ID %d is still in use", f.id))
		}
		c.firewalls.remove(f)
		return replyEmpty()
	})
	mountAction(r, k, "set_rules", func(c *call, f *firewall, req schema.FirewallActionSetRulesRequest) (reply, error) {
		return c.changeFirewall(f, "set_firewall_rules", func(next *firewall) (err error) {
			next.rules, err = parseRules(req.Rules)
			return err
		})
	})
	mountAction(r, k, "apply_to_resources", func(c *call, f *firewall, req schema.FirewallActionApplyToResourcesRequest) (reply, error) {
		return c.changeFirewall(f, "apply_firewall", func(next *firewall) error { return c.applyFirewall(next, req.ApplyTo) })
	})
	mountAction(r, k, "remove_from_resources", func(c *call, f *firewall, req schema.FirewallActionRemoveFromResourcesRequest) (reply, error) {
		return c.changeFirewall(f, "remove_firewall", func(next *firewall) error { return c.liftFirewall(next, req.RemoveFrom) })
	})
}

func createFirewall(c *call, req schema.FirewallCreateRequest) (reply, error) {
	rules, err := parseRules(req.Rules)
	f := &firewall{rules: rules, servers: map[int64]bool{}}
	if err := firstOf(c.firewalls.checkNew(req.Name, req.Labels), err, c.applyFirewall(f, req.ApplyTo)); err != nil {
		return refuse(err)
	}
	if len(c.firewalls.rows) >= maxFirewalls {
		return refuse(overLimit("firewall_limit"))
	}
	c.firewalls.insert(f, c.newID(), req.Name, req.Labels)
	a := c.startFirewallJob("set_firewall_rules", f, filter(c.servers.rows, f.covers))
	return replyCreated(object{"firewall": c.renderFirewall(f), "actions": []*action{a}})
}

// changeFirewall tries a change on a copy, so that a refusal changes nothing.
func (p *project) changeFirewall(f *firewall, command string, change func(*firewall) error) (reply, error) {
	next := *f
	next.servers, next.selectors = maps.Clone(f.servers), slices.Clone(f.selectors)
	if err := change(&next); err != nil {
		return refuse(err)
	}
	affected := filter(p.servers.rows, func(s *server) bool { return f.covers(s) || next.covers(s) })
	*f = next
	return replyCreated(object{"actions": []*action{p.startFirewallJob(command, f, affected)}})
}

func (p *project) startFirewallJob(command string, f *firewall, affected []*server) *action {
	touched := append([]resource{f}, collect(affected, func(s *server) resource { return s })...)
	return p.start(job{command: command, touches: touched})
}

func privateOnly() error {
	return fail("private_net_only_server", "a firewall cannot be applied to a server with no public interface")
}

func (p *project) applyFirewall(f *firewall, to []schema.FirewallResource) error {
	for _, r := range to {
		s, wanted, err := p.resolveFirewallResource(r)
		switch {
		case err != nil:
			return err
		case s != nil && f.servers[s.id], s == nil && f.selectorIndex(wanted) >= 0:
			return fail("firewall_already_applied", "the firewall is already applied to the resource")
		case s == nil:
			f.selectors = append(f.selectors, wanted)
		case !s.isPublic():
			return privateOnly()
		case len(p.firewallsOf(s)) >= maxFirewallsPerServer:
			return overLimit("firewalls_per_server_limit")
		default:
			f.servers[s.id] = true
		}
	}
	return nil
}

func (p *project) liftFirewall(f *firewall, from []schema.FirewallResource) error {
	for _, r := range from {
		s, wanted, err := p.resolveFirewallResource(r)
		switch i := f.selectorIndex(wanted); {
		case err != nil:
			return err
		case s == nil && i >= 0:
			f.selectors = slices.Delete(f.selectors, i, i+1)
		case s != nil && f.servers[s.id]:
			delete(f.servers, s.id)
		case s != nil && f.covers(s):
			return fail("firewall_managed_by_label_selector", "the firewall is applied through a label selector")
		default:
			return fail("firewall_already_removed", "the firewall is not applied to the resource")
		}
	}
	return nil
}

func (p *project) resolveFirewallResource(r schema.FirewallResource) (*server, selector, error) {
	switch {
	case r.Type == "server" && r.Server != nil:
		s, ok := p.servers.byID[r.Server.ID]
		if !ok {
			return nil, selector{}, fail("firewall_resource_not_found", "server %d not found", r.Server.ID)
		}
		return s, selector{}, nil
	case r.Type == "label_selector" && r.LabelSelector != nil && r.LabelSelector.Selector != "":
		wanted, err := parseSelector(r.LabelSelector.Selector)
		return nil, wanted, err
	}
	return nil, selector{}, invalid("type", "must be server or label_selector, with its object")
}

func (f *firewall) selectorIndex(wanted selector) int {
	return slices.IndexFunc(f.selectors, func(s selector) bool { return s.text == wanted.text })
}

func (f *firewall) selects(l labels) bool {
	return slices.ContainsFunc(f.selectors, func(s selector) bool { return s.matches(l) })
}

func (f *firewall) covers(s *server) bool {
	return s.isPublic() && (f.servers[s.id] || f.selects(s.labels))
}

func (p *project) firewallsOf(s *server) []*firewall {
	return filter(p.firewalls.rows, func(f *firewall) bool { return f.covers(s) })
}

func (p *project) filterOf(s *server) (sum machine.Firewall) {
	for _, f := range p.firewallsOf(s) {
		sum.Applied = true
		for _, r := range f.rules {
			if r.wire.Direction == "in" {
				sum.In = append(sum.In, r.parsed)
			} else {
				sum.Out = append(sum.Out, r.parsed)
			}
		}
	}
	return sum
}

func (p *project) renderFirewall(f *firewall) schema.Firewall {
	serverRef := func(id int64) schema.FirewallResource {
		return schema.FirewallResource{Type: "server", Server: &schema.FirewallResourceServer{ID: id}}
	}
	applied := collect(slices.Sorted(maps.Keys(f.servers)), serverRef)
	for _, wanted := range f.selectors {
		matched := filter(p.servers.rows, func(s *server) bool { return s.isPublic() && wanted.matches(s.labels) })
		applied = append(applied, schema.FirewallResource{
			Type: "label_selector", LabelSelector: &schema.FirewallResourceLabelSelector{Selector: wanted.text},
			AppliedToResources: collect(collect(matched, idOf), serverRef),
		})
	}
	return schema.Firewall{
		ID: f.id, Name: f.name, Labels: f.labels, Created: f.created, AppliedTo: applied,
		Rules: collect(f.rules, func(r rule) schema.FirewallRule { return r.wire }),
	}
}

func parseRules(requests []schema.FirewallRuleRequest) ([]rule, error) {
	var rules []rule
	effective := 0
	for _, req := range requests {
		r, err := parseRule(req)
		if err != nil {
			return nil, err
		}
		rules, effective = append(rules, r), effective+len(r.parsed.Peers)
	}
	if len(rules) > maxRules || effective > maxEffectiveRules {
		return nil, invalid("rules", "at most %d rules and %d effective rules are allowed", maxRules, maxEffectiveRules)
	}
	return rules, nil
}

func parseRule(req schema.FirewallRuleRequest) (r rule, err error) {
	r.wire = schema.FirewallRule(req)
	r.wire.SourceIPs, r.wire.DestinationIPs = collect(req.SourceIPs, itself), collect(req.DestinationIPs, itself)
	r.parsed.Protocol = req.Protocol
	peers, others := req.SourceIPs, req.DestinationIPs
	if req.Direction == "out" {
		peers, others = others, peers
	}
	hasPorts := req.Protocol == "tcp" || req.Protocol == "udp"
	switch {
	case req.Direction != "in" && req.Direction != "out":
		return r, invalid("rules", "direction must be in or out")
	case !hasPorts && !slices.Contains([]string{"icmp", "esp", "gre"}, req.Protocol):
		return r, invalid("rules", "unknown protocol %q", req.Protocol)
	case len(peers) == 0 || len(peers) > maxRuleCIDRs || len(others) > 0:
		return r, invalid("rules", "an inbound rule takes 1 to %d source_ips, an outbound one destination_ips", maxRuleCIDRs)
	case hasPorts != (req.Port != nil):
		return r, invalid("rules", "port is required for tcp and udp, and not allowed otherwise")
	case len(valueOr(req.Description, "")) > maxRuleDescription:
		return r, invalid("rules", "description is longer than %d characters", maxRuleDescription)
	case hasPorts:
		if r.parsed.FirstPort, r.parsed.LastPort, err = parsePorts(*req.Port); err != nil {
			return r, err
		}
	}
	for _, text := range peers {
		var peer netip.Prefix
		if peer, err = parseRange("rules", text); err != nil {
			return r, err
		}
		r.parsed.Peers = append(r.parsed.Peers, peer)
	}
	return r, nil
}

func parsePorts(text string) (first, last uint16, err error) {
	if text == "any" {
		return 1, 65535, nil
	}
	from, to, isRange := strings.Cut(text, "-")
	if !isRange {
		to = from
	}
	low, lowErr := strconv.ParseUint(from, 10, 16)
	high, highErr := strconv.ParseUint(to, 10, 16)
	if lowErr != nil || highErr != nil || low == 0 || low > high {
		return 0, 0, invalid("rules", "invalid port %q", text)
	}
	return uint16(low), uint16(high), nil
}
