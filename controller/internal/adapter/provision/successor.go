package provision

import (
	"context"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

const addressPoll = time.Second

// FreePrimaryIPs returns the project's unassigned Primary IPs that have one of the addresses.
func FreePrimaryIPs(ctx context.Context, client *hetznerapi.Client, addresses []string) ([]*hcloud.PrimaryIP, error) {
	all, err := client.API.PrimaryIP.All(ctx)
	return slices.DeleteFunc(all, func(ip *hcloud.PrimaryIP) bool {
		return ip.AssigneeID != 0 || !slices.Contains(addresses, primaryIPOf(ip).Address)
	}), hetznerapi.Explain(err, "list Primary IPs")
}

// StartAt starts a server that was created stopped, at the first of the private
// addresses that is free or else at any. A create call cannot ask for one.
// It may be repeated, and does nothing to a server that runs with a private address, or is gone.
func StartAt(ctx context.Context, client *hetznerapi.Client, cluster *spec.Cluster, networkID, serverID int64, addresses []string, limit time.Duration) error {
	target, network := &hcloud.Server{ID: serverID}, &hcloud.Network{ID: networkID}
	for deadline := time.Now().Add(limit); ; {
		server, err := client.Server(ctx, serverID)
		switch {
		case err != nil || server == nil || server.Status == hetznerdata.StatusRunning && (server.GetPrivateIp() != "" || networkID == 0):
			return err
		case time.Now().After(deadline):
			return fmt.Errorf("server %q has not taken its private address within %s; Hetzner says that it is %s", server.Name, limit, server.Status)
		case !server.Busy && server.Status == hetznerdata.StatusRunning:
			err = PowerOff(ctx, client, serverID) // Someone started it too early, and it must boot with its network.
		case server.Busy || server.Status != hetznerdata.StatusOff:
			err = sleep.OrFail(ctx, addressPoll)
		case server.GetPrivateIp() != "" && (len(addresses) == 0 || slices.Contains(addresses, server.GetPrivateIp())):
			return PowerOn(ctx, client, serverID)
		case server.GetPrivateIp() != "":
			err = client.Finish(ctx)(client.API.Server.DetachFromNetwork(ctx, target, hcloud.ServerDetachFromNetworkOpts{Network: network}))
		case len(addresses) == 0 && hetznerdata.ChoosesSubnet(cluster):
			err = joinSubnet(ctx, client, cluster, networkID, serverID)
		default:
			options := hcloud.ServerAttachToNetworkOpts{Network: network}
			if len(addresses) > 0 {
				options.IP = net.ParseIP(addresses[0])
			}
			err = client.Finish(ctx)(client.API.Server.AttachToNetwork(ctx, target, options))
			if hetznerapi.Code(err) == hcloud.ErrorCodeIPNotAvailable && len(addresses) > 0 {
				addresses, err = addresses[1:], nil
			} else if hetznerapi.Code(err) == hcloud.ErrorCodeServerAlreadyAttached {
				err = sleep.OrFail(ctx, addressPoll) // The create call's own attachment was still under way.
			}
		}
		if err != nil {
			return hetznerapi.Explain(err, "give server %q its private address", server.Name)
		}
	}
}
