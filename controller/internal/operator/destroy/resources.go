package destroy

import (
	"context"
	"fmt"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
)

// resources is one listing of all that is a cluster's.
type resources struct {
	servers     []*hetznerapi.Server
	balancers   []*hcloud.LoadBalancer
	floatingIPs []*hcloud.FloatingIP
	primaryIPs  []*hcloud.PrimaryIP
	volumes     []*hcloud.Volume
	groups      []*hcloud.PlacementGroup
	keys        []*hcloud.SSHKey
	firewalls   []*hcloud.Firewall
	networks    []*hcloud.Network
	// unclaimed are load balancers that some CCM made, and that show no sign of whose they are.
	unclaimed []*hcloud.LoadBalancer
	// usedBy names, for a resource of ours, a stranger that would suffer from its deletion.
	usedBy map[key]string
	// held marks those that still name a server which is gone.
	held map[key]bool
}

func list(ctx context.Context, client *hetznerapi.Client, s *Survey) (*resources, error) {
	r := &resources{usedBy: map[key]string{}, held: map[key]bool{}}
	for _, id := range s.ClusterIDs {
		servers, err := provision.ListAllServers(ctx, client, s.Name, id)
		if err != nil {
			return nil, err
		}
		r.servers = append(r.servers, servers...)
		if err := r.read(ctx, client, hetznerdata.Selector(id)); err != nil {
			return nil, err
		}
	}
	for _, complete := range []func(context.Context, *hetznerapi.Client, *Survey) error{r.addUnlisted, r.followServers, r.followBalancers} {
		if err := complete(ctx, client, s); err != nil {
			return nil, err
		}
	}
	s.known.note(r)
	return r, nil
}

// read adds everything but servers.
func (r *resources) read(ctx context.Context, client *hetznerapi.Client, selector string) (err error) {
	api, labelled := client.API, hetznerapi.Labelled(selector)
	gather(ctx, &err, "networks", &r.networks, api.Network.AllWithOpts, hcloud.NetworkListOpts{ListOpts: labelled})
	gather(ctx, &err, "firewalls", &r.firewalls, api.Firewall.AllWithOpts, hcloud.FirewallListOpts{ListOpts: labelled})
	gather(ctx, &err, "load balancers", &r.balancers, api.LoadBalancer.AllWithOpts, hcloud.LoadBalancerListOpts{ListOpts: labelled})
	gather(ctx, &err, "floating IPs", &r.floatingIPs, api.FloatingIP.AllWithOpts, hcloud.FloatingIPListOpts{ListOpts: labelled})
	gather(ctx, &err, "primary IPs", &r.primaryIPs, api.PrimaryIP.AllWithOpts, hcloud.PrimaryIPListOpts{ListOpts: labelled})
	gather(ctx, &err, "volumes", &r.volumes, api.Volume.AllWithOpts, hcloud.VolumeListOpts{ListOpts: labelled})
	gather(ctx, &err, "placement groups", &r.groups, api.PlacementGroup.AllWithOpts, hcloud.PlacementGroupListOpts{ListOpts: labelled})
	gather(ctx, &err, "SSH keys", &r.keys, api.SSHKey.AllWithOpts, hcloud.SSHKeyListOpts{ListOpts: labelled})
	return err
}

// gather appends a listing, unless an earlier one has failed.
func gather[T, O any](ctx context.Context, failure *error, what string, into *[]*T, all func(context.Context, O) ([]*T, error), options O) {
	if *failure == nil {
		listed, err := all(ctx, options)
		*into, *failure = append(*into, listed...), hetznerapi.Explain(err, "list %s", what)
	}
}

func (r *resources) server(id int64) *hetznerapi.Server {
	if i := slices.IndexFunc(r.servers, func(s *hetznerapi.Server) bool { return s.GetId() == id }); i >= 0 {
		return r.servers[i]
	}
	return nil
}

// followServers looks up each server that our resources name and the listing
// lacks. It is a stranger, or one of ours that a shifting list has hidden.
func (r *resources) followServers(ctx context.Context, client *hetznerapi.Client, s *Survey) error {
	for _, use := range r.serverUses() {
		if r.server(use.server) != nil {
			continue
		}
		if t := s.known[key{Server, use.server}]; t != nil && t.gone {
			r.held[use.of] = true
			continue
		}
		server, err := client.Server(ctx, use.server)
		switch {
		case err != nil:
			return err
		case server == nil:
			s.known.of(key{Server, use.server}).gone, r.held[use.of] = true, true
		case s.ownsServer(server):
			r.servers = append(r.servers, server)
		default:
			r.usedBy[use.of] = fmt.Sprintf("server %q", server.Name)
		}
	}
	return nil
}

