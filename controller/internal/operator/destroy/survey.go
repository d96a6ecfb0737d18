package destroy

import (
	"context"
	"fmt"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
)

// Survey is what a cluster has at Hetzner.
type Survey struct {
	Name string
	// ClusterIDs holds the ID in the lock. With the lock gone, it holds those on
	// whatever earlier clusters of this name left. It is empty if there is nothing.
	ClusterIDs []string
	// Items are the cluster's, volumes included.
	Items []Item
	// Others bill too, but destroy never deletes them.
	Others []Item
	// Guarded is set if the cluster file sets delete_protection.cluster.
	Guarded bool
	// Currency is empty if prices could not be read, which never stops a destroy.
	Currency string

	prices    *hetznerdata.Prices
	known     knownResources
	unclaimed []*hcloud.LoadBalancer
}

// TakeSurvey surveys a cluster by name, with reads only.
func TakeSurvey(ctx context.Context, client *hetznerapi.Client, name string) (*Survey, error) {
	s := &Survey{Name: name, prices: &hetznerdata.Prices{}, known: knownResources{}}
	var err error
	if s.ClusterIDs, err = clusterIDs(ctx, client, name); err != nil {
		return s, err
	}
	if prices, err := client.Prices(ctx); err == nil {
		s.prices, s.Currency = prices, prices.Currency
	}
	found, err := list(ctx, client, s)
	if err != nil {
		return nil, err
	}
	if s.unclaimed = found.unclaimed; len(s.ClusterIDs) == 0 {
		return s, nil
	}
	s.Items = found.items(s.prices)
	s.Guarded = slices.ContainsFunc(found.firewalls, func(f *hcloud.Firewall) bool { return f.Labels[hetznerdata.LabelProtected] != "" })
	s.Others, err = s.others(ctx, client, found)
	return s, err
}

// Refusal returns why Run would delete nothing with these options, or nil.
func (s *Survey) Refusal(options Options) error {
	if options.LiftProtection {
		return nil
	}
	var found finding.List
	if s.Guarded {
		found = append(found, finding.DestroyProtected.Newf("cluster %q has delete protection", s.Name))
	}
	var protected []string
	for _, item := range s.Items {
		if item.Protected && (item.Kind != Volume || options.Volumes) {
			protected = append(protected, item.String())
		}
	}
	if len(protected) > 0 {
		f := finding.ResourceProtected.Newf("nothing was deleted, because some of cluster %q has delete protection", s.Name)
		f.Evidence = protected
		found = append(found, f)
	}
	return found.Err()
}

func clusterIDs(ctx context.Context, client *hetznerapi.Client, name string) ([]string, error) {
	if id, err := provision.Find(ctx, client, name); err != nil {
		return nil, err
	} else if id != "" {
		return []string{id}, nil
	}
	var left resources
	selector := hetznerdata.LabelName + "=" + name + "," + hetznerdata.LabelCluster
	err := left.read(ctx, client, selector)
	if err == nil {
		left.servers, err = client.Servers(ctx, selector)
	}
	var ids []string
	for _, item := range left.items(&hetznerdata.Prices{}) {
		ids = append(ids, item.clusterID)
	}
	slices.Sort(ids)
	return slices.Compact(ids), err
}

// others finds what will still bill, though it is not this cluster's to delete.
func (s *Survey) others(ctx context.Context, client *hetznerapi.Client, found *resources) ([]Item, error) {
	var items []Item
	volumes, err := client.API.Volume.AllWithOpts(ctx, hcloud.VolumeListOpts{ListOpts: hetznerapi.Labelled("")})
	if err != nil {
		return nil, hetznerapi.Explain(err, "list volumes")
	}
	for _, volume := range volumes {
		switch item := volumeItem(volume, s.prices); {
		case slices.Contains(s.ClusterIDs, item.clusterID):
		case volume.Server != nil && found.server(volume.Server.ID) != nil:
			items = append(items, item.withNote("attached to one of the cluster's servers, but not the cluster's"))
		case volume.Labels[hetznerdata.LabelName] == s.Name:
			items = append(items, item.withNote("kept from an earlier cluster of this name; a second `hkctl destroy --volumes` deletes it"))
		}
	}
	addresses, err := client.API.PrimaryIP.AllWithOpts(ctx, hcloud.PrimaryIPListOpts{ListOpts: hetznerapi.Labelled("")})
	if err != nil {
		return nil, hetznerapi.Explain(err, "list primary IPs")
	}
	for _, ip := range addresses {
		if server := found.server(ip.AssigneeID); server != nil && ip.AssigneeType == "server" && !ip.AutoDelete && !s.owns(ip.Labels) {
			price := s.prices.PrimaryIPs[hetznerdata.Placed{Type: string(ip.Type), Location: server.GetLocation()}]
			items = append(items, Item{Kind: PrimaryIP, ID: ip.ID, Name: ip.IP.String(), MonthlyCents: price.Cents(), Note: "set to outlive its server"})
		}
	}
	snapshots, err := client.API.Image.AllWithOpts(ctx, hcloud.ImageListOpts{ListOpts: hetznerapi.Labelled(hetznerdata.LabelOS)})
	for _, image := range snapshots {
		items = append(items, Item{
			Kind: Snapshot, ID: image.ID, Name: fmt.Sprintf("%s %s", image.Labels[hetznerdata.LabelOS], image.Architecture),
			MonthlyCents: hetznerdata.Money(float64(s.prices.SnapshotGB) * float64(image.ImageSize)).Cents(),
			Note:         "shared by the project's clusters; see `hkctl image prune`",
		})
	}
	sortItems(items, nil)
	return items, hetznerapi.Explain(err, "list snapshots")
}
