package provision

import (
	"context"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func primaryIPOf(ip *hcloud.PrimaryIP) hetznerdata.PrimaryIP {
	converted := hetznerdata.PrimaryIP{
		Resource: hetznerdata.Resource{ID: ip.ID, Name: ip.Name, Labels: ip.Labels, Protected: ip.Protection.Delete},
		Placed:   hetznerdata.Placed{Type: string(ip.Type), Location: ip.Location.Name}, Address: ip.IP.String(),
		AssigneeID: ip.AssigneeID, OnServer: ip.AssigneeID != 0 && ip.AssigneeType == "server",
	}
	if ip.Type == hcloud.PrimaryIPTypeIPv6 {
		converted.Address = ip.Network.String()
	}
	return converted
}

func slotAddressOf(ip *hcloud.PrimaryIP, borrowed bool) *hkctlv1.SlotAddress {
	return &hkctlv1.SlotAddress{Id: ip.ID, Address: primaryIPOf(ip).Address, Location: ip.Location.Name, Borrowed: borrowed}
}

// KeepPrimaryIPs makes a server's public addresses outlive it, and returns them; nil for a kind that it lacks.
// One that the user has already kept or protected stays the user's, and is not changed.
func KeepPrimaryIPs(ctx context.Context, client *hetznerapi.Client, cluster *spec.Cluster, clusterID, pool string, serverID int64) (ipv4, ipv6 *hkctlv1.SlotAddress, err error) {
	p := newPass(client, cluster, clusterID)
	server, err := client.Server(ctx, serverID)
	if server == nil {
		return nil, nil, err
	}
	if ipv4, err = p.keepPrimaryIP(ctx, server.IPv4ID, pool); err == nil {
		ipv6, err = p.keepPrimaryIP(ctx, server.IPv6ID, pool)
	}
	return ipv4, ipv6, hetznerapi.Explain(err, "keep the public addresses of server %q", server.Name)
}

func (p *pass) keepPrimaryIP(ctx context.Context, id int64, pool string) (*hkctlv1.SlotAddress, error) {
	if id == 0 {
		return nil, nil
	}
	ip, _, err := p.api.PrimaryIP.GetByID(ctx, id)
	if ip == nil {
		return nil, err
	}
	if !hetznerdata.Owned(ip.Labels, p.id) && (!ip.AutoDelete || ip.Protection.Delete) {
		return slotAddressOf(ip, true), nil
	}
	// One request, so that it never outlives its server without the label by which destroy finds it.
	if labels := p.labels(ip.Labels); ip.AutoDelete {
		labels[hetznerdata.LabelPool] = pool
		_, _, err = p.api.PrimaryIP.Update(ctx, ip, hcloud.PrimaryIPUpdateOpts{AutoDelete: new(false), Labels: &labels})
	}
	return slotAddressOf(ip, false), err
}

// OutlivingIPv4 returns a server's IPv4 address if the user has set that to outlive it, or nil. The server may be gone.
func OutlivingIPv4(ctx context.Context, client *hetznerapi.Client, clusterID string, server *hkctlv1.Server) (*hkctlv1.SlotAddress, error) {
	ip, _, err := client.API.PrimaryIP.GetByIP(ctx, server.GetPublicIpv4())
	if ip == nil || ip.AutoDelete && !ip.Protection.Delete || hetznerdata.Owned(ip.Labels, clusterID) || ip.AssigneeID != 0 && ip.AssigneeID != server.GetId() {
		return nil, hetznerapi.Explain(err, "look for the primary IP %s", server.GetPublicIpv4())
	}
	return slotAddressOf(ip, true), nil
}

// Inheritable returns those of a slot's addresses that a node's new server can take. It leaves out
// what was deleted or given to another server, and fails while a deleted server still holds one.
func Inheritable(ctx context.Context, client *hetznerapi.Client, clusterID string, addresses []*hkctlv1.SlotAddress) (free []*hcloud.PrimaryIP, err error) {
	for _, address := range addresses {
		ip, _, err := client.API.PrimaryIP.GetByID(ctx, address.GetId())
		switch {
		case err != nil:
			return nil, hetznerapi.Explain(err, "read the primary IP %s", address.GetAddress())
		case ip == nil, ip.Labels[hetznerdata.LabelCluster] != "" && !hetznerdata.Owned(ip.Labels, clusterID):
		case ip.AssigneeID == 0:
			free = append(free, ip)
		default:
			if err := CheckNotDetaching(ctx, client, primaryIPOf(ip)); err != nil {
				return nil, err
			}
		}
	}
	return free, nil
}

// CheckNotDetaching fails, for the caller to try again, while an address still names a server that is deleted.
func CheckNotDetaching(ctx context.Context, client *hetznerapi.Client, ip hetznerdata.PrimaryIP) error {
	if !ip.OnServer {
		return nil
	}
	holder, err := client.Server(ctx, ip.AssigneeID)
	if err == nil && (holder == nil || holder.Status == hetznerdata.StatusDeleting) {
		return finding.HetznerUnavailable.Errorf("Hetzner has yet to take %s from its deleted server", ip.Address)
	}
	return err
}

// Unpark gives a server that was created parked its public addresses and the firewall. A kind of
// address that its slot cannot supply is made. It does not start the server, and leaves one alone that runs.
func Unpark(ctx context.Context, client *hetznerapi.Client, cluster *spec.Cluster, r *hkctlv1.Record, pool spec.Pool, serverID int64, addresses []*hkctlv1.SlotAddress) error {
	p := newPass(client, cluster, r.GetClusterId())
	free, err := Inheritable(ctx, client, p.id, addresses)
	if err != nil {
		return err
	}
	server, err := existing(ctx, client, serverID)
	if err != nil || server.Status == hetznerdata.StatusRunning {
		return err
	}
	give := func(kind hcloud.PrimaryIPType) func() error {
		return func() error { return p.givePrimaryIP(ctx, server, kind, firstOfKind(free, kind, server.Location)) }
	}
	return p.run("server", server.Name,
		step{pool.PublicIPv4.On() && server.IPv4ID == 0, "give it its public IPv4 address", give(hcloud.PrimaryIPTypeIPv4)},
		step{pool.PublicIPv6.On() && server.IPv6ID == 0, "give it its public IPv6 address", give(hcloud.PrimaryIPTypeIPv6)},
		step{!pool.PrivateOnly(), "apply the firewall", func() error { return p.applyFirewall(ctx, r.GetInfrastructure().GetFirewallId(), server) }})
}

func firstOfKind(addresses []*hcloud.PrimaryIP, kind hcloud.PrimaryIPType, location string) *hcloud.PrimaryIP {
	for _, ip := range addresses {
		if ip.Type == kind && ip.Location != nil && ip.Location.Name == location {
			return ip
		}
	}
	return nil
}

func (p *pass) givePrimaryIP(ctx context.Context, server *hetznerapi.Server, kind hcloud.PrimaryIPType, ip *hcloud.PrimaryIP) error {
	if ip != nil {
		return p.client.Finish(ctx)(p.api.PrimaryIP.Assign(ctx, hcloud.PrimaryIPAssignOpts{ID: ip.ID, AssigneeID: server.GetId(), AssigneeType: "server"}))
	}
	made, _, err := p.api.PrimaryIP.Create(ctx, hcloud.PrimaryIPCreateOpts{
		Name: uniqueName(p.id, server.Name, string(kind)), Type: kind, AssigneeID: new(server.GetId()), AssigneeType: "server", AutoDelete: new(true),
	})
	if err != nil {
		return err
	}
	return p.client.Wait(ctx, made.Action)
}

// heldPrimaryIPs returns those that carry the cluster's ID and those that the record names. It also says which of the latter are gone.
func heldPrimaryIPs(ctx context.Context, client *hetznerapi.Client, clusterID string, recorded []*hkctlv1.SlotAddress) (held []hetznerdata.PrimaryIP, deleted map[int64]bool, err error) {
	listed, err := client.API.PrimaryIP.AllWithOpts(ctx, hcloud.PrimaryIPListOpts{ListOpts: hetznerapi.Labelled(hetznerdata.Selector(clusterID))})
	if err != nil {
		return nil, nil, hetznerapi.Explain(err, "list primary IPs")
	}
	deleted = map[int64]bool{}
	for _, ip := range listed {
		held, deleted[ip.ID] = append(held, primaryIPOf(ip)), false
	}
	for _, address := range recorded {
		if _, seen := deleted[address.GetId()]; seen {
			continue
		}
		ip, _, err := client.API.PrimaryIP.GetByID(ctx, address.GetId())
		if err != nil {
			return nil, nil, hetznerapi.Explain(err, "read the primary IP %s", address.GetAddress())
		}
		gone := ip == nil || ip.Labels[hetznerdata.LabelCluster] != "" && !hetznerdata.Owned(ip.Labels, clusterID)
		if deleted[address.GetId()] = gone; !gone {
			held = append(held, primaryIPOf(ip))
		}
	}
	return held, deleted, nil
}

// DeletePrimaryIP deletes an address that no server has, if it is hkctl's and its loss is approved. It reports whether it did.
func DeletePrimaryIP(ctx context.Context, client *hetznerapi.Client, ip hetznerdata.PrimaryIP, clusterID string, approval loss.Approval) (bool, error) {
	if !ip.Deletable(clusterID) || !approval.Allows(loss.PrimaryIP(ip.ID)) {
		return false, nil
	}
	_, err := client.API.PrimaryIP.Delete(ctx, &hcloud.PrimaryIP{ID: ip.ID})
	err = hetznerapi.Explain(hetznerapi.IgnoreMissing(err), "delete the primary IP %s", ip.Address)
	return err == nil, err
}
