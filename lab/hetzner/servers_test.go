package hetzner_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/lab/hetzner"
)

func TestCreateIsAsynchronousAndLocksTheServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, ctx := newProject(t, hetzner.Options{Delays: hetzner.Delays{Create: 10 * time.Second}}), t.Context()
		made := ok(p.Server.Create(ctx, order("a", in(p.network("net")))))
		if s := made.Server; s.Status != hcloud.ServerStatusInitializing || len(s.PrivateNet) != 0 || made.RootPassword == "" {
			t.Errorf("the reply has status %s, private addresses %v and root password %q", s.Status, s.PrivateNet, made.RootPassword)
		}
		time.Sleep(9 * time.Second)
		p.refused(hcloud.ErrorCodeLocked, errOf(p.Server.Poweroff(ctx, made.Server)))
		time.Sleep(2 * time.Second)
		s := ok(p.Server.GetByID(ctx, made.Server.ID))
		if s.Status != hcloud.ServerStatusRunning || s.PrivateNet[0].IP.String() != "10.0.0.2" {
			t.Errorf("then it has status %s and private addresses %v", s.Status, s.PrivateNet)
		}
	})
}

func TestCreateRefuses(t *testing.T) {
	p, ctx := newProject(t, hetzner.Options{}), t.Context()
	p.server("taken")
	network, firewall := p.network("net"), ok(p.Firewall.Create(ctx, hcloud.FirewallCreateOpts{Name: "wall"})).Firewall
	armSnapshot := ok(p.Image.List(ctx, hcloud.ImageListOpts{Type: []hcloud.ImageType{"snapshot"}, Architecture: []hcloud.Architecture{"arm"}}))[0]
	before := p.api.Resources()
	type opts = hcloud.ServerCreateOpts
	for name, c := range map[string]struct {
		code   hcloud.ErrorCode
		change func(*opts)
	}{
		"a used name":           {"uniqueness_error", func(o *opts) { o.Name = "taken" }},
		"an underscore":         {"invalid_input", func(o *opts) { o.Name = "a_b" }},
		"a plus in a label":     {"invalid_input", labelled(map[string]string{"k3s": "v1.34.3+k3s1"})},
		"a reserved label":      {"invalid_input", labelled(map[string]string{"hetzner.cloud/a": "b"})},
		"too much user data":    {"invalid_input", func(o *opts) { o.UserData = strings.Repeat("x", 32<<10+1) }},
		"a type that is gone":   {"invalid_input", func(o *opts) { o.ServerType.Name = "cx22" }},
		"a withdrawn type":      {"invalid_input", func(o *opts) { o.ServerType.Name = "cpx11" }},
		"a type sold elsewhere": {"invalid_input", func(o *opts) { o.Location.Name = "ash" }},
		"the other arch":        {"invalid_input", func(o *opts) { o.Image = armSnapshot }},
		"an unknown key":        {"invalid_input", func(o *opts) { o.SSHKeys = []*hcloud.SSHKey{{ID: 1}} }},
		"another zone's network": {"no_subnet_available", func(o *opts) {
			o.ServerType.Name, o.Location.Name, o.Networks = "cpx11", "ash", []*hcloud.Network{network}
		}},
		"a firewall with no public address": {"private_net_only_server", func(o *opts) {
			o.PublicNet, o.Networks = &hcloud.ServerCreatePublicNet{}, []*hcloud.Network{network}
			o.Firewalls = []*hcloud.ServerCreateFirewall{{Firewall: *firewall}}
		}},
	} {
		if err := errOf(p.Server.Create(ctx, order("new", c.change))); !hcloud.IsError(err, c.code) {
			t.Errorf("%s: got %v, want %s", name, err, c.code)
		}
	}
	if after := p.api.Resources(); !slices.Equal(before, after) {
		t.Errorf("refused creates changed %v to %v", before, after)
	}
}

func TestNetworksAndPlacementGroupsFillUp(t *testing.T) {
	p, ctx := newProject(t, hetzner.Options{}), t.Context()
	network := p.network("net")
	group := ok(p.PlacementGroup.Create(ctx, hcloud.PlacementGroupCreateOpts{Name: "g", Type: "spread"})).PlacementGroup
	grouped := func(o *hcloud.ServerCreateOpts) { o.PlacementGroup = group }
	for i := range 100 {
		ok(p.Server.Create(ctx, order(fmt.Sprint("n", i), in(network))))
	}
	for i := range 10 {
		ok(p.Server.Create(ctx, order(fmt.Sprint("g", i), grouped)))
	}
	p.refused(hcloud.ErrorCodeResourceLimitExceeded, errOf(p.Server.Create(ctx, order("more", in(network)))))
	p.refused(hcloud.ErrorCodeServiceError, errOf(p.Server.Create(ctx, order("more", grouped))))

	first, response, err := p.Server.List(ctx, hcloud.ServerListOpts{ListOpts: hcloud.ListOpts{PerPage: 500}})
	p.check(err)
	all, err := p.Server.All(ctx)
	p.check(err)
	if paging := response.Meta.Pagination; len(first) != 50 || paging.LastPage != 3 || len(all) != 110 {
		t.Errorf("a page has %d servers, there are %d pages, and all have %d", len(first), paging.LastPage, len(all))
	}
}

