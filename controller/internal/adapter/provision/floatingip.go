package provision

import (
	"context"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// floatingIPSteps give a server its slot's floating IP, and take away one that its pool no longer asks for.
func (p *pass) floatingIPSteps(ctx context.Context, pool spec.Pool, s *hetznerapi.Server, slot *hkctlv1.Slot) []step {
	var wanted *hkctlv1.SlotAddress
	if ip := slot.GetFloatingIp(); node.PoolUses(pool, ip) {
		wanted = ip
	}
	// A listing gives only IDs, which a record from before slots lacks.
	recorded := wanted != nil && slices.Equal(s.FloatingIps, []string{wanted.GetAddress()})
	assigned := recorded && slices.Contains(s.FloatingIPIDs, wanted.GetId()) || p.dry && len(s.FloatingIps) > 0 && wanted.GetId() == 0 && len(s.FloatingIPIDs) > 0
	// The user may have made one of hkctl's their own.
	assigned = assigned && (p.dry || wanted.GetBorrowed() == !pool.FloatingIP)
	return []step{
		// A plan shows this by itself, so a dry pass leaves it out.
		{len(s.FloatingIps) > 0 && !recorded && !p.dry, "unassign its floating IP", func() error { return p.unassignFloatingIPs(ctx, s) }},
		{(pool.FloatingIP || wanted != nil) && !assigned, "assign its floating IP", func() error { return p.ensureFloatingIP(ctx, pool, s, wanted) }},
	}
}

// unassignFloatingIPs leaves alone those that someone else gave the server.
func (p *pass) unassignFloatingIPs(ctx context.Context, s *hetznerapi.Server) error {
	for _, id := range slices.Clone(s.FloatingIPIDs) {
		ip, _, err := p.api.FloatingIP.GetByID(ctx, id)
		if ip != nil && ip.Server != nil && ip.Server.ID == s.GetId() && slices.Contains(s.FloatingIps, ip.IP.String()) {
			err = p.client.Finish(ctx)(p.api.FloatingIP.Unassign(ctx, ip))
			s.FloatingIPIDs = slices.DeleteFunc(s.FloatingIPIDs, func(other int64) bool { return other == id })
		}
		if err != nil {
			return err
		}
	}
	s.FloatingIps = nil
	return nil
}

// findFloatingIP goes by the slot's ID, or by its address until that is known. The labels find one that was made and not recorded.
func (p *pass) findFloatingIP(ctx context.Context, s *hetznerapi.Server, wanted *hkctlv1.SlotAddress) (*hcloud.FloatingIP, error) {
	isWanted := func(ip *hcloud.FloatingIP) bool {
		return ip != nil && ip.IP.String() == wanted.GetAddress() && !p.isAnotherClusters(ip.Labels)
	}
	for _, id := range append([]int64{wanted.GetId()}, s.FloatingIPIDs...) {
		if id == 0 || wanted == nil {
			continue
		}
		if ip, _, err := p.api.FloatingIP.GetByID(ctx, id); err != nil || isWanted(ip) {
			return ip, err
		}
	}
	all, err := p.api.FloatingIP.AllWithOpts(ctx, hcloud.FloatingIPListOpts{ListOpts: hetznerapi.Labelled("")})
	// Hetzner hands a released address out again, so one with another ID is not the slot's.
	if i := slices.IndexFunc(all, isWanted); i >= 0 && (wanted.GetId() == 0 || wanted.GetBorrowed() || all[i].ID == wanted.GetId()) {
		return all[i], err
	}
	return first(slices.DeleteFunc(all, func(ip *hcloud.FloatingIP) bool {
		return wanted.GetBorrowed() || !hetznerdata.Owned(ip.Labels, p.id) || ip.Labels[hetznerdata.LabelNode] != s.Name
	})), err
}

func (p *pass) ensureFloatingIP(ctx context.Context, pool spec.Pool, s *hetznerapi.Server, wanted *hkctlv1.SlotAddress) error {
	borrowed := !pool.FloatingIP
	ip, err := p.findFloatingIP(ctx, s, wanted)
	switch {
	case err != nil:
	case borrowed && (ip == nil || ip.Server != nil && ip.Server.ID != s.GetId()):
		err = p.checkBorrowable(ctx, wanted.GetAddress(), ip)
	case ip == nil:
		ip, err = p.createFloatingIP(ctx, pool, s)
	}
	if err != nil {
		return err
	}
	err = p.run("floating IP", ip.Name, step{ip.Server == nil || ip.Server.ID != s.GetId(), "assign it", func() error { return p.assignFloatingIP(ctx, ip, s.GetId()) }})
	if err != nil {
		return err
	}
	s.FloatingIP = &hkctlv1.SlotAddress{Id: ip.ID, Address: ip.IP.String(), Location: ip.HomeLocation.Name, Borrowed: borrowed}
	if s.FloatingIps = []string{ip.IP.String()}; !slices.Contains(s.FloatingIPIDs, ip.ID) {
		s.FloatingIPIDs = append(s.FloatingIPIDs, ip.ID)
	}
	if borrowed {
		return nil
	}
	return p.protectFloatingIP(ctx, hetznerdata.Resource{ID: ip.ID, Name: ip.Name, Labels: ip.Labels, Protected: ip.Protection.Delete}, nodeLabels(pool, s))
}

// checkBorrowable looks again at what the plan checked, since an address may wait long for its node.
func (p *pass) checkBorrowable(ctx context.Context, address string, ip *hcloud.FloatingIP) error {
	if ip == nil {
		f := finding.FloatingIPUnusable.Newf("the project has no floating IP %s", address)
		f.Blocking = false // One listing that lacks it proves nothing.
		return finding.List{f}.Err()
	}
	holder, err := p.client.Server(ctx, ip.Server.ID)
	if err == nil && holder != nil && !hetznerdata.Owned(holder.Labels, p.id) {
		return finding.FloatingIPUnusable.Errorf("the floating IP %s is assigned to the server %s, which is not the cluster's", address, holder.Name)
	}
	return err
}

func (p *pass) createFloatingIP(ctx context.Context, pool spec.Pool, s *hetznerapi.Server) (*hcloud.FloatingIP, error) {
	name := uniqueName(p.id, s.Name)
	return creation[hcloud.FloatingIP]{
		kind: "floating IP", name: name, byName: p.api.FloatingIP.GetByName,
		labels: func(ip *hcloud.FloatingIP) map[string]string { return ip.Labels },
		create: func() (*hcloud.FloatingIP, error) {
			result, _, err := p.api.FloatingIP.Create(ctx, hcloud.FloatingIPCreateOpts{
				Name: &name, Type: hcloud.FloatingIPTypeIPv4, HomeLocation: &hcloud.Location{Name: s.Location}, Labels: p.labels(nodeLabels(pool, s)),
			})
			return result.FloatingIP, err
		},
	}.run(ctx, p.id)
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

// DeleteFloatingIP deletes a floating IP that no node uses, and reports whether it is gone.
// One stays if its loss is not approved, if it is protected, or if someone has assigned it to another server.
func DeleteFloatingIP(ctx context.Context, client *hetznerapi.Client, ip hetznerdata.FloatingIP, approval loss.Approval) (gone bool, err error) {
	if !approval.Allows(loss.FloatingIP(ip.ID)) || ip.Protected {
		return false, nil
	}
	if ip.ServerID != 0 {
		// Hetzner unassigns an address some time after its server's deletion.
		if holder, err := client.Server(ctx, ip.ServerID); err != nil || holder != nil {
			return false, err
		}
	}
	_, err = client.API.FloatingIP.Delete(ctx, &hcloud.FloatingIP{ID: ip.ID})
	err = hetznerapi.IgnoreMissing(err)
	return err == nil, hetznerapi.Explain(err, "delete floating IP %s", ip.Address)
}
