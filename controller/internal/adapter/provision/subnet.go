package provision

import (
	"context"
	"net"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// inChosenSubnet tries to attach something to each subnet that the file allows, until one has room.
// Attach is given nil to leave the choice to Hetzner: where the file makes none, and for a
// cluster that was made before its choice was checked, whose range holds no subnet.
func inChosenSubnet(cluster *spec.Cluster, network *hcloud.Network, attach func(subnet *net.IPNet) error) (err error) {
	subnets := slices.DeleteFunc(slices.Clone(network.Subnets), func(s hcloud.NetworkSubnet) bool {
		return s.Type == hcloud.NetworkSubnetTypeVSwitch || !hetznerdata.InChosenSubnet(cluster, hetznerapi.Prefix(s.IPRange))
	})
	if !hetznerdata.ChoosesSubnet(cluster) || len(subnets) == 0 {
		return attach(nil)
	}
	for _, subnet := range subnets {
		if err = attach(subnet.IPRange); hetznerapi.Code(err) != hcloud.ErrorCodeNoSubnetAvailable {
			break
		}
	}
	return err
}

// joinSubnet attaches a server that was created with no network. It may be repeated.
func joinSubnet(ctx context.Context, client *hetznerapi.Client, cluster *spec.Cluster, networkID, serverID int64) error {
	network, _, err := client.API.Network.GetByID(ctx, networkID)
	if err != nil || network == nil {
		return hetznerapi.Explain(orMissing(err), "read network %d", networkID)
	}
	err = inChosenSubnet(cluster, network, func(subnet *net.IPNet) error {
		options := hcloud.ServerAttachToNetworkOpts{Network: network, IPRange: subnet}
		return client.Finish(ctx)(client.API.Server.AttachToNetwork(ctx, &hcloud.Server{ID: serverID}, options))
	})
	if hetznerapi.Code(err) == hcloud.ErrorCodeServerAlreadyAttached {
		return nil
	}
	return hetznerapi.Explain(err, "attach server %d to %s of network %q", serverID, cluster.Network.Subnet, network.Name)
}
