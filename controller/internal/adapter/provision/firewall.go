package provision

import (
	"context"
	"maps"
	"net/netip"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/firewall"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// MendFirewall lets the spec's controller_sources reach the controller again,
// with the Hetzner token alone, and says what it changed, if anything. It only
// adds rules: the apply that follows removes the old ones.
func MendFirewall(ctx context.Context, client *hetznerapi.Client, cluster *spec.Cluster, clusterID string) (string, error) {
	p := newPass(client, cluster, clusterID)
	wall, err := p.findFirewall(ctx)
	if err != nil || wall == nil {
		return "", err
	}
	have := rulesOf(wall)
	want := slices.Clone(have)
	for _, rule := range firewall.ControllerRules(cluster) {
		if firewall.Diff(have, append(slices.Clone(have), rule)) != "" {
			want = append(want, rule)
		}
	}
	diff := firewall.Diff(have, want)
	return diff, p.run("firewall", wall.Name, step{diff != "", diff, func() error { return p.setRules(ctx, wall, want) }})
}

func (p *pass) findFirewall(ctx context.Context) (*hcloud.Firewall, error) {
	walls, err := p.api.Firewall.AllWithOpts(ctx, hcloud.FirewallListOpts{ListOpts: hetznerapi.Labelled(hetznerdata.Selector(p.id))})
	return first(walls), hetznerapi.Explain(err, "list firewalls")
}

func (p *pass) ensureFirewall(ctx context.Context, wall *hcloud.Firewall, balancers []*hcloud.LoadBalancer) (int64, error) {
	var sources []netip.Prefix
	for _, balancer := range balancers {
		// The CCM deletes one after this pass, and Hetzner then gives its address to a stranger.
		leaves := p.approval.Allows(loss.LoadBalancer(balancer.ID))
		if address, err := netip.ParseAddr(hetznerapi.Address(balancer.PublicNet.IPv4.IP)); err == nil && !isAPIBalancer(balancer) && !leaves {
			sources = append(sources, netip.PrefixFrom(address, address.BitLen()))
		}
	}
	err := p.run("firewall", p.cluster.Name, step{wall == nil, "create it", func() (err error) {
		wall, err = p.createFirewall(ctx, sources)
		return err
	}})
	if err != nil || wall == nil {
		return 0, err
	}
	rules, labels := firewall.Rules(p.cluster, sources), p.firewallLabels(wall.Labels)
	diff := firewall.Diff(rulesOf(wall), rules)
	return wall.ID, p.run("firewall", wall.Name,
		step{diff != "", diff, func() error { return p.setRules(ctx, wall, rules) }},
		step{!maps.Equal(labels, wall.Labels), "set its labels", func() error {
			_, _, err := p.api.Firewall.Update(ctx, wall, hcloud.FirewallUpdateOpts{Labels: labels})
			return err
		}})
}

// firewallLabels carry the guard against destroy, since every cluster has a firewall and destroy has no spec.
func (p *pass) firewallLabels(have map[string]string) map[string]string {
	labels := p.labels(have)
	mark(labels, hetznerdata.LabelProtected, p.cluster.DeleteProtection.Cluster)
	return labels
}

func (p *pass) createFirewall(ctx context.Context, balancers []netip.Prefix) (*hcloud.Firewall, error) {
	return creation[hcloud.Firewall]{
		kind: "firewall", name: p.cluster.Name, byName: p.api.Firewall.GetByName,
		labels: func(f *hcloud.Firewall) map[string]string { return f.Labels },
		create: func() (*hcloud.Firewall, error) {
			// Applied to nothing yet, so there is no action worth waiting for.
			result, _, err := p.api.Firewall.Create(ctx, hcloud.FirewallCreateOpts{
				Name: p.cluster.Name, Labels: p.firewallLabels(nil), Rules: hetznerRules(firewall.Rules(p.cluster, balancers)),
			})
			return result.Firewall, err
		},
	}.run(ctx, p.id)
}

// setRules waits for the rules alone, not for the action that Hetzner adds for each server.
func (p *pass) setRules(ctx context.Context, wall *hcloud.Firewall, rules []spec.FirewallRule) error {
	actions, _, err := p.api.Firewall.SetRules(ctx, wall, hcloud.FirewallSetRulesOpts{Rules: hetznerRules(rules)})
	if err != nil {
		return err
	}
	return p.client.Wait(ctx, slices.DeleteFunc(actions, func(a *hcloud.Action) bool { return a.Command == "apply_firewall" })...)
}

func hetznerRules(rules []spec.FirewallRule) []hcloud.FirewallRule {
	converted := make([]hcloud.FirewallRule, len(rules))
	for i, rule := range rules {
		out := &converted[i]
		out.Direction, out.Protocol = hcloud.FirewallRuleDirection(rule.Direction), hcloud.FirewallRuleProtocol(rule.Protocol)
		if rule.Port != "" {
			out.Port = &rule.Port
		}
		if rule.Description != "" {
			out.Description = &rule.Description
		}
		ranges := &out.SourceIPs
		if rule.Direction == spec.Out {
			ranges = &out.DestinationIPs
		}
		for _, cidr := range rule.CIDRs {
			*ranges = append(*ranges, *hetznerapi.IPNet(cidr))
		}
	}
	return converted
}

func rulesOf(wall *hcloud.Firewall) []spec.FirewallRule {
	rules := make([]spec.FirewallRule, len(wall.Rules))
	for i, rule := range wall.Rules {
		out := &rules[i]
		out.Direction, out.Protocol = spec.Direction(rule.Direction), spec.Protocol(rule.Protocol)
		if rule.Port != nil {
			out.Port = *rule.Port
		}
		if rule.Description != nil {
			out.Description = *rule.Description
		}
		for _, cidr := range slices.Concat(rule.SourceIPs, rule.DestinationIPs) {
			out.CIDRs = append(out.CIDRs, hetznerapi.Prefix(&cidr))
		}
	}
	return rules
}