func TestLabelSelectors(t *testing.T) {
	p := newProject(t, hetzner.Options{})
	p.server("a", labelled(map[string]string{"x.io/role": "cp", "old": ""}))
	p.server("b", labelled(map[string]string{"x.io/role": "worker"}))
	p.server("c")
	for selector, want := range map[string]string{
		"x.io/role=cp": "a", "x.io/role==cp": "a", "x.io/role!=cp": "bc", "x.io/role": "ab", "!x.io/role": "c", "old=": "a",
		"x.io/role in (cp, worker),!old": "b", "x.io/role notin (worker)": "ac",
	} {
		got := ""
		for _, s := range ok(p.Server.List(t.Context(), hcloud.ServerListOpts{ListOpts: hcloud.ListOpts{LabelSelector: selector}})) {
			got += s.Name
		}
		if got != want {
			t.Errorf("%s selects %q, want %q", selector, got, want)
		}
	}
	p.refused(hcloud.ErrorCodeInvalidInput, errOf(p.Server.List(t.Context(), hcloud.ServerListOpts{ListOpts: hcloud.ListOpts{LabelSelector: "a=b+c"}})))
}

func TestDeleteFreesWhatTheServerHeld(t *testing.T) {
	p, ctx := newProject(t, hetzner.Options{}), t.Context()
	firewall := ok(p.Firewall.Create(ctx, hcloud.FirewallCreateOpts{Name: "wall"})).Firewall
	s := p.server("a", func(o *hcloud.ServerCreateOpts) { o.Firewalls = []*hcloud.ServerCreateFirewall{{Firewall: *firewall}} })
	volume := ok(p.Volume.Create(ctx, hcloud.VolumeCreateOpts{Name: "data", Size: 10, Server: s}))
	p.wait(volume.NextActions...)

	p.refused(hcloud.ErrorCodeResourceInUse, last(p.Firewall.Delete(ctx, firewall)))
	p.refused(hcloud.ErrorCodeServiceError, last(p.Volume.Delete(ctx, volume.Volume)))
	p.refused("must_be_unassigned", last(p.PrimaryIP.Delete(ctx, &hcloud.PrimaryIP{ID: s.PublicNet.IPv4.ID})))
	p.refused(hcloud.ErrorCodeInvalidInput, errOf(p.Server.ChangeProtection(ctx, s, hcloud.ServerChangeProtectionOpts{Delete: new(true)})))
	p.wait(ok(p.Server.ChangeProtection(ctx, s, hcloud.ServerChangeProtectionOpts{Delete: new(true), Rebuild: new(true)})))
	p.refused(hcloud.ErrorCodeProtected, errOf(p.Server.DeleteWithResult(ctx, s)))
	p.wait(ok(p.Server.ChangeProtection(ctx, s, hcloud.ServerChangeProtectionOpts{Delete: new(false), Rebuild: new(false)})))

	p.wait(ok(p.Server.DeleteWithResult(ctx, s)).Action)
	p.check(last(p.Firewall.Delete(ctx, firewall)))
	if left := p.api.Resources(); !slices.Equal(left, []string{"volume data"}) {
		t.Errorf("left: %v, want the volume alone", left)
	}
	if next := p.server("b"); !next.PublicNet.IPv4.IP.Equal(s.PublicNet.IPv4.IP) {
		t.Errorf("the next server has %s, not the freed %s", next.PublicNet.IPv4.IP, s.PublicNet.IPv4.IP)
	}
}

func TestChangeTypeNeedsAStoppedServerOfTheSameArchitecture(t *testing.T) {
	p, ctx := newProject(t, hetzner.Options{}), t.Context()
	s := p.server("a")
	to := func(name string) hcloud.ServerChangeTypeOpts {
		return hcloud.ServerChangeTypeOpts{ServerType: &hcloud.ServerType{Name: name}}
	}
	p.refused(hcloud.ErrorCodeServerNotStopped, errOf(p.Server.ChangeType(ctx, s, to("cx33"))))
	p.wait(ok(p.Server.Poweroff(ctx, s)))
	p.refused(hcloud.ErrorCodeInvalidServerType, errOf(p.Server.ChangeType(ctx, s, to("cax21"))))
	p.wait(ok(p.Server.ChangeType(ctx, s, to("cx33"))))
	if m, _ := p.api.Server("a"); m.Cores != 4 || m.DiskGB != 40 {
		t.Errorf("the machine has %d cores and %d GB, want 4 and the old 40", m.Cores, m.DiskGB)
	}
}

