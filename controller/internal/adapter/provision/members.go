package provision

import (
	"context"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// otherMembers counts what takes up room in the network beside the cluster's own servers.
func (p *pass) otherMembers(ctx context.Context, network *hcloud.Network, api *hkctlv1.LoadBalancer) (uint32, error) {
	if network == nil {
		return 0, nil
	}
	others := len(network.LoadBalancers)
	// The network was read before the API's load balancer was made.
	if api != nil && !slices.ContainsFunc(network.LoadBalancers, func(b *hcloud.LoadBalancer) bool { return b.ID == api.GetId() }) {
		others++
	}
	if hetznerdata.OwnsNetwork(p.cluster) || p.dry {
		return uint32(others), nil
	}
	own, err := ListServers(ctx, p.client, p.cluster, p.id)
	for _, member := range network.Servers {
		if !slices.ContainsFunc(own, func(s *hetznerapi.Server) bool { return s.GetId() == member.ID }) {
			others++
		}
	}
	return uint32(others), err
}
