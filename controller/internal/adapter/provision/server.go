package provision

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/slots"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// ListServers returns the cluster's servers, with one request for each 50, and
// one more if it has an autoscaled pool. Absence from it proves nothing: ask Gone.
func ListServers(ctx context.Context, client *hetznerapi.Client, cluster *spec.Cluster, clusterID string) (servers []*hetznerapi.Server, err error) {
	if len(cluster.AutoscaledPools()) == 0 {
		servers, err = client.Servers(ctx, hetznerdata.Selector(clusterID))
	} else {
		servers, err = ListAllServers(ctx, client, cluster.Name, clusterID)
	}
	// A user may attach a server to other networks, and Hetzner promises no order among them.
	var own netip.Prefix
	if cluster.Network.Private.On() {
		own = cluster.Network.CIDR
	}
	for _, server := range servers {
		// Someone else's network may have grown beyond the range in the file.
		inRange := slices.ContainsFunc(server.Attachments, func(a hetznerdata.Attachment) bool { return own.Contains(a.Address) })
		if inRange || cluster.Network.Existing == "" {
			server.UseNetwork(own)
		}
	}
	return servers, err
}

// ListAllServers is ListServers with no spec: it always looks for the autoscaler's servers.
func ListAllServers(ctx context.Context, client *hetznerapi.Client, clusterName, clusterID string) ([]*hetznerapi.Server, error) {
	// Unlabelled ones first, so that one that is labelled meanwhile is seen twice rather than never.
	unlabelled, err := client.Servers(ctx, hetznerdata.LabelNodeGroup+",!"+hetznerdata.LabelCluster)
	if err != nil {
		return nil, err
	}
	servers, err := client.Servers(ctx, hetznerdata.Selector(clusterID))
	if err != nil {
		return nil, err
	}
	servers = slices.DeleteFunc(append(servers, unlabelled...), func(s *hetznerapi.Server) bool { return !hetznerdata.OwnsServer(s.Labels, clusterName, clusterID) })
	slices.SortStableFunc(servers, func(a, b *hetznerapi.Server) int { return cmp.Compare(a.GetId(), b.GetId()) })
	return slices.CompactFunc(servers, func(a, b *hetznerapi.Server) bool { return a.GetId() == b.GetId() }), nil
}

// Tenancy is how a node stands to its slot.
type Tenancy struct {
	// Slot is nil if it owns nothing.
	Slot *hkctlv1.Slot
	// Waits is set while the server of the node that it replaces exists, and has what the slot owns.
	Waits bool
}

// EnsureServer gives a node's server its labels, firewall, backups, protection,
// reverse DNS, volumes and floating IP. It makes no request when the listing
// and the node's record show nothing to do. It returns the listing as it now
// is; store its Server in the record, and pass the whole to later calls.
func EnsureServer(ctx context.Context, client *hetznerapi.Client, cluster *spec.Cluster, clusterID string, infrastructure *hkctlv1.Infrastructure, node *hkctlv1.NodeRecord, listed *hetznerapi.Server, tenancy Tenancy, approval loss.Approval) (*hetznerapi.Server, error) {
	if listed.GetId() != node.GetServer().GetId() && !hetznerdata.OwnsServer(listed.Labels, cluster.Name, clusterID) {
		return nil, finding.NameTaken.Errorf("server %q does not belong to this cluster", listed.Name)
	}
	pool, ok := hetznerdata.Pool(cluster, node.GetPool())
	if !ok || listed.Status == hetznerdata.StatusDeleting {
		return withRecorded(listed, node.GetServer()), nil
	}
	server, err := newPass(client, cluster, clusterID).approving(approval).ensureServer(ctx, infrastructure, pool, listed, node, tenancy)
	return server, forNode(err, listed.Name)
}

// withRecorded copies a listing, with what only the record knows.
func withRecorded(listed *hetznerapi.Server, recorded *hkctlv1.Server) *hetznerapi.Server {
	server := *listed
	server.FloatingIP = nil
	server.Server = proto.CloneOf(listed.Server)
	server.ReverseDNS = maps.Clone(listed.ReverseDNS)
	server.FirewallIDs, server.VolumeIDs, server.FloatingIPIDs = slices.Clone(listed.FirewallIDs), slices.Clone(listed.VolumeIDs), slices.Clone(listed.FloatingIPIDs)
	if recorded.GetId() == listed.GetId() {
		server.Volumes, server.FloatingIps = recorded.GetVolumes(), recorded.GetFloatingIps()
		server.LabelKeys = recorded.GetLabelKeys()
		server.ImageId = cmp.Or(server.ImageId, recorded.GetImageId())
		server.PrivateIp, server.PrivateMac = cmp.Or(server.PrivateIp, recorded.GetPrivateIp()), cmp.Or(server.PrivateMac, recorded.GetPrivateMac())
	}
	return &server
}

func (p *pass) serverLabels(pool spec.Pool, nodeGroup string) map[string]string {
	labels := p.labels(pool.ServerLabels)
	labels[hetznerdata.LabelPool], labels[hetznerdata.LabelRole] = pool.Name, string(pool.Role)
	if pool.Backups {
		labels[hetznerdata.LabelBackups] = "true"
	}
	if nodeGroup != "" {
		labels[hetznerdata.LabelNodeGroup] = nodeGroup
	}
	return labels
}

