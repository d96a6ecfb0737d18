package preflight

import (
	"context"
	"fmt"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
)

// vSwitch checks a new or changed vSwitch against the project's networks.
func (c *check) vSwitch(ctx context.Context) error {
	n := c.cluster.Network
	if _, has := c.cluster.VSwitchSubnet(); !has || c.old != nil && c.old.Network.VSwitch != nil && *c.old.Network.VSwitch == *n.VSwitch {
		return nil
	}
	networks, err := c.client.API.Network.All(ctx)
	if err != nil {
		return hetznerapi.Explain(err, "list networks")
	}
	for _, network := range networks {
		have, wanted := provision.VSwitchSubnet(network, n.VSwitch)
		switch {
		case n.Existing == network.Name || n.Existing == fmt.Sprint(network.ID):
			if !wanted {
				c.add("network.vswitch", finding.NetworkUnusable.Newf("network %q has no subnet %s of vSwitch %d, and hkctl adds none to a network that it did not make", network.Name, n.VSwitch.Subnet, n.VSwitch.ID)).Fix =
					"Add it in the Hetzner console, or give the ID and the subnet that the network has."
			}
		case n.Existing == "" && network.Labels[hetznerdata.LabelName] == c.cluster.Name:
			c.roomForVSwitch(network)
		case have != nil && have.VSwitchID == int64(n.VSwitch.ID):
			c.add("network.vswitch.id", finding.NetworkUnusable.Newf("vSwitch %d is joined to network %q, and can be joined to only one", have.VSwitchID, network.Name)).Fix =
				"Delete its subnet there, or use another vSwitch."
		}
	}
	return nil
}

func (c *check) roomForVSwitch(network *hcloud.Network) {
	const path = "network.vswitch.subnet"
	want := c.cluster.Network.VSwitch
	if have, wanted := provision.VSwitchSubnet(network, want); have != nil && !wanted && network.Labels[hetznerdata.LabelVSwitch] == "" {
		c.add(path, finding.NetworkUnusable.Newf("network %q has the subnet %s of vSwitch %d, and can have only one", network.Name, have.IPRange, have.VSwitchID)).Fix =
			"Give that ID and subnet, or delete the subnet in the Hetzner console."
	}
	for _, subnet := range network.Subnets {
		switch taken := hetznerapi.Prefix(subnet.IPRange); {
		case subnet.Type == hcloud.NetworkSubnetTypeVSwitch || !taken.Overlaps(want.Subnet):
		case taken == c.cluster.Network.CIDR:
			c.add(path, finding.NetworkUnusable.Newf("the servers' subnet fills all of network %q, which has no room for a vSwitch's", network.Name)).Fix =
				fmt.Sprintf("Let the network grow: set `network.subnet: %s`, and a `network.cidr` that starts at the same address and is larger.", taken)
		default:
			c.add(path, finding.NetworkUnusable.Newf("%s overlaps the subnet %s of network %q", want.Subnet, taken, network.Name)).Fix = "Set `" + path + "` to a free part of `network.cidr`."
		}
	}
}
