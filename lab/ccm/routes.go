package ccm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	cloudprovider "k8s.io/cloud-provider"
)

const (
	routesEnabled = "HCLOUD_NETWORK_ROUTES_ENABLED"
	// gatewayMaxAge is how long a cached server is good for its private address.
	gatewayMaxAge = time.Minute
)

// routes answers the route controller.
type routes struct {
	*Cloud
	// listed is the network as ListRoutes last saw it.
	listed atomic.Pointer[hcloud.Network]
}

func (c *Cloud) currentNetwork(ctx context.Context) (*hcloud.Network, error) {
	network, _, err := c.client.Network.GetByID(ctx, c.network.ID)
	if network == nil {
		return nil, cmp.Or(err, errors.New("network not found: "+c.network.Name))
	}
	return network, nil
}

// ListRoutes calls a route a black hole if its gateway is in no listed server, and the controller then deletes it.
func (r *routes) ListRoutes(ctx context.Context, _ string) ([]*cloudprovider.Route, error) {
	network, err := r.currentNetwork(ctx)
	if err != nil {
		return nil, err
	}
	r.listed.Store(network)
	servers, err := r.servers.all(ctx)
	if err != nil {
		return nil, err
	}
	owners := map[string]types.NodeName{}
	for _, server := range servers {
		if private := server.PrivateNetFor(network); private != nil {
			owners[private.IP.String()] = types.NodeName(server.Name)
		}
	}
	var all []*cloudprovider.Route
	for _, route := range network.Routes {
		owner, known := owners[route.Gateway.String()]
		all = append(all, &cloudprovider.Route{
			Name: route.Gateway.String() + "-" + route.Destination.String(), DestinationCIDR: route.Destination.String(), TargetNode: owner, Blackhole: !known,
		})
	}
	return all, nil
}

func (r *routes) CreateRoute(ctx context.Context, _, _ string, route *cloudprovider.Route) error {
	_, destination, err := net.ParseCIDR(route.DestinationCIDR)
	if err != nil {
		return err
	}
	gateway, err := r.gatewayOf(ctx, string(route.TargetNode))
	if err != nil {
		return err
	}
	network, err := r.currentNetwork(ctx)
	if err != nil {
		return err
	}
	if existing, ok := routeTo(network, route.DestinationCIDR); ok && existing.Gateway.Equal(gateway) {
		return nil
	}
	if err := r.deleteRoute(ctx, network, route.DestinationCIDR); err != nil {
		return err
	}
	err = r.await(ctx)(r.client.Network.AddRoute(ctx, network, hcloud.NetworkAddRouteOpts{Route: hcloud.NetworkRoute{Destination: destination, Gateway: gateway}}))
	if hcloud.IsError(err, hcloud.ErrorCodeLocked, hcloud.ErrorCodeConflict) { // The controller retries only a conflict.
		return apierrors.NewConflict(corev1.Resource("nodes"), string(route.TargetNode), err)
	}
	return err
}

func (r *routes) DeleteRoute(ctx context.Context, _ string, route *cloudprovider.Route) error {
	return r.deleteRoute(ctx, r.listed.Load(), route.DestinationCIDR)
}

func (r *routes) deleteRoute(ctx context.Context, network *hcloud.Network, destination string) error {
	route, ok := routeTo(network, destination)
	if !ok {
		return nil
	}
	return r.await(ctx)(r.client.Network.DeleteRoute(ctx, network, hcloud.NetworkDeleteRouteOpts{Route: route}))
}

func routeTo(network *hcloud.Network, destination string) (hcloud.NetworkRoute, bool) {
	for _, route := range network.Routes {
		if route.Destination.String() == destination {
			return route, true
		}
	}
	return hcloud.NetworkRoute{}, false
}

// gatewayOf returns a Node's private address, once the Node itself has it.
func (r *routes) gatewayOf(ctx context.Context, name string) (net.IP, error) {
	node, err := r.nodes.Get(name)
	if err != nil {
		return nil, err
	}
	server, err := r.serverOf(ctx, node, gatewayMaxAge)
	if server == nil {
		return nil, cmp.Or(err, fmt.Errorf("hcloud server for node %s not found", name))
	}
	private := server.PrivateNetFor(r.network)
	for _, address := range node.Status.Addresses {
		if private != nil && address.Type == corev1.NodeInternalIP && address.Address == private.IP.String() {
			return private.IP, nil
		}
	}
	return nil, fmt.Errorf("node %s has no address in the network %s", name, r.network.Name)
}
