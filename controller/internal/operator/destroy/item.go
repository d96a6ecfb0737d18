package destroy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
)

// Kind is a kind of resource at Hetzner.
type Kind string

// The kinds, in the order of deletion, and then those that are only ever listed.
const (
	Server         Kind = "server"
	LoadBalancer   Kind = "load-balancer"
	FloatingIP     Kind = "floating-ip"
	PrimaryIP      Kind = "primary-ip"
	Volume         Kind = "volume"
	PlacementGroup Kind = "placement-group"
	SSHKey         Kind = "ssh-key"
	Firewall       Kind = "firewall"
	Network        Kind = "network"
	Snapshot       Kind = "snapshot"
)

// Item is one line of a survey or a receipt.
type Item struct {
	Kind Kind   `json:"kind"`
	Name string `json:"name"`
	ID   int64  `json:"id"`
	// MonthlyCents is without VAT. A server's includes its IPv4 address and its backups.
	MonthlyCents int64 `json:"monthly_cents"`
	Protected    bool  `json:"protected,omitempty"`
	// Note says why it was kept.
	Note string `json:"note,omitempty"`

	clusterID string
}

func (i Item) String() string { return fmt.Sprintf("%s %s", i.Kind, i.Name) }

func (i Item) withNote(note string) Item {
	i.Note = note
	return i
}

// key tells resources apart: Hetzner's IDs are unique only within a kind.
type key struct {
	kind Kind
	id   int64
}

func (i Item) key() key { return key{i.Kind, i.ID} }

func newItem(kind Kind, id int64, name string, labels map[string]string, price hetznerdata.Money, protected bool) Item {
	return Item{Kind: kind, ID: id, Name: name, MonthlyCents: price.Cents(), Protected: protected, clusterID: labels[hetznerdata.LabelCluster]}
}

func serverItem(s *hetznerapi.Server, prices *hetznerdata.Prices) Item {
	price := prices.Server(hetznerdata.Placed{Type: s.GetType(), Location: s.GetLocation()}, s.GetPublicIpv4() != "", s.Backups)
	return newItem(Server, s.GetId(), s.Name, s.Labels, price, s.Protected)
}

func volumeItem(v *hcloud.Volume, prices *hetznerdata.Prices) Item {
	return newItem(Volume, v.ID, v.Name, v.Labels, prices.Volume(v.Size), v.Protection.Delete)
}

// items lists the resources in the order of deletion.
func (r *resources) items(prices *hetznerdata.Prices) []Item {
	var items []Item
	controlPlanes := map[key]bool{}
	for _, s := range r.servers {
		controlPlanes[key{Server, s.GetId()}] = s.Labels[hetznerdata.LabelRole] == hetznerdata.RoleControlPlane
		items = append(items, serverItem(s, prices))
	}
	for _, b := range r.balancers {
		price := prices.LoadBalancers[hetznerdata.Placed{Type: b.LoadBalancerType.Name, Location: b.Location.Name}]
		items = append(items, newItem(LoadBalancer, b.ID, b.Name, b.Labels, price, b.Protection.Delete))
	}
	for _, ip := range r.floatingIPs {
		price := prices.FloatingIPs[hetznerdata.Placed{Type: string(ip.Type), Location: ip.HomeLocation.Name}]
		items = append(items, newItem(FloatingIP, ip.ID, ip.Name, ip.Labels, price, ip.Protection.Delete))
	}
	for _, ip := range r.primaryIPs {
		price := prices.PrimaryIPs[hetznerdata.Placed{Type: string(ip.Type), Location: ip.Location.Name}]
		if r.server(ip.AssigneeID) != nil {
			price = 0 // It is in the server's.
		}
		items = append(items, newItem(PrimaryIP, ip.ID, ip.IP.String(), ip.Labels, price, ip.Protection.Delete))
	}
	for _, v := range r.volumes {
		items = append(items, volumeItem(v, prices))
	}
	for _, g := range r.groups {
		items = append(items, newItem(PlacementGroup, g.ID, g.Name, g.Labels, 0, false))
	}
	for _, k := range r.keys {
		items = append(items, newItem(SSHKey, k.ID, k.Name, k.Labels, 0, false))
	}
	for _, f := range r.firewalls {
		items = append(items, newItem(Firewall, f.ID, f.Name, f.Labels, 0, false))
	}
	for _, n := range r.networks {
		items = append(items, newItem(Network, n.ID, n.Name, n.Labels, 0, n.Protection.Delete))
	}
	sortItems(items, controlPlanes)
	return items
}

// sortItems puts the marked items first, and goes by kind and name, with web-2 before web-10.
func sortItems(items []Item, first map[key]bool) {
	kinds := []Kind{Server, LoadBalancer, FloatingIP, PrimaryIP, Volume, PlacementGroup, SSHKey, Firewall, Network, Snapshot}
	rank := func(i Item) int {
		if first[i.key()] {
			return -1
		}
		return slices.Index(kinds, i.Kind)
	}
	stem := func(i Item) string { return strings.TrimRight(i.Name, "0123456789") }
	slices.SortFunc(items, func(a, b Item) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(stem(a), stem(b)),
			cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
	})
}
