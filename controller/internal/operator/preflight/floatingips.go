package preflight

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/config/rules"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// floatingIPs checks that each address in a pool's floating_ips is the user's to lend.
func (o Others) floatingIPs(ctx context.Context) (found finding.List, err error) {
	if !slices.ContainsFunc(o.Cluster.Pools(), func(p spec.Pool) bool { return len(p.FloatingIPs) > 0 }) {
		return nil, nil
	}
	all, err := o.Client.API.FloatingIP.AllWithOpts(ctx, hcloud.FloatingIPListOpts{ListOpts: hetznerapi.Labelled("")})
	if err != nil {
		return nil, hetznerapi.Explain(err, "list floating IPs")
	}
	byAddress := map[string]*hcloud.FloatingIP{}
	for _, ip := range all {
		byAddress[ip.IP.String()] = ip
	}
	for path, pool := range o.Cluster.PoolsByPath() {
		for i, address := range pool.FloatingIPs {
			f, err := o.unusable(ctx, *pool, address, byAddress[address.String()])
			if err != nil {
				return nil, err
			}
			if f != nil {
				f.Path = fmt.Sprintf("%s.floating_ips[%d]", path, i)
				found = append(found, f)
			}
		}
	}
	return found, nil
}

func (o Others) unusable(ctx context.Context, pool spec.Pool, address netip.Addr, ip *hcloud.FloatingIP) (*hkctlv1.Finding, error) {
	if ip == nil {
		return finding.FloatingIPUnusable.Newf("the project has no floating IP %s", address), nil
	}
	if ip.Labels[hetznerdata.LabelCluster] != "" {
		f := finding.FloatingIPUnusable.Newf("hkctl made the floating IP %s for cluster %q, whose destroy would delete it", address, ip.Labels[hetznerdata.LabelName])
		f.Fix = fmt.Sprintf("To make it your own, run `hcloud floating-ip remove-label %d %s`.", ip.ID, hetznerdata.LabelCluster)
		return f, nil
	}
	for _, at := range pool.Placements() {
		if zone := rules.ZoneOf(at.Location); zone != "" && zone != string(ip.HomeLocation.NetworkZone) {
			f := finding.FloatingIPUnusable.Newf("the floating IP %s is in the network zone %s, and %s is in %s", address, ip.HomeLocation.NetworkZone, at.Location, zone)
			f.Fix = "Give an address of the pool's zone."
			return f, nil
		}
	}
	if ip.Server == nil {
		return nil, nil
	}
	holder, err := o.Client.Server(ctx, ip.Server.ID)
	if err != nil || holder == nil || hetznerdata.Owned(holder.Labels, o.ClusterID) {
		return nil, err
	}
	f := finding.FloatingIPUnusable.Newf("the floating IP %s is assigned to the server %s, which is not the cluster's", address, holder.Name)
	f.Fix = fmt.Sprintf("Run `hcloud floating-ip unassign %d`, or take it off the list.", ip.ID)
	return f, nil
}
