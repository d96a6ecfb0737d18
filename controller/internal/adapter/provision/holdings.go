package provision

import (
	"context"
	"maps"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"golang.org/x/sync/errgroup"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// ListHoldings returns what carries the cluster's ID and bills, other than servers.
func ListHoldings(ctx context.Context, client *hetznerapi.Client, clusterID string) (held hetznerdata.Holdings, err error) {
	own := hetznerapi.Labelled(hetznerdata.Selector(clusterID))
	var listings errgroup.Group
	listings.Go(func() error {
		volumes, err := client.API.Volume.AllWithOpts(ctx, hcloud.VolumeListOpts{ListOpts: own})
		for _, v := range volumes {
			held.Volumes = append(held.Volumes, volumeOf(v))
		}
		return hetznerapi.Explain(err, "list volumes")
	})
	listings.Go(func() error {
		addresses, err := client.API.FloatingIP.AllWithOpts(ctx, hcloud.FloatingIPListOpts{ListOpts: own})
		for _, ip := range addresses {
			held.FloatingIPs = append(held.FloatingIPs, floatingIPOf(ip))
		}
		return hetznerapi.Explain(err, "list floating IPs")
	})
	listings.Go(func() error {
		balancers, err := listBalancers(ctx, client, hetznerdata.Selector(clusterID))
		for _, b := range balancers {
			held.Balancers = append(held.Balancers, balancerOf(b))
		}
		return err
	})
	err = listings.Wait()
	return held, err
}

// SlotHoldings is ListHoldings, and looks up by ID what slots own and the listings lack. Absence from a listing proves nothing.
func SlotHoldings(ctx context.Context, client *hetznerapi.Client, r *hkctlv1.Record) (hetznerdata.Holdings, error) {
	held, err := ListHoldings(ctx, client, r.GetClusterId())
	if err != nil {
		return held, err
	}
	held.DeletedVolumes, held.DeletedFloatingIPs = map[int64]bool{}, map[int64]bool{}
	volumes, addresses := map[int64]bool{}, map[int64]bool{}
	for _, volume := range held.Volumes {
		volumes[volume.ID] = true
	}
	for _, ip := range held.FloatingIPs {
		addresses[ip.ID] = true
	}
	p := pass{id: r.GetClusterId()}
	for _, slot := range node.SortedSlots(r) {
		for _, owned := range slot.GetVolumes() {
			if volumes[owned.GetId()] {
				continue
			}
			volume, _, err := client.API.Volume.GetByID(ctx, owned.GetId())
			if err != nil {
				return held, hetznerapi.Explain(err, "read volume %d", owned.GetId())
			}
			if held.DeletedVolumes[owned.GetId()] = volume == nil || p.isAnotherClusters(volume.Labels); !held.DeletedVolumes[owned.GetId()] {
				held.Volumes = append(held.Volumes, volumeOf(volume))
			}
		}
		if owned := slot.GetFloatingIp(); owned.GetId() != 0 && !owned.GetBorrowed() && !addresses[owned.GetId()] {
			ip, _, err := client.API.FloatingIP.GetByID(ctx, owned.GetId())
			if err != nil {
				return held, hetznerapi.Explain(err, "read floating IP %s", owned.GetAddress())
			}
			// One that has lost the cluster's label is the user's now, and never deleted.
			if held.DeletedFloatingIPs[owned.GetId()] = ip == nil || p.isAnotherClusters(ip.Labels); ip != nil && hetznerdata.Owned(ip.Labels, p.id) {
				held.FloatingIPs = append(held.FloatingIPs, floatingIPOf(ip))
			}
		}
	}
	if held.PrimaryIPs, held.DeletedPrimaryIPs, err = heldPrimaryIPs(ctx, client, p.id, node.RecordedPrimaryIPs(r)); err != nil {
		return held, err
	}
	if slices.Contains(slices.Concat(slices.Collect(maps.Values(held.DeletedPrimaryIPs)), slices.Collect(maps.Values(held.DeletedVolumes)), slices.Collect(maps.Values(held.DeletedFloatingIPs))), true) {
		// A token of another project also gets a 404 for each.
		err = CheckProject(ctx, client, r.GetClusterId(), r.GetInfrastructure())
	}
	return held, err
}

// ReadAttachments fills in the pool's volumes and the floating IP that a server has, for one that no record describes.
func ReadAttachments(ctx context.Context, client *hetznerapi.Client, pool spec.Pool, clusterID string, server *hetznerapi.Server) error {
	for _, id := range server.VolumeIDs {
		volume, _, err := client.API.Volume.GetByID(ctx, id)
		if err != nil {
			return hetznerapi.Explain(err, "read volume %d", id)
		}
		if volume != nil && hetznerdata.Owned(volume.Labels, clusterID) && pool.HasVolume(volume.Labels[hetznerdata.LabelVolume]) {
			server.Volumes = append(server.Volumes, &hkctlv1.Volume{Id: id, Name: volume.Labels[hetznerdata.LabelVolume], Device: volume.LinuxDevice, SizeGb: uint32(volume.Size)})
		}
	}
	for _, id := range server.FloatingIPIDs {
		ip, _, err := client.API.FloatingIP.GetByID(ctx, id)
		if err != nil {
			return hetznerapi.Explain(err, "read floating IP %d", id)
		}
		if ip != nil && node.PoolUses(pool, &hkctlv1.SlotAddress{Address: ip.IP.String(), Borrowed: !hetznerdata.Owned(ip.Labels, clusterID)}) {
			server.FloatingIps = []string{ip.IP.String()}
		}
	}
	return nil
}

func volumeOf(v *hcloud.Volume) hetznerdata.Volume {
	return hetznerdata.Volume{
		Resource: hetznerdata.Resource{ID: v.ID, Name: v.Name, Labels: v.Labels, Protected: v.Protection.Delete}, SizeGB: v.Size, Created: v.Created, ServerID: idOf(v.Server),
	}
}

func floatingIPOf(ip *hcloud.FloatingIP) hetznerdata.FloatingIP {
	return hetznerdata.FloatingIP{
		Resource: hetznerdata.Resource{ID: ip.ID, Name: ip.Name, Labels: ip.Labels, Protected: ip.Protection.Delete},
		Placed:   hetznerdata.Placed{Type: string(ip.Type), Location: ip.HomeLocation.Name}, Address: ip.IP.String(), ServerID: idOf(ip.Server),
	}
}

func idOf(server *hcloud.Server) int64 {
	if server == nil {
		return 0
	}
	return server.ID
}

func balancerOf(b *hcloud.LoadBalancer) hetznerdata.Balancer {
	balancer := hetznerdata.Balancer{
		Resource: hetznerdata.Resource{ID: b.ID, Name: b.Name, Labels: b.Labels, Protected: b.Protection.Delete},
		Placed:   hetznerdata.Placed{Type: b.LoadBalancerType.Name, Location: b.Location.Name},
	}
	if b.PublicNet.Enabled {
		balancer.Address = hetznerapi.Address(b.PublicNet.IPv4.IP)
	} else if len(b.PrivateNet) > 0 {
		balancer.Address = hetznerapi.Address(b.PrivateNet[0].IP)
	}
	return balancer
}
