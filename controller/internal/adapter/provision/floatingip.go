package provision

import (
	"context"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

func (p *pass) floatingIPSteps(ctx context.Context, pool spec.Pool, s *hetznerapi.Server) []step {
	right := len(s.FloatingIps) > 0 && len(s.FloatingIPIDs) > 0 && s.FloatingIpsProtected == p.cluster.DeleteProtection.FloatingIPs
	return []step{
		{pool.FloatingIP && !right, "assign its floating IP", func() error { return p.ensureFloatingIP(ctx, pool, s) }},
		{!pool.FloatingIP && len(s.FloatingIps) > 0, "release its floating IP", func() error {
			s.FloatingIps, s.FloatingIPIDs, s.FloatingIpsProtected = nil, nil, false
			return p.releaseFloatingIPs(ctx, s.Name)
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
	protect := p.cluster.DeleteProtection.FloatingIPs
	s.FloatingIps, s.FloatingIPIDs, s.FloatingIpsProtected = []string{ip.IP.String()}, []int64{ip.ID}, protect
	return p.run("floating IP", ip.Name,
		step{ip.Server == nil || ip.Server.ID != s.GetId(), "assign it", func() error { return p.assignFloatingIP(ctx, ip, s.GetId()) }},
		step{ip.Protection.Delete != protect, protectionDetail(protect), func() error { return p.protectFloatingIP(ctx, ip, protect) }})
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

// releaseFloatingIPs deletes a node's floating IP or, where the file protects it, only unassigns it.
func (p *pass) releaseFloatingIPs(ctx context.Context, node string) error {
	listed, err := p.floatingIPs(ctx, node)
	if err != nil {
		return hetznerapi.Explain(err, "list the floating IPs of %s", node)
	}
	keep := p.cluster.DeleteProtection.FloatingIPs
	for _, ip := range listed {
		err := p.run("floating IP", ip.Name,
			step{ip.Server != nil, "unassign it", func() error { return p.client.Finish(ctx)(p.api.FloatingIP.Unassign(ctx, ip)) }},
			step{!keep && ip.Protection.Delete, protectionDetail(false), func() error { return p.protectFloatingIP(ctx, ip, false) }},
			step{!keep, "delete it", func() error {
				_, err := p.api.FloatingIP.Delete(ctx, ip)
				return hetznerapi.IgnoreMissing(err)
			}})
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) protectFloatingIP(ctx context.Context, ip *hcloud.FloatingIP, on bool) error {
	return p.client.Finish(ctx)(p.api.FloatingIP.ChangeProtection(ctx, ip, hcloud.FloatingIPChangeProtectionOpts{Delete: &on}))
}
