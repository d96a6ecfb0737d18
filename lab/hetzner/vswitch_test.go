package hetzner_test

import (
	"net"
	"net/netip"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/lab/hetzner"
)

func TestVSwitchSubnetsAndIPTargets(t *testing.T) {
	p, ctx := newProject(t, hetzner.Options{Dedicated: func(a netip.Addr) bool { return a.String() == "198.51.100.7" }}), t.Context()
	couple := func(n *hcloud.Network, text string, id int64) error {
		options := hcloud.NetworkAddSubnetOpts{Subnet: subnet(text)}
		options.Subnet.Type, options.Subnet.VSwitchID = hcloud.NetworkSubnetTypeVSwitch, id
		action, _, err := p.Network.AddSubnet(ctx, n, options)
		if err == nil {
			p.wait(action)
		}
		return err
	}
	own, other := p.network("own"), p.network("other")
	p.refused(hcloud.ErrorCodeInvalidInput, couple(own, "10.0.1.0/24", 0))
	p.refused(hcloud.ErrorCodeInvalidInput, couple(own, "10.0.0.0/25", 7))
	p.check(couple(own, "10.0.1.0/24", 7))
	p.refused(hcloud.ErrorCodeInvalidInput, couple(own, "10.0.2.0/24", 8))
	p.refused(hcloud.ErrorCodeVSwitchAlreadyUsed, couple(other, "10.0.1.0/24", 7))
	if got := ok(p.Network.GetByID(ctx, own.ID)).Subnets[1]; got.VSwitchID != 7 || got.Gateway.String() != "10.0.1.1" {
		t.Errorf("%+v", got)
	}

	made := ok(p.LoadBalancer.Create(ctx, hcloud.LoadBalancerCreateOpts{
		Name: "lb", LoadBalancerType: &hcloud.LoadBalancerType{Name: "lb11"}, Location: &hcloud.Location{Name: "fsn1"}, Network: own,
	}))
	p.wait(made.Action)
	for address, owned := range map[string]bool{"198.51.100.7": true, "10.0.1.2": true, "198.51.100.8": false, "10.0.0.9": false} {
		action, _, err := p.LoadBalancer.AddIPTarget(ctx, made.LoadBalancer, hcloud.LoadBalancerAddIPTargetOpts{IP: net.ParseIP(address)})
		if !owned {
			p.refused(hcloud.ErrorCodeIPNotOwned, err)
			continue
		}
		p.check(err)
		p.wait(action)
	}
}
