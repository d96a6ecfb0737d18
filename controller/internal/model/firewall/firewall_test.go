package firewall_test

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/firewall"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

var office = []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}

func cluster(change func(*spec.Cluster)) *spec.Cluster {
	c := &spec.Cluster{Name: "prod", ControlPlanes: []spec.Pool{{Name: "cp", Type: "cx23", Location: "fsn1", Count: 3}}}
	change(c)
	c.Defaults()
	return c
}

func describe(c *spec.Cluster) []string {
	var lines []string
	for _, rule := range firewall.Rules(c, nil) {
		lines = append(lines, strings.Replace(firewall.Describe(rule), "0.0.0.0/0, ::/0", "anywhere", 1))
	}
	return lines
}

func TestRules(t *testing.T) {
	base := []string{"tcp 7443 from anywhere", "tcp 6443 from anywhere", "icmp from anywhere"}
	if got := describe(cluster(func(*spec.Cluster) {})); !slices.Equal(got, base) {
		t.Errorf("by default: %q", got)
	}
	for name, c := range map[string]struct {
		change     func(*spec.Cluster)
		has, lacks string
	}{
		"narrowed API":        {func(c *spec.Cluster) { c.Firewall.APISources = office }, "tcp 6443 from 192.0.2.0/24", "tcp 6443 from anywhere"},
		"closed API":          {func(c *spec.Cluster) { c.Firewall.APISources = []netip.Prefix{} }, "tcp 7443", "6443"},
		"stock image":         {func(c *spec.Cluster) { c.OS, c.Firewall.ControllerSources = spec.Debian13, office }, "tcp 7444 from 192.0.2.0/24", "7444 from anywhere"},
		"single node":         {func(c *spec.Cluster) { c.ControlPlanes[0].Count = 1 }, "tcp 443 from anywhere", " to "},
		"public network":      {func(c *spec.Cluster) { c.Network.Private = spec.Off }, "udp 51820-51821 from anywhere", "30000"},
		"restricted outbound": {func(c *spec.Cluster) { c.Firewall.RestrictOutbound = true }, "udp 53 to anywhere", "tcp 22"},
		"one outbound rule": {func(c *spec.Cluster) {
			c.Firewall.Rules = []spec.FirewallRule{{Direction: spec.Out, Port: "any", CIDRs: office}}
		}, "tcp 443 to anywhere", "any "},
	} {
		if got := strings.Join(describe(cluster(c.change)), "\n"); !strings.Contains(got, c.has) || strings.Contains(got, c.lacks) {
			t.Errorf("%s: want %q and no %q in:\n%s", name, c.has, c.lacks, got)
		}
	}
}

func TestLongListsAreSplitAndRepeatsDropped(t *testing.T) {
	rules := firewall.Rules(cluster(func(c *spec.Cluster) {
		for i := range 150 {
			c.Firewall.APISources = append(c.Firewall.APISources, netip.PrefixFrom(netip.AddrFrom4([4]byte{192, 0, 2, byte(i)}), 32))
		}
		c.Firewall.Rules = []spec.FirewallRule{{Port: "7443", CIDRs: spec.Anywhere()}}
	}), nil)
	if len(rules) != 4 || len(rules[1].CIDRs) != 100 || len(rules[2].CIDRs) != 50 {
		t.Errorf("got %v", rules)
	}
}

func TestLockout(t *testing.T) {
	narrow := func(c *spec.Cluster) { c.Firewall.ControllerSources = office }
	for name, c := range map[string]struct {
		change   func(*spec.Cluster)
		operator string
		want     finding.Kind
	}{
		"open, unknown address":   {func(*spec.Cluster) {}, "", finding.Kind{}},
		"narrow, unknown address": {narrow, "", finding.FirewallMayLockOut},
		"no private network":      {func(c *spec.Cluster) { narrow(c); c.Network.Private = spec.Off }, "192.0.2.5", finding.FirewallLockout},
		"listed":                  {narrow, "::ffff:192.0.2.5", finding.Kind{}},
		"left out":                {narrow, "198.51.100.5", finding.FirewallLockout},
		"in the private network":  {narrow, "10.0.0.9", finding.Kind{}},
		"left out of the API":     {func(c *spec.Cluster) { c.Firewall.APISources = office }, "198.51.100.5", finding.FirewallMayLockOut},
	} {
		operator, _ := netip.ParseAddr(c.operator)
		if got := firewall.Lockout(cluster(c.change), operator); got.Has(c.want) != (c.want.Code != "") || c.want.Code == "" && len(got) > 0 {
			t.Errorf("%s: got %v, want %q", name, got, c.want.Code)
		}
	}
}
