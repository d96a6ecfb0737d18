package provision

import (
	"context"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func (p *pass) findNetwork(ctx context.Context) (*hcloud.Network, error) {
	switch existing := p.cluster.Network.Existing; {
	case !p.cluster.Network.Private.On():
		return nil, nil
	case existing != "":
		network, _, err := p.api.Network.Get(ctx, existing)
		if err == nil && network == nil {
			return nil, finding.NetworkUnusable.Errorf("the project has no network %q", existing)
		}
		return network, hetznerapi.Explain(err, "read network %q", existing)
	}
	networks, err := p.api.Network.AllWithOpts(ctx, hcloud.NetworkListOpts{ListOpts: hetznerapi.Labelled(hetznerdata.Selector(p.id))})
	return first(networks), hetznerapi.Explain(err, "list networks")
}

func (p *pass) ensureNetwork(ctx context.Context, network *hcloud.Network, result *hkctlv1.Infrastructure) (*hcloud.Network, error) {
	if hetznerdata.OwnsNetwork(p.cluster) {
		err := p.run("network", p.cluster.Name,
			step{network == nil, "create it", func() (err error) {
				network, err = p.createNetwork(ctx)
				return err
			}},
			step{network != nil && hetznerdata.Grows(hetznerapi.Prefix(network.IPRange), p.cluster.Network.CIDR), "extend its range", func() error {
				network.IPRange = hetznerapi.IPNet(p.cluster.Network.CIDR)
				return p.client.Finish(ctx)(p.api.Network.ChangeIPRange(ctx, network, hcloud.NetworkChangeIPRangeOpts{IPRange: network.IPRange}))
			}},
			step{network != nil && len(network.Subnets) == 0, "add its subnet", func() error {
				subnet, err := p.subnet(ctx)
				if err != nil {
					return err
				}
				return p.client.Finish(ctx)(p.api.Network.AddSubnet(ctx, network, hcloud.NetworkAddSubnetOpts{Subnet: subnet}))
			}})
		if err == nil && network != nil {
			err = p.ensureVSwitch(ctx, network)
		}
		if err != nil {
			return nil, err
		}
	}
	if network != nil {
		// The gateway is the first address of the network's range, not of the subnet's.
		ranged := hetznerapi.Prefix(network.IPRange)
		result.NetworkId, result.NetworkRange, result.NetworkGateway = network.ID, ranged.String(), ranged.Addr().Next().String()
	}
	return network, nil
}

func (p *pass) createNetwork(ctx context.Context) (*hcloud.Network, error) {
	subnet, err := p.subnet(ctx)
	if err != nil {
		return nil, err
	}
	return creation[hcloud.Network]{
		kind: "network", name: p.cluster.Name, byName: p.api.Network.GetByName,
		labels: func(n *hcloud.Network) map[string]string { return n.Labels },
		create: func() (*hcloud.Network, error) {
			network, _, err := p.api.Network.Create(ctx, hcloud.NetworkCreateOpts{
				Name: p.cluster.Name, IPRange: hetznerapi.IPNet(p.cluster.Network.CIDR), Subnets: []hcloud.NetworkSubnet{subnet}, Labels: p.labels(nil),
			})
			return network, err
		},
	}.run(ctx, p.id)
}

func (p *pass) subnet(ctx context.Context) (hcloud.NetworkSubnet, error) {
	zones, err := p.client.Zones(ctx)
	if err != nil {
		return hcloud.NetworkSubnet{}, err
	}
	zone, ok := zones[p.cluster.HomeLocation()]
	if !ok {
		return hcloud.NetworkSubnet{}, finding.LocationUnknown.Errorf("Hetzner has no location %q", p.cluster.HomeLocation())
	}
	return hcloud.NetworkSubnet{Type: hcloud.NetworkSubnetTypeCloud, NetworkZone: hcloud.NetworkZone(zone), IPRange: hetznerapi.IPNet(p.cluster.Network.CloudSubnet())}, nil
}

// RemoveRoutes deletes a network's routes that lead to the given servers, which are about to be deleted.
func RemoveRoutes(ctx context.Context, client *hetznerapi.Client, networkID int64, servers ...*hetznerapi.Server) error {
	network, _, err := client.API.Network.GetByID(ctx, networkID)
	if err != nil || network == nil {
		return hetznerapi.Explain(err, "read network %d", networkID)
	}
	for _, route := range network.Routes {
		leads := func(s *hetznerapi.Server) bool {
			return s.NetworkID == networkID && s.GetPrivateIp() == route.Gateway.String()
		}
		if !slices.ContainsFunc(servers, leads) {
			continue
		}
		err := client.Finish(ctx)(client.API.Network.DeleteRoute(ctx, network, hcloud.NetworkDeleteRouteOpts{Route: route}))
		if hetznerapi.IgnoreMissing(err) != nil {
			return hetznerapi.Explain(err, "remove the route to %s from network %q", route.Destination, network.Name)
		}
	}
	return nil
}
