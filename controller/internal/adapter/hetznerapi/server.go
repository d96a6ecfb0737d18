package hetznerapi

import (
	"context"
	"net/netip"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Server is a server as the API last showed it.
type Server = hetznerdata.Server

// Server returns the server with this ID, or nil if Hetzner answers 404.
func (c *Client) Server(ctx context.Context, id int64) (*Server, error) {
	server, _, err := c.API.Server.GetByID(ctx, id)
	return ServerOf(server), Explain(err, "read server %d", id)
}

// ServerNamed returns the server of this name, whoever owns it, or nil.
func (c *Client) ServerNamed(ctx context.Context, name string) (*Server, error) {
	server, _, err := c.API.Server.GetByName(ctx, name)
	return ServerOf(server), Explain(err, "look for server %q", name)
}

// Servers returns the servers that match a label selector, each once, in the
// order of their IDs. One request gives 50. A deletion between two pages can
// hide a server, so absence from the list proves nothing.
func (c *Client) Servers(ctx context.Context, selector string) ([]*Server, error) {
	var servers []*Server
	seen := map[int64]bool{}
	// Page by page, since the SDK's form of a thousand servers takes megabytes.
	options := hcloud.ServerListOpts{ListOpts: Labelled(selector), Sort: []string{"id:asc"}}
	for options.Page = 1; ; {
		listed, reply, err := c.API.Server.List(ctx, options)
		if err != nil {
			return nil, Explain(err, "list servers")
		}
		for _, server := range listed {
			if !seen[server.ID] {
				seen[server.ID] = true
				servers = append(servers, ServerOf(server))
			}
		}
		pages := reply.Meta.Pagination
		if pages == nil || pages.NextPage == 0 {
			return servers, nil
		}
		options.Page = pages.NextPage
	}
}

// ServerOf converts the SDK's server, which may be nil.
func ServerOf(s *hcloud.Server) *Server {
	if s == nil {
		return nil
	}
	server := &Server{
		Server: &hkctlv1.Server{Id: s.ID, CreatedAt: timestamppb.New(s.Created)},
		Name:   s.Name, Status: hetznerdata.Status(s.Status), Labels: s.Labels,
		Busy: s.Locked, Backups: s.BackupWindow != "", Protected: s.Protection.Delete, DiskGB: s.PrimaryDiskSize, ReverseDNS: map[string]string{},
	}
	server.IPv4ID, server.IPv6ID = s.PublicNet.IPv4.ID, s.PublicNet.IPv6.ID
	if s.ServerType != nil {
		server.Type, server.Arch = s.ServerType.Name, ArchOf(s.ServerType.Architecture)
	}
	if s.Location != nil {
		server.Location = s.Location.Name
	}
	if s.Image != nil { // It is nil once the image has been deleted.
		server.ImageId = s.Image.ID
	}
	if s.PlacementGroup != nil {
		server.PlacementGroupID = s.PlacementGroup.ID
	}
	if !s.PublicNet.IPv4.IsUnspecified() {
		server.PublicIpv4 = s.PublicNet.IPv4.IP.String()
		server.ReverseDNS[server.PublicIpv4] = s.PublicNet.IPv4.DNSPtr
	}
	if s.PublicNet.IPv6.Network != nil {
		server.PublicIpv6 = s.PublicNet.IPv6.Network.String()
		prefix, _ := netip.AddrFromSlice(s.PublicNet.IPv6.Network.IP)
		first := prefix.Next().String()
		server.ReverseDNS[first] = s.PublicNet.IPv6.DNSPtr[first]
	}
	for _, private := range s.PrivateNet {
		if address, ok := netip.AddrFromSlice(private.IP); ok {
			server.Attachments = append(server.Attachments, hetznerdata.Attachment{NetworkID: private.Network.ID, Address: address.Unmap(), MAC: private.MACAddress})
		}
	}
	// The first, until a caller that knows the cluster's range chooses.
	server.UseNetwork(netip.PrefixFrom(netip.IPv4Unspecified(), 0))
	for _, applied := range s.PublicNet.Firewalls {
		server.FirewallIDs = append(server.FirewallIDs, applied.Firewall.ID)
	}
	for _, volume := range s.Volumes {
		server.VolumeIDs = append(server.VolumeIDs, volume.ID)
	}
	for _, ip := range s.PublicNet.FloatingIPs {
		server.FloatingIPIDs = append(server.FloatingIPIDs, ip.ID)
	}
	return server
}

// ArchOf converts Hetzner's name for an architecture.
func ArchOf(architecture hcloud.Architecture) hkctlv1.Arch {
	switch architecture {
	case hcloud.ArchitectureX86:
		return hkctlv1.Arch_ARCH_AMD64
	case hcloud.ArchitectureARM:
		return hkctlv1.Arch_ARCH_ARM64
	}
	return hkctlv1.Arch_ARCH_UNSPECIFIED
}
