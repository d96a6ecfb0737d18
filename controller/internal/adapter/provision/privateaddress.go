package provision

import (
	"context"
	"fmt"
	"net"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// addressSteps give a control plane the private address back that etcd knows it by. Hetzner cannot change
// one, so the server leaves the network first. If it is cut short there, networkSteps attaches it.
func (p *pass) addressSteps(ctx context.Context, infrastructure *hkctlv1.Infrastructure, s *hetznerapi.Server, n *hkctlv1.NodeRecord) []step {
	network, known := infrastructure.GetNetworkId(), n.GetServer().GetPrivateIp()
	now := s.AddressIn(network)
	moved := node.HasFixedAddress(n) && now != "" && known != "" && now != known
	return []step{{moved, fmt.Sprintf("move it in the network from %s back to %s", now, known), func() error {
		options := hcloud.ServerDetachFromNetworkOpts{Network: &hcloud.Network{ID: network}}
		err := p.client.Finish(ctx)(p.api.Server.DetachFromNetwork(ctx, &hcloud.Server{ID: s.GetId()}, options))
		if err != nil && hetznerapi.Code(err) != "server_not_attached_to_network" {
			return err
		}
		s.Attachments = nil
		return p.attachAt(ctx, s, network, known)
	}}}
}

func (p *pass) attachAt(ctx context.Context, s *hetznerapi.Server, network int64, address string) error {
	s.NetworkID, s.PrivateIp = network, address
	options := hcloud.ServerAttachToNetworkOpts{Network: &hcloud.Network{ID: network}, IP: net.ParseIP(address)}
	switch err := p.client.Finish(ctx)(p.api.Server.AttachToNetwork(ctx, &hcloud.Server{ID: s.GetId()}, options)); hetznerapi.Code(err) {
	case hcloud.ErrorCodeServerAlreadyAttached:
		return nil
	case hcloud.ErrorCodeIPNotAvailable:
		f := finding.HetznerRefused.Newf("%s cannot have its private address %s again, since something else in the network has it", s.Name, address)
		f.Fix = "Detach the server or load balancer that has " + address + " from the network, and run `hkctl apply`."
		return finding.List{f}.Err()
	default:
		return err
	}
}
