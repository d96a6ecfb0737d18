package preflight

import (
	"context"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// resize refuses the types that Hetzner cannot give a sole control plane in
// place, which it would say only after the server has been shut down.
func (c *check) resize(ctx context.Context) error {
	if c.old == nil || c.old.ControlPlaneCount() != 1 || c.cluster.ControlPlaneCount() != 1 {
		return nil
	}
	const fix = "Grow to three control planes first, then change the type."
	for _, pool := range c.pools() {
		from, wasListed := c.catalogue.Types[c.appliedPool(pool).Type]
		to, listed := c.catalogue.Types[pool.Type]
		switch {
		case pool.Role != spec.RoleControlPlane || pool.Count != 1 || !wasListed || !listed:
		case from.Arch != to.Arch:
			c.add(pool.path+".type", finding.SettingFixed.Newf("the only control plane is resized in place, and cannot go from %s (%s) to %s (%s)",
				from.Name, hetznerdata.ArchName(from.Arch), to.Name, hetznerdata.ArchName(to.Arch))).Fix = fix
		case to.DiskGB < from.DiskGB:
			disk, err := c.diskToMove(ctx, pool)
			if err != nil {
				return err
			}
			if disk > to.DiskGB {
				c.add(pool.path+".type", finding.SettingFixed.Newf("the only control plane is resized in place, and its disk of %d GB does not fit the %d GB of %s",
					disk, to.DiskGB, to.Name)).Fix = fix
			}
		}
	}
	return nil
}

// diskToMove returns the size in GB of the disk of the pool's server, or 0 if its type can stay.
// A server that was resized before still has the disk of its first type.
func (c *check) diskToMove(ctx context.Context, pool filePool) (int, error) {
	selector := hetznerdata.LabelName + "=" + c.cluster.Name + "," + hetznerdata.LabelPool + "=" + pool.Name
	servers, err := c.client.API.Server.AllWithOpts(ctx, hcloud.ServerListOpts{ListOpts: hetznerapi.Labelled(selector)})
	if err != nil || len(servers) == 0 {
		return 0, hetznerapi.Explain(err, "look for the control plane")
	}
	for _, at := range pool.Placements() {
		if at.Type == servers[0].ServerType.Name {
			return 0, nil
		}
	}
	return servers[0].PrimaryDiskSize, nil
}
