package provision

import (
	"context"
	"net"
	"net/netip"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// EnsureNATRoute sends the network's outbound traffic to a NAT server's private address, and reports whether
// it had to. It takes over only a route whose gateway is the cluster's own, so that nothing is lost.
func EnsureNATRoute(ctx context.Context, client *hetznerapi.Client, infrastructure *hkctlv1.Infrastructure, natAddress string, isOwn func(gateway string) bool) (moved bool, err error) {
	gateway := net.ParseIP(natAddress)
	network, _, err := client.API.Network.GetByID(ctx, infrastructure.GetNetworkId())
	if err != nil {
		return false, hetznerapi.Explain(err, "read the cluster's network")
	}
	if network == nil || gateway == nil {
		return false, finding.NetworkUnusable.Errorf("cannot route network %d through %q: one of them does not exist", infrastructure.GetNetworkId(), natAddress)
	}
	if i := slices.IndexFunc(network.Routes, hetznerapi.IsDefaultRoute); i >= 0 {
		old := network.Routes[i]
		if old.Gateway.Equal(gateway) {
			return false, nil
		}
		if !isOwn(old.Gateway.String()) {
			f := finding.NetworkUnusable.Newf("network %q already routes 0.0.0.0/0 to %s, which is not a NAT server of this cluster", network.Name, old.Gateway)
			f.Fix = "Delete that route in the Hetzner console if nothing needs it, then run `hkctl apply`."
			return false, finding.List{f}.Err()
		}
		// Hetzner allows one route to a destination, and cannot change it.
		if err := deleteDefaultRoute(ctx, client, network, old); err != nil {
			return false, err
		}
	}
	route := hcloud.NetworkRoute{Destination: hetznerapi.IPNet(netip.PrefixFrom(netip.IPv4Unspecified(), 0)), Gateway: gateway}
	err = client.Finish(ctx)(client.API.Network.AddRoute(ctx, network, hcloud.NetworkAddRouteOpts{Route: route}))
	return err == nil, hetznerapi.Explain(err, "add the default route of network %q", network.Name)
}

// RemoveNATRoute deletes the default route if it leads to a NAT node. The route goes with the server, and has its approval.
func RemoveNATRoute(ctx context.Context, client *hetznerapi.Client, infrastructure *hkctlv1.Infrastructure, nat *hkctlv1.NodeRecord, approval loss.Approval) error {
	network, _, err := client.API.Network.GetByID(ctx, infrastructure.GetNetworkId())
	if err != nil || network == nil {
		return hetznerapi.Explain(err, "read the cluster's network")
	}
	i := slices.IndexFunc(network.Routes, hetznerapi.IsDefaultRoute)
	if i < 0 || network.Routes[i].Gateway.String() != nat.GetServer().GetPrivateIp() {
		return nil
	}
	// A route to a server that is gone carries nothing.
	if err := approval.Check(loss.Server(nat.GetServer().GetId()), "remove the route through "+nat.GetName()); err != nil && node.HasMachine(nat) {
		return err
	}
	return deleteDefaultRoute(ctx, client, network, network.Routes[i])
}

func deleteDefaultRoute(ctx context.Context, client *hetznerapi.Client, network *hcloud.Network, route hcloud.NetworkRoute) error {
	err := client.Finish(ctx)(client.API.Network.DeleteRoute(ctx, network, hcloud.NetworkDeleteRouteOpts{Route: route}))
	return hetznerapi.Explain(hetznerapi.IgnoreMissing(err), "remove the default route of network %q", network.Name)
}
