package destroy

import (
	"context"
	"slices"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
)

// knownResource is what is known of an ID, so that a listing which hides the resource does not end the search for it.
type knownResource struct {
	// seen is set once it was listed as the cluster's. Until then, only a resource of the cluster has named it.
	seen bool
	// gone and foreign both mean that it need not be looked up again.
	gone, foreign bool
	// deletion is the ID of the action that deletes it, if there is one.
	deletion int64
}

type knownResources map[key]*knownResource

func (t knownResources) of(k key) *knownResource {
	if t[k] == nil {
		t[k] = &knownResource{}
	}
	return t[k]
}

// note remembers the listed resources, and those that they name.
func (t knownResources) note(r *resources) {
	for _, item := range r.items(&hetznerdata.Prices{}) {
		t.of(item.key()).seen = true
	}
	named := func(kind Kind, ids ...int64) {
		for _, id := range ids {
			if id != 0 {
				t.of(key{kind, id})
			}
		}
	}
	for _, s := range r.servers {
		named(Volume, s.VolumeIDs...)
		named(FloatingIP, s.FloatingIPIDs...)
		if s.Labels[hetznerdata.LabelRole] == hetznerdata.RoleControlPlane || s.Labels[hetznerdata.LabelRole] == hetznerdata.RoleNAT {
			named(PrimaryIP, s.IPv4ID, s.IPv6ID)
		}
		named(PlacementGroup, s.PlacementGroupID)
		named(Firewall, s.FirewallIDs...)
		named(Network, s.NetworkID)
	}
	for _, network := range r.networks {
		for _, balancer := range network.LoadBalancers {
			named(LoadBalancer, balancer.ID)
		}
	}
}

// addUnlisted adds what is known by ID, is missing from the listing, and still exists.
func (r *resources) addUnlisted(ctx context.Context, client *hetznerapi.Client, s *Survey) error {
	s.known.note(r)
	listed := map[key]bool{}
	for _, item := range r.items(&hetznerdata.Prices{}) {
		listed[item.key()] = true
	}
	var missing []key
	var deletions []int64
	for k, t := range s.known {
		if listed[k] || t.gone || t.foreign {
			continue
		}
		if missing = append(missing, k); t.deletion != 0 {
			deletions = append(deletions, t.deletion)
		}
	}
	// One request answers for many deletions, which spares the rate limit in a large cluster.
	succeeded, err := client.Succeeded(ctx, deletions)
	if err != nil {
		return err
	}
	for _, k := range missing {
		if t := s.known[k]; succeeded[t.deletion] {
			t.gone = true
		} else if err := r.lookUp(ctx, client, s, k); err != nil {
			return hetznerapi.Explain(err, "read %s %d", strings.ReplaceAll(string(k.kind), "-", " "), k.id)
		}
	}
	return nil
}

func (r *resources) lookUp(ctx context.Context, client *hetznerapi.Client, s *Survey, k key) error {
	api, t := client.API, s.known[k]
	switch k.kind {
	case Server:
		server, err := client.Server(ctx, k.id)
		return keep(t, &r.servers, server, err, func() bool { return s.ownsServer(server) })
	case LoadBalancer:
		b, _, err := api.LoadBalancer.GetByID(ctx, k.id)
		// One of the CCM's may have been seen before it got its label.
		return keep(t, &r.balancers, b, err, func() bool { return s.owns(b.Labels) || t.seen && b.Labels[hetznerdata.LabelCluster] == "" })
	case FloatingIP:
		ip, _, err := api.FloatingIP.GetByID(ctx, k.id)
		return keep(t, &r.floatingIPs, ip, err, func() bool { return s.owns(ip.Labels) })
	case PrimaryIP:
		ip, _, err := api.PrimaryIP.GetByID(ctx, k.id)
		return keep(t, &r.primaryIPs, ip, err, func() bool { return s.owns(ip.Labels) })
	case Volume:
		volume, _, err := api.Volume.GetByID(ctx, k.id)
		return keep(t, &r.volumes, volume, err, func() bool { return s.owns(volume.Labels) })
	case PlacementGroup:
		group, _, err := api.PlacementGroup.GetByID(ctx, k.id)
		return keep(t, &r.groups, group, err, func() bool { return s.owns(group.Labels) })
	case SSHKey:
		sshKey, _, err := api.SSHKey.GetByID(ctx, k.id)
		return keep(t, &r.keys, sshKey, err, func() bool { return s.owns(sshKey.Labels) })
	case Firewall:
		wall, _, err := api.Firewall.GetByID(ctx, k.id)
		return keep(t, &r.firewalls, wall, err, func() bool { return s.owns(wall.Labels) })
	case Network:
		network, _, err := api.Network.GetByID(ctx, k.id)
		return keep(t, &r.networks, network, err, func() bool { return s.owns(network.Labels) })
	}
	return nil
}

// keep adds what a lookup found if it is the cluster's, and otherwise stops looking for it.
func keep[T any](t *knownResource, into *[]*T, found *T, err error, ours func() bool) error {
	switch {
	case err != nil:
	case found == nil:
		t.gone = true
	case ours():
		*into = append(*into, found)
	default:
		t.foreign = true
	}
	return err
}

func (s *Survey) owns(labels map[string]string) bool {
	return slices.Contains(s.ClusterIDs, labels[hetznerdata.LabelCluster])
}

func (s *Survey) ownsServer(server *hetznerapi.Server) bool {
	return slices.ContainsFunc(s.ClusterIDs, func(id string) bool { return hetznerdata.OwnsServer(server.Labels, s.Name, id) })
}

// accepted notes that Hetzner took a request to delete. Only a server's and a load balancer's has an action.
func (t *knownResource) accepted(kind Kind, action *hcloud.Action) {
	if action != nil {
		t.deletion = action.ID
	} else if kind != Server { // A server that is being deleted already is sent no request.
		t.gone = true
	}
}
