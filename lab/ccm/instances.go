package ccm

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/lab/k3s/kube"
)

const (
	providerPrefix   = "hcloud://"
	addressFamily    = "HCLOUD_INSTANCES_ADDRESS_FAMILY"
	zoneLabelEnabled = "HCLOUD_INSTANCES_ZONE_LABEL_ENABLED"
	routesEnabled    = "HCLOUD_NETWORK_ROUTES_ENABLED"
)

// ErrNoServer says that a Node's server does not exist.
var ErrNoServer = errors.New("server not found")

var legacyZones = map[string]string{
	"fsn1": "fsn1-dc14", "nbg1": "nbg1-dc3", "hel1": "hel1-dc2", "ash": "ash-dc1", "hil": "hil-dc1", "sin": "sin-dc1",
}

// Instance is what the CCM gives a Node.
type Instance struct {
	ProviderID string
	Addresses  []kube.Address
	Labels     map[string]string
	Off        bool
}

// Instance finds a Node's server by its provider ID, or else by its name.
func (c *Cloud) Instance(ctx context.Context, name, providerID string) (Instance, error) {
	server, err := c.server(ctx, name, providerID)
	if err != nil {
		return Instance{}, err
	}
	if server == nil {
		return Instance{}, fmt.Errorf("failed to get instance metadata: no matching server found for node '%s': %w", name, ErrNoServer)
	}
	location := server.Location.Name
	instance := Instance{
		ProviderID: providerPrefix + strconv.FormatInt(server.ID, 10),
		Addresses:  c.addresses(server),
		Off:        server.Status == hcloud.ServerStatusOff,
		Labels: map[string]string{
			"node.kubernetes.io/instance-type":   server.ServerType.Name,
			"topology.kubernetes.io/region":      location,
			"instance.hetzner.cloud/provided-by": "cloud",
		},
	}
	if c.enabled(zoneLabelEnabled) {
		instance.Labels["topology.kubernetes.io/zone"] = legacyZones[location]
	}
	return instance, nil
}

// CheckNodeIP refuses a kubelet's --node-ip that Hetzner does not know. Such a
// Node keeps its uninitialized taint.
func (i Instance) CheckNodeIP(ip string) error {
	if ip == "" || slices.ContainsFunc(i.Addresses, func(a kube.Address) bool { return a.Address == ip }) {
		return nil
	}
	return fmt.Errorf("failed to get node address from cloud provider that matches ip: %s", ip)
}

func (c *Cloud) server(ctx context.Context, name, providerID string) (server *hcloud.Server, err error) {
	if providerID == "" {
		server, _, err = c.client.Server.GetByName(ctx, name)
		return server, err
	}
	id, err := serverID(providerID)
	if err == nil {
		server, _, err = c.client.Server.GetByID(ctx, id)
	}
	return server, err
}

func serverID(providerID string) (int64, error) {
	id, ok := strings.CutPrefix(providerID, providerPrefix)
	if !ok {
		return 0, fmt.Errorf("providerID does not have one of the expected prefixes (hcloud://, hrobot://, hcloud://bm-): %s", providerID)
	}
	return strconv.ParseInt(id, 10, 64)
}

func (c *Cloud) addresses(server *hcloud.Server) []kube.Address {
	addresses := []kube.Address{{Type: "Hostname", Address: server.Name}}
	family := c.getenv(addressFamily)
	if public := server.PublicNet.IPv4; family != "ipv6" && !public.IsUnspecified() {
		addresses = append(addresses, kube.Address{Type: "ExternalIP", Address: public.IP.String()})
	}
	if public := server.PublicNet.IPv6; (family == "ipv6" || family == "dualstack") && !public.IsUnspecified() {
		host := slices.Clone(public.IP)
		host[len(host)-1] |= 1
		addresses = append(addresses, kube.Address{Type: "ExternalIP", Address: host.String()})
	}
	for _, private := range server.PrivateNet {
		if c.network != nil && private.Network.ID == c.network.ID {
			addresses = append(addresses, kube.Address{Type: "InternalIP", Address: private.IP.String()})
		}
	}
	return addresses
}

// SyncRoutes gives the network one route to each node's pods, and removes the
// others inside clusterCIDR. It does nothing unless routes are enabled.
func (c *Cloud) SyncRoutes(ctx context.Context, clusterCIDR *net.IPNet, nodes []kube.Node) error {
	if c.network == nil || !c.enabled(routesEnabled) {
		return nil
	}
	network, _, err := c.client.Network.GetByID(ctx, c.network.ID)
	if network == nil {
		return err
	}
	missing := map[string]hcloud.NetworkRoute{}
	for _, n := range nodes {
		if _, pods, err := net.ParseCIDR(n.Spec.PodCIDR); err == nil && n.Spec.ProviderID != "" {
			missing[pods.String()] = hcloud.NetworkRoute{Destination: pods, Gateway: net.ParseIP(n.Address("InternalIP"))}
		}
	}
	for _, route := range network.Routes {
		if key := route.Destination.String(); missing[key].Gateway.Equal(route.Gateway) {
			delete(missing, key)
		} else if clusterCIDR.Contains(route.Destination.IP) {
			err = errors.Join(err, c.await(ctx)(c.client.Network.DeleteRoute(ctx, network, hcloud.NetworkDeleteRouteOpts{Route: route})))
		}
	}
	for _, route := range missing {
		err = errors.Join(err, c.await(ctx)(c.client.Network.AddRoute(ctx, network, hcloud.NetworkAddRouteOpts{Route: route})))
	}
	return err
}