func TestNetworkRefuses(t *testing.T) {
	p, ctx := newProject(t, hetzner.Options{}), t.Context()
	for _, bad := range []string{"8.8.0.0/16", "10.0.0.0/25"} {
		p.refused(hcloud.ErrorCodeInvalidInput, errOf(p.Network.Create(ctx, hcloud.NetworkCreateOpts{Name: "bad", IPRange: cidr(bad)})))
	}
	n := p.network("net")
	for _, bad := range []string{"10.0.0.0/25", "10.1.0.0/24", "10.0.1.0/31"} {
		p.refused(hcloud.ErrorCodeInvalidInput, errOf(p.Network.AddSubnet(ctx, n, hcloud.NetworkAddSubnetOpts{Subnet: subnet(bad)})))
	}
	s := p.server("a", in(n))
	route := hcloud.NetworkRoute{Destination: cidr("10.0.0.128/25"), Gateway: s.PrivateNet[0].IP}
	p.refused(hcloud.ErrorCodeInvalidInput, errOf(p.Network.AddRoute(ctx, n, hcloud.NetworkAddRouteOpts{Route: route})))
	p.refused(hcloud.ErrorCodeServiceError, errOf(p.Network.DeleteSubnet(ctx, n, hcloud.NetworkDeleteSubnetOpts{Subnet: n.Subnets[0]})))
	taken := hcloud.ServerAttachToNetworkOpts{Network: n, IP: s.PrivateNet[0].IP}
	p.refused(hcloud.ErrorCodeIPNotAvailable, errOf(p.Server.AttachToNetwork(ctx, p.server("b"), taken)))
}

func TestFirewallsFollowLabels(t *testing.T) {
	p, ctx := newProject(t, hetzner.Options{}), t.Context()
	p.refused(hcloud.ErrorCodeInvalidInput, errOf(p.Firewall.Create(ctx, hcloud.FirewallCreateOpts{Name: "bad", Rules: []hcloud.FirewallRule{tcpIn("90-80")}})))
	ok(p.Firewall.Create(ctx, hcloud.FirewallCreateOpts{Name: "web", Rules: []hcloud.FirewallRule{tcpIn("80-90")}, ApplyTo: []hcloud.FirewallResource{
		{Type: "label_selector", LabelSelector: &hcloud.FirewallResourceLabelSelector{Selector: "web"}},
	}}))
	s := p.server("a")
	allows := func(port uint16) bool {
		m, _ := p.api.Server("a")
		return m.Firewall.AllowsIn("tcp", m.PublicIPv4, port)
	}
	open := allows(22)
	ok(p.Server.Update(ctx, s, hcloud.ServerUpdateOpts{Labels: map[string]string{"web": "yes"}}))
	if !open || allows(22) || !allows(85) {
		t.Errorf("port 22 was open: %v; now 22: %v, 85: %v", open, allows(22), allows(85))
	}
}

func TestLoadBalancerHealthFollowsItsTargets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, ctx := newProject(t, hetzner.Options{}), t.Context()
		n := p.network("net")
		s := p.server("a", in(n))
		made := ok(p.LoadBalancer.Create(ctx, hcloud.LoadBalancerCreateOpts{
			Name: "lb", LoadBalancerType: &hcloud.LoadBalancerType{Name: "lb11"}, Location: &hcloud.Location{Name: "fsn1"},
			Services: []hcloud.LoadBalancerCreateOptsService{{Protocol: "tcp", ListenPort: new(443), DestinationPort: new(6443)}},
		}))
		p.wait(made.Action)
		lb, target := made.LoadBalancer, hcloud.LoadBalancerAddServerTargetOpts{Server: s, UsePrivateIP: new(true)}
		p.refused(hcloud.ErrorCodeLoadBalancerNotAttachedToNetwork, errOf(p.LoadBalancer.AddServerTarget(ctx, lb, target)))
		p.wait(ok(p.LoadBalancer.AttachToNetwork(ctx, lb, hcloud.LoadBalancerAttachToNetworkOpts{Network: n})))
		p.wait(ok(p.LoadBalancer.AddServerTarget(ctx, lb, target)))
		expect := func(want hcloud.LoadBalancerTargetHealthStatusStatus) {
			t.Helper()
			if got := ok(p.LoadBalancer.GetByID(ctx, lb.ID)).Targets[0].HealthStatus[0].Status; got != want {
				t.Errorf("the target is %s, want %s", got, want)
			}
		}
		expect("unknown")
		time.Sleep(2 * time.Second)
		expect("healthy")
		p.wait(ok(p.Server.Poweroff(ctx, s)))
		time.Sleep(2 * time.Second)
		expect("unhealthy")
	})
}
