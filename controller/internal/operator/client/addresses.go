package client

import (
	"context"
	"net"
	"net/netip"
	"strconv"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

// PublicHost returns a server's public address, or "" if it has none.
func PublicHost(server *hkctlv1.Server) string {
	if network, err := netip.ParsePrefix(server.GetPublicIpv6()); err == nil && server.GetPublicIpv4() == "" {
		return network.Masked().Addr().Next().String() // Hetzner's images take the first address of the /64.
	}
	return server.GetPublicIpv4()
}

// OnPort joins each host that is not empty to the port.
func OnPort(port int, hosts ...string) []string {
	var addresses []string
	for _, host := range hosts {
		if host != "" {
			addresses = append(addresses, net.JoinHostPort(host, strconv.Itoa(port)))
		}
	}
	return addresses
}

func withRole(clusterID, role string) string {
	return hetznerdata.Selector(clusterID) + "," + hetznerdata.LabelRole + "=" + role
}

// Discover lists where a cluster's controllers may be: its control planes, and the load balancer of its API.
func Discover(ctx context.Context, hetzner *hetznerapi.Client, clusterID string) ([]string, error) {
	servers, err := hetzner.Servers(ctx, withRole(clusterID, hetznerdata.RoleControlPlane))
	if err != nil {
		return nil, err
	}
	var hosts, private []string
	for _, server := range servers {
		if host := PublicHost(server.Server); host != "" {
			hosts = append(hosts, host)
		}
		private = append(private, server.GetPrivateIp())
	}
	balancers, err := hetzner.API.LoadBalancer.AllWithOpts(ctx, hcloud.LoadBalancerListOpts{ListOpts: hetznerapi.Labelled(withRole(clusterID, hetznerdata.RoleAPI))})
	for _, balancer := range balancers {
		if public := balancer.PublicNet; public.Enabled && public.IPv4.IP != nil {
			hosts = append(hosts, public.IPv4.IP.String())
		}
	}
	if len(hosts) == 0 {
		hosts = private // The operator must be inside the network, or have a tunnel to it.
	}
	return OnPort(layout.ControllerPort, hosts...), hetznerapi.Explain(err, "list load balancers")
}
