package provision

import (
	"context"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"golang.org/x/sync/errgroup"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
)

// ListHoldings returns what carries the cluster's ID and bills, other than servers.
func ListHoldings(ctx context.Context, client *hetznerapi.Client, clusterID string) (held hetznerdata.Holdings, err error) {
	own := hetznerapi.Labelled(hetznerdata.Selector(clusterID))
	var listings errgroup.Group
	listings.Go(func() error {
		volumes, err := client.API.Volume.AllWithOpts(ctx, hcloud.VolumeListOpts{ListOpts: own})
		for _, v := range volumes {
			held.Volumes = append(held.Volumes, hetznerdata.Volume{
				Resource: hetznerdata.Resource{ID: v.ID, Name: v.Name, Labels: v.Labels, Protected: v.Protection.Delete}, SizeGB: v.Size,
			})
		}
		return hetznerapi.Explain(err, "list volumes")
	})
	listings.Go(func() error {
		addresses, err := client.API.FloatingIP.AllWithOpts(ctx, hcloud.FloatingIPListOpts{ListOpts: own})
		for _, ip := range addresses {
			held.FloatingIPs = append(held.FloatingIPs, hetznerdata.FloatingIP{
				Resource: hetznerdata.Resource{ID: ip.ID, Name: ip.Name, Labels: ip.Labels, Protected: ip.Protection.Delete},
				Placed:   hetznerdata.Placed{Type: string(ip.Type), Location: ip.HomeLocation.Name}, Address: ip.IP.String(),
			})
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
