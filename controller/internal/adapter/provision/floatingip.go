package provision

import (
	"context"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func (p *pass) floatingIPSteps(ctx context.Context, pool spec.Pool, s *hetznerapi.Server) []step {
	assigned := len(s.FloatingIps) > 0 && len(s.FloatingIPIDs) > 0
	return []step{
		{pool.FloatingIP && !assigned, "assign its floating IP", func() error { return p.ensureFloatingIP(ctx, pool, s) }},
		// A plan shows a loss by itself, so a dry pass leaves it out.
		{!pool.FloatingIP && len(s.FloatingIps) > 0 && !p.dry, "release its floating IP", func() error {
			released, err := p.releaseFloatingIPs(ctx, s.Name, s.GetId())
			if released {
				s.FloatingIps, s.FloatingIPIDs = nil, nil
			}
			return err
		}},
	}
}

func (p *pass) floatingIPs(ctx context.Context, node string) ([]*hcloud.FloatingIP, error) {
	return p.api.FloatingIP.AllWithOpts(ctx, hcloud.FloatingIPListOpts{ListOpts: hetznerapi.Labelled(p.nodeSelector(node))})
}

func (p *pass) ensureFloatingIP(ctx context.Context, pool spec.Pool, s *hetznerapi.Server) error {
	listed, err := p.floatingIPs(ctx, s.Name)
	if err != nil {
		return err
	}
	ip, name := first(listed), uniqueName(p.id, s.Name)
	if ip == nil {
		ip, err = creation[hcloud.FloatingIP]{
			kind: "floating IP", name: name, byName: p.api.FloatingIP.GetByName,
			labels: func(ip *hcloud.FloatingIP) map[string]string { return ip.Labels },
			create: func() (*hcloud.FloatingIP, error) {
				result, _, err := p.api.FloatingIP.Create(ctx, hcloud.FloatingIPCreateOpts{
					Name: &name, Type: hcloud.FloatingIPTypeIPv4, HomeLocation: &hcloud.Location{Name: s.Location},
					Labels: p.labels(map[string]string{hetznerdata.LabelPool: pool.Name, hetznerdata.LabelNode: s.Name}),
				})
				return result.FloatingIP, err
			},
		}.run(ctx, p.id)
		if err != nil {
			return err
		}
	}
	s.FloatingIps, s.FloatingIPIDs = []string{ip.IP.String()}, []int64{ip.ID}
	err = p.run("floating IP", ip.Name, step{ip.Server == nil || ip.Server.ID != s.GetId(), "assign it", func() error { return p.assignFloatingIP(ctx, ip, s.GetId()) }})
	if err != nil {
		return err
	}
	return p.protectFloatingIP(ctx, hetznerdata.Resource{ID: ip.ID, Name: ip.Name, Labels: ip.Labels, Protected: ip.Protection.Delete})
}

// assignFloatingIP unassigns first only if Hetzner insists, since that leaves the address unrouted for a moment.
func (p *pass) assignFloatingIP(ctx context.Context, ip *hcloud.FloatingIP, serverID int64) error {
	finish, server := p.client.Finish(ctx), &hcloud.Server{ID: serverID}
	if err := finish(p.api.FloatingIP.Assign(ctx, ip, server)); hetznerapi.Code(err) != "floating_ip_assigned" {
		return err
	}
	if err := finish(p.api.FloatingIP.Unassign(ctx, ip)); err != nil {
		return err
	}
	return finish(p.api.FloatingIP.Assign(ctx, ip, server))
}

// ReleaseFloatingIPs deletes the floating IP of a node whose server has been deleted, unless it is protected.
func ReleaseFloatingIPs(ctx context.Context, client *hetznerapi.Client, cluster *spec.Cluster, clusterID string, n *hkctlv1.NodeRecord, approval loss.Approval) error {
	_, err := newPass(client, cluster, clusterID).approving(approval).releaseFloatingIPs(ctx, n.GetName(), n.GetServer().GetId())
	return forNode(err, n.GetName())
}

// releaseFloatingIPs only unassigns an address that is protected. It reports whether the node is left with none.
func (p *pass) releaseFloatingIPs(ctx context.Context, name string, serverID int64) (released bool, err error) {
	listed, err := p.floatingIPs(ctx, name)
	if err != nil {
		return false, hetznerapi.Explain(err, "list the floating IPs of %s", name)
	}
	released = true
	for _, ip := range listed {
		keep := p.cluster.DeleteProtection.FloatingIPs || ip.Protection.Delete || ip.Server != nil && ip.Server.ID != serverID
		if !keep && !p.approval.Allows(loss.FloatingIP(ip.ID)) {
			released = false
			continue
		}
		err := p.run("floating IP", ip.Name,
			step{ip.Server != nil && ip.Server.ID == serverID, "unassign it", func() error { return p.client.Finish(ctx)(p.api.FloatingIP.Unassign(ctx, ip)) }},
			step{!keep, "delete it", func() error {
				_, err := p.api.FloatingIP.Delete(ctx, ip)
				return hetznerapi.IgnoreMissing(err)
			}})
		if err != nil {
			return false, err
		}
	}
	return released, nil
}
