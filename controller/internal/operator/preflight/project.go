package preflight

import (
	"context"
	"net/netip"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

func (c *check) existingNetwork(ctx context.Context) error {
	want := c.cluster.Network
	if !want.Private.On() || want.Existing == "" {
		return nil
	}
	const path = "network.existing"
	network, _, err := c.client.API.Network.Get(ctx, want.Existing)
	if err != nil {
		return hetznerapi.Explain(err, "read network %q", want.Existing)
	}
	if network == nil {
		c.add(path, finding.NetworkUnusable.Newf("the project has no network %q", want.Existing)).Fix = "Give the name or ID of a network in this project, or leave `existing` out."
		return nil
	}
	if owner := network.Labels[hetznerdata.LabelName]; owner != "" {
		c.add(path, finding.NetworkUnusable.Newf("network %q belongs to cluster %q, and would go with it", network.Name, owner)).Fix = "Make the shared network yourself."
	}
	if actual := hetznerapi.Prefix(network.IPRange); actual != want.CIDR.Masked() && c.old == nil {
		c.add("network.cidr", finding.NetworkUnusable.Newf("network %q has the range %s, not %s", network.Name, actual, want.CIDR)).Fix = "Set `network.cidr: " + actual.String() + "`."
	}
	zone := c.catalogue.Zones[c.cluster.HomeLocation()]
	usable := func(s hcloud.NetworkSubnet) bool {
		return s.Type != hcloud.NetworkSubnetTypeVSwitch && string(s.NetworkZone) == zone
	}
	if zone != "" && !slices.ContainsFunc(network.Subnets, usable) {
		c.add(path, finding.NetworkUnusable.Newf("network %q has no cloud subnet in zone %s", network.Name, zone)).Fix = "Add one in the Hetzner console."
	}
	c.existingSubnets(network)
	if c.old == nil {
		return c.fitsSharedNetwork(ctx, network)
	}
	return nil
}

// existingSubnets never refuses a running cluster over what it has had all along.
func (c *check) existingSubnets(network *hcloud.Network) {
	want := c.cluster.Network
	var subnets []netip.Prefix
	for _, subnet := range network.Subnets {
		subnets = append(subnets, hetznerapi.Prefix(subnet.IPRange))
	}
	autoscales := func(cluster *spec.Cluster) bool { return cluster != nil && len(cluster.AutoscaledPools()) > 0 }
	holdsServers := func(s hcloud.NetworkSubnet) bool {
		return s.Type != hcloud.NetworkSubnetTypeVSwitch && hetznerdata.InChosenSubnet(c.cluster, hetznerapi.Prefix(s.IPRange))
	}
	switch {
	case !hetznerdata.ChoosesSubnet(c.cluster):
	case c.old == nil && !slices.ContainsFunc(network.Subnets, holdsServers):
		c.add("network.subnet", finding.NetworkUnusable.Newf("network %q has no cloud subnet within %s; it has %v", network.Name, want.Subnet, subnets)).Fix =
			"Give one of its subnets, or add this one in the Hetzner console."
	// The autoscaler exits at its start over a subnet that does not exist.
	case !slices.Contains(subnets, want.Subnet.Masked()) && autoscales(c.cluster) && !autoscales(c.old):
		c.add("network.subnet", finding.NetworkUnusable.Newf("network %q has no subnet %s for the autoscaler's servers", network.Name, want.Subnet)).Fix =
			"Give one of its subnets, or add this one in the Hetzner console."
	}
	if c.old != nil {
		return
	}
	// Others may have servers in any subnet, and the nodes would route the whole of an overlapping one to pods or Services.
	clearOf := func(path string, own netip.Prefix) {
		if i := slices.IndexFunc(subnets, own.Overlaps); i >= 0 {
			c.add(path, finding.NetworkUnusable.Newf("%s %s overlaps the subnet %s of network %q", path, own, subnets[i], network.Name)).Fix =
				"Choose a range that none of the network's subnets uses."
		}
	}
	clearOf("network.pod_cidr", want.PodCIDR)
	clearOf("network.service_cidr", want.ServiceCIDR)
}

// fitsSharedNetwork checks a new cluster against what others have in the network.
func (c *check) fitsSharedNetwork(ctx context.Context, network *hcloud.Network) error {
	// A first apply that is run again meets the servers that it made before.
	ours, err := c.client.Servers(ctx, hetznerdata.LabelName+"="+c.cluster.Name)
	if err != nil {
		return err
	}
	others, need := max(len(network.Servers)-len(ours), 0), hetznerdata.MaxServers(c.cluster)+hetznerdata.Balancers(c.cluster)
	if others+need > hetznerdata.NetworkLimit {
		c.add("network.existing", finding.NetworkFull.Newf("network %q has %d other servers, and with this cluster's %d servers and load balancers it would pass %d", network.Name, others, need, hetznerdata.NetworkLimit))
	}
	for _, route := range network.Routes {
		toOurs := slices.ContainsFunc(ours, func(s *hetznerapi.Server) bool { return s.GetPrivateIp() == route.Gateway.String() })
		if c.cluster.Network.NAT != nil && hetznerapi.IsDefaultRoute(route) && !toOurs {
			c.add("network.nat", finding.NetworkUnusable.Newf("network %q already routes 0.0.0.0/0 to %s", network.Name, route.Gateway)).Fix = "Delete that route, or use another network."
		}
	}
	return nil
}