type serverUse struct {
	of     key
	server int64
}

func (r *resources) serverUses() []serverUse {
	var uses []serverUse
	add := func(kind Kind, id int64, servers ...*hcloud.Server) {
		for _, server := range servers {
			if server != nil {
				uses = append(uses, serverUse{key{kind, id}, server.ID})
			}
		}
	}
	for _, network := range r.networks {
		add(Network, network.ID, network.Servers...)
	}
	for _, volume := range r.volumes {
		add(Volume, volume.ID, volume.Server)
	}
	for _, ip := range r.floatingIPs {
		add(FloatingIP, ip.ID, ip.Server)
	}
	for _, ip := range r.primaryIPs {
		if ip.AssigneeID != 0 && ip.AssigneeType == "server" {
			add(PrimaryIP, ip.ID, &hcloud.Server{ID: ip.AssigneeID})
		} else if ip.AssigneeID != 0 {
			r.usedBy[key{PrimaryIP, ip.ID}] = fmt.Sprintf("load balancer %d", ip.AssigneeID)
		}
	}
	for _, group := range r.groups {
		for _, id := range group.Servers {
			add(PlacementGroup, group.ID, &hcloud.Server{ID: id})
		}
	}
	for _, wall := range r.firewalls {
		for _, applied := range wall.AppliedTo {
			if applied.Server != nil {
				add(Firewall, wall.ID, &hcloud.Server{ID: applied.Server.ID})
			} else if applied.LabelSelector != nil {
				r.usedBy[key{Firewall, wall.ID}] = fmt.Sprintf("the label selector %q", applied.LabelSelector.Selector)
			}
		}
	}
	return uses
}

// followBalancers adds the CCM's load balancers that the controller never got to label: those
// that target only our servers or, having no target, are in the cluster's own network or have its ID in their name.
func (r *resources) followBalancers(ctx context.Context, client *hetznerapi.Client, s *Survey) error {
	balancers, err := client.API.LoadBalancer.AllWithOpts(ctx, hcloud.LoadBalancerListOpts{ListOpts: hetznerapi.Labelled("")})
	if err != nil {
		return hetznerapi.Explain(err, "list load balancers")
	}
	for _, b := range balancers {
		if slices.ContainsFunc(r.balancers, func(ours *hcloud.LoadBalancer) bool { return ours.ID == b.ID }) {
			continue
		}
		network := slices.IndexFunc(r.networks, func(n *hcloud.Network) bool {
			return slices.ContainsFunc(b.PrivateNet, func(in hcloud.LoadBalancerPrivateNet) bool { return in.Network.ID == n.ID })
		})
		foreign := slices.ContainsFunc(b.Targets, func(t hcloud.LoadBalancerTarget) bool { return t.Server == nil || r.server(t.Server.Server.ID) == nil })
		owner, byCCM := b.Labels[hetznerdata.LabelCluster], b.Labels[hetznerdata.LabelServiceUID] != ""
		switch {
		case slices.Contains(s.ClusterIDs, owner), owner == "" && byCCM && !foreign && (network >= 0 || len(b.Targets) > 0 || s.namedForIngress(b)):
			r.balancers = append(r.balancers, b)
		case network >= 0:
			r.usedBy[key{Network, r.networks[network].ID}] = fmt.Sprintf("load balancer %q", b.Name)
		case owner == "" && byCCM && len(b.Targets) == 0 && s.mayHaveMade(b):
			r.unclaimed = append(r.unclaimed, b)
		}
	}
	return nil
}

func (s *Survey) namedForIngress(b *hcloud.LoadBalancer) bool {
	return slices.ContainsFunc(s.ClusterIDs, func(id string) bool {
		_, named := hetznerdata.Balancer{Resource: hetznerdata.Resource{Name: b.Name}}.IngressOf(s.Name, id)
		return named
	})
}

// mayHaveMade is false for a load balancer in a network that none of the cluster's servers was in.
func (s *Survey) mayHaveMade(b *hcloud.LoadBalancer) bool {
	return len(b.PrivateNet) == 0 || slices.ContainsFunc(b.PrivateNet, func(in hcloud.LoadBalancerPrivateNet) bool {
		return s.known[key{Network, in.Network.ID}] != nil
	})
}

// doubtful lists what bills, and may or may not be the cluster's.
func (r *resources) doubtful(prices *hetznerdata.Prices) []Item {
	items := (&resources{balancers: r.unclaimed}).items(prices)
	for i := range items {
		items[i].Note = "made by a CCM, with no target and no cluster's label, so it may be this cluster's; if so, delete it in Hetzner's console"
	}
	return items
}
