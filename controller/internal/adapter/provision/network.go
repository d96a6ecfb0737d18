package provision

import (
	"context"
	"net"
	"net/netip"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/node"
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
			step{network != nil && len(network.Subnets) == 0, "add its subnet", func() error {
				subnet, err := p.subnet(ctx)
				if err != nil {
					return err
				}
				return p.client.Finish(ctx)(p.api.Network.AddSubnet(ctx, network, hcloud.NetworkAddSubnetOpts{Subnet: subnet}))
			}})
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
	return hcloud.NetworkSubnet{Type: hcloud.NetworkSubnetTypeCloud, NetworkZone: hcloud.NetworkZone(zone), IPRange: hetznerapi.IPNet(p.cluster.Network.Subnet)}, nil
}

// EnsureNATRoute sends the network's outbound traffic to the NAT server's private address.
// It takes over only a route that leads to one of the earlier NAT nodes.
func EnsureNATRoute(ctx context.Context, client *hetznerapi.Client, infrastructure *hkctlv1.Infrastructure, natAddress string, earlier []*hkctlv1.NodeRecord, approval loss.Approval) error {
	gateway := net.ParseIP(natAddress)
	network, _, err := client.API.Network.GetByID(ctx, infrastructure.GetNetworkId())
	if err != nil {
		return hetznerapi.Explain(err, "read the cluster's network")
	}
	if network == nil || gateway == nil {
		return finding.NetworkUnusable.Errorf("cannot route network %d through %q: one of them does not exist", infrastructure.GetNetworkId(), natAddress)
	}
	if i := slices.IndexFunc(network.Routes, hetznerapi.IsDefaultRoute); i >= 0 {
		old := network.Routes[i]
		if old.Gateway.Equal(gateway) {
			return nil
		}
		at := slices.IndexFunc(earlier, func(n *hkctlv1.NodeRecord) bool { return n.GetServer().GetPrivateIp() == old.Gateway.String() })
		if at < 0 {
			f := finding.NetworkUnusable.Newf("network %q already routes 0.0.0.0/0 to %s, which is not a NAT server of this cluster", network.Name, old.Gateway)
			f.Fix = "Delete that route in the Hetzner console if nothing needs it, then run `hkctl apply`."
			return finding.List{f}.Err()
		}
		if err := removeNATRoute(ctx, client, network, earlier[at], approval); err != nil {
			return err
		}
	}
	route := hcloud.NetworkRoute{Destination: hetznerapi.IPNet(netip.PrefixFrom(netip.IPv4Unspecified(), 0)), Gateway: gateway}
	err = client.Finish(ctx)(client.API.Network.AddRoute(ctx, network, hcloud.NetworkAddRouteOpts{Route: route}))
	return hetznerapi.Explain(err, "add the default route of network %q", network.Name)
}

// RemoveNATRoute deletes the default route if it leads to a NAT node. Routes that others made stay.
func RemoveNATRoute(ctx context.Context, client *hetznerapi.Client, infrastructure *hkctlv1.Infrastructure, nat *hkctlv1.NodeRecord, approval loss.Approval) error {
	network, _, err := client.API.Network.GetByID(ctx, infrastructure.GetNetworkId())
	if err != nil || network == nil {
		return hetznerapi.Explain(err, "read the cluster's network")
	}
	return removeNATRoute(ctx, client, network, nat, approval)
}

func removeNATRoute(ctx context.Context, client *hetznerapi.Client, network *hcloud.Network, nat *hkctlv1.NodeRecord, approval loss.Approval) error {
	gateway, i := nat.GetServer().GetPrivateIp(), slices.IndexFunc(network.Routes, hetznerapi.IsDefaultRoute)
	if i < 0 || network.Routes[i].Gateway.String() != gateway {
		return nil
	}
	// A route to a server that is gone carries nothing.
	if err := approval.Check(loss.DefaultRoute(gateway), "remove the route through "+nat.GetName()); err != nil && node.HasMachine(nat) {
		return err
	}
	err := client.Finish(ctx)(client.API.Network.DeleteRoute(ctx, network, hcloud.NetworkDeleteRouteOpts{Route: network.Routes[i]}))
	return hetznerapi.Explain(hetznerapi.IgnoreMissing(err), "remove the default route of network %q", network.Name)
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