func (p *pass) ensureServer(ctx context.Context, infrastructure *hkctlv1.Infrastructure, pool spec.Pool, listed *hetznerapi.Server, n *hkctlv1.NodeRecord, tenancy Tenancy) (*hetznerapi.Server, error) {
	server := withRecorded(listed, n.GetServer())
	// Anyone can rename a server, and what was made for it carries the node's name.
	server.Name = cmp.Or(n.GetName(), server.Name)
	steps := slices.Concat(p.networkSteps(ctx, infrastructure, server), p.addressSteps(ctx, infrastructure, server, n), p.settingSteps(ctx, pool, server))
	if !pool.Autoscaled() {
		steps = slices.Concat(steps, p.reverseDNSSteps(ctx, server))
	}
	if !pool.Autoscaled() && !tenancy.Waits {
		if home := slots.Home(tenancy.Slot, pool); home != "" && home != server.GetLocation() && !node.HasJoined(n) && node.HoldOf(n) == node.NoHold {
			f := finding.VolumeTaken.Newf("the volumes of %s are in %s, and its server is in %s", server.Name, home, server.GetLocation())
			f.Fix = "Run `hkctl apply --allow-delete`, which replaces the server."
			return nil, finding.List{f}.Err()
		}
		steps = slices.Concat(steps, p.volumeSteps(ctx, pool, server, tenancy.Slot), p.floatingIPSteps(ctx, pool, server, tenancy.Slot))
	}
	// The kind is not "server", which a plan keeps for what happens to a whole node.
	if err := p.run("server-setting", server.Name, steps...); err != nil {
		return nil, err
	}
	server.Name, server.LabelKeys = listed.Name, slices.Sorted(maps.Keys(pool.ServerLabels))
	return server, nil
}

func (p *pass) networkSteps(ctx context.Context, infrastructure *hkctlv1.Infrastructure, s *hetznerapi.Server) []step {
	wall, network := infrastructure.GetFirewallId(), infrastructure.GetNetworkId()
	// Hetzner attaches both while it creates a server.
	settled := !s.Busy && (s.Status == hetznerdata.StatusRunning || s.Status == hetznerdata.StatusOff)
	return []step{
		{settled && s.HasPublicAddress() && !slices.Contains(s.FirewallIDs, wall), "apply the firewall", func() error { return p.applyFirewall(ctx, wall, s) }},
		{settled && network != 0 && s.NetworkID == 0 && s.PrivateIp != "", "attach it to the network at " + s.PrivateIp, func() error {
			return p.attachAt(ctx, s, network, s.PrivateIp)
		}},
	}
}

func (p *pass) applyFirewall(ctx context.Context, wall int64, s *hetznerapi.Server) error {
	actions, _, err := p.api.Firewall.ApplyResources(ctx, &hcloud.Firewall{ID: wall}, []hcloud.FirewallResource{
		{Type: hcloud.FirewallResourceTypeServer, Server: &hcloud.FirewallResourceServer{ID: s.GetId()}},
	})
	if err != nil && hetznerapi.Code(err) != hcloud.ErrorCodeFirewallAlreadyApplied {
		return err
	}
	s.FirewallIDs = append(s.FirewallIDs, wall)
	return p.client.Wait(ctx, actions...)
}

// settingSteps undo only what hkctl set, which a label on the server says. Each such label comes before its setting, and goes after it.
func (p *pass) settingSteps(ctx context.Context, pool spec.Pool, s *hetznerapi.Server) []step {
	target, finish := &hcloud.Server{ID: s.GetId()}, p.client.Finish(ctx)
	ownBackups, ownProtection := s.Backups && s.Labels[hetznerdata.LabelBackups] != "", s.Protected && s.Labels[hetznerdata.LabelProtected] != ""
	backUp := pool.Backups || ownBackups && !p.approval.Allows(loss.Backups(s.GetId()))
	protect := p.protects(pool.DeleteProtection, ownProtection, loss.OfServer, s.GetId())
	labels := map[string]string{}
	maps.Copy(labels, s.Labels)
	maps.DeleteFunc(labels, func(key, _ string) bool { return slices.Contains(s.LabelKeys, key) })
	maps.Copy(labels, p.serverLabels(pool, s.NodeGroup()))
	mark(labels, hetznerdata.LabelBackups, backUp)
	mark(labels, hetznerdata.LabelProtected, protect)
	changeProtection := func() error {
		s.Protected = protect
		// Hetzner requires both kinds to be equal.
		return finish(p.api.Server.ChangeProtection(ctx, target, hcloud.ServerChangeProtectionOpts{Delete: &protect, Rebuild: &protect}))
	}
	return []step{
		{ownBackups && !backUp, "switch backups off", func() error {
			s.Backups = false
			return finish(p.api.Server.DisableBackup(ctx, target))
		}},
		{ownProtection && !protect, protectionDetail(false), changeProtection},
		{!maps.Equal(labels, s.Labels), "set its labels", func() error {
			s.Labels = labels
			_, _, err := p.api.Server.Update(ctx, target, hcloud.ServerUpdateOpts{Labels: labels})
			return err
		}},
		{pool.Backups && !s.Backups, "switch backups on", func() error {
			s.Backups = true
			return finish(p.api.Server.EnableBackup(ctx, target, ""))
		}},
		{pool.DeleteProtection && !s.Protected, protectionDetail(true), changeProtection},
	}
}

func (p *pass) reverseDNSSteps(ctx context.Context, s *hetznerapi.Server) []step {
	if p.cluster.ReverseDNSDomain == "" {
		return nil
	}
	name := s.Name + "." + p.cluster.ReverseDNSDomain
	var steps []step
	for _, address := range slices.Sorted(maps.Keys(s.ReverseDNS)) {
		steps = append(steps, step{s.ReverseDNS[address] != name, "set the reverse DNS name of " + address, func() error {
			s.ReverseDNS[address] = name
			return p.client.Finish(ctx)(p.api.Server.ChangeDNSPtr(ctx, &hcloud.Server{ID: s.GetId()}, address, &name))
		}})
	}
	return steps
}
