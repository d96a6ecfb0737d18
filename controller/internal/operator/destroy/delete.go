package destroy

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"golang.org/x/sync/errgroup"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
)

const concurrentDeletes = 20

// label marks what a later destroy could not otherwise find: load balancers that are
// known only by servers about to go, and volumes that will outlive the lock.
func (d *destroyer) label(ctx context.Context) error {
	marked := func(labels map[string]string) map[string]string {
		all := map[string]string{hetznerdata.LabelCluster: d.survey.ClusterIDs[0]}
		maps.Copy(all, labels)
		all[hetznerdata.LabelName] = d.survey.Name
		return all
	}
	for _, balancer := range d.found.balancers {
		if balancer.Labels[hetznerdata.LabelCluster] == "" {
			_, _, err := d.client.API.LoadBalancer.Update(ctx, balancer, hcloud.LoadBalancerUpdateOpts{Labels: marked(balancer.Labels)})
			if hetznerapi.IgnoreMissing(err) != nil {
				return hetznerapi.Explain(err, "label load balancer %q", balancer.Name)
			}
		}
	}
	for _, volume := range d.found.volumes {
		if volume.Labels[hetznerdata.LabelName] != d.survey.Name && d.keeps(volumeItem(volume, d.survey.prices)) != "" {
			_, _, err := d.client.API.Volume.Update(ctx, volume, hcloud.VolumeUpdateOpts{Labels: marked(volume.Labels)})
			if hetznerapi.IgnoreMissing(err) != nil {
				return hetznerapi.Explain(err, "label volume %q", volume.Name)
			}
		}
	}
	return nil
}

// delete asks for the deletion of the items that are due, and reports whether any was.
func (d *destroyer) delete(ctx context.Context, stage []Item) (bool, error) {
	var due []Item
	for _, item := range stage {
		asked := d.asked[item.key()]
		if asked == nil {
			asked = &request{item: item}
			d.asked[item.key()], d.order = asked, append(d.order, item.key())
		}
		if !asked.first.IsZero() && time.Since(asked.first) > deletionLimit {
			return false, finding.DestroyIncomplete.Errorf("Hetzner has not deleted %v after %v", item, deletionLimit)
		}
		if time.Since(asked.last) > askAgain {
			due = append(due, item)
		}
	}
	if len(due) == 0 {
		return false, nil
	}
	if err := d.removeRoutes(ctx, ofKind(due, Server)); err != nil {
		return false, err
	}
	for _, wave := range d.waves(due) {
		if err := d.deleteWave(ctx, wave); err != nil {
			return false, err
		}
	}
	for _, item := range due {
		asked := d.asked[item.key()]
		if asked.last = time.Now(); asked.first.IsZero() {
			asked.first = asked.last
		}
	}
	return true, nil
}

// wave is what is deleted at once.
type wave struct {
	items []Item
	// awaited is set where the next step needs these gone. A thousand workers are left to the next listing.
	awaited bool
	note    string
}

func (d *destroyer) waves(due []Item) []wave {
	waves := []wave{{awaited: true, note: " first, since control planes create servers"}, {}, {awaited: true}, {}, {}}
	for _, item := range due {
		i := 2
		switch {
		case item.Kind == Server && d.found.server(item.ID).Labels[hetznerdata.LabelRole] == hetznerdata.RoleControlPlane:
			i = 0
		case item.Kind == Server:
			i = 1
		case item.Kind == Firewall:
			i = 3
		case item.Kind == Network:
			i = 4
		}
		waves[i].items = append(waves[i].items, item)
	}
	return slices.DeleteFunc(waves, func(w wave) bool { return len(w.items) == 0 })
}

func (d *destroyer) deleteWave(ctx context.Context, w wave) error {
	d.say("deleting %s%s", count(w.items), w.note)
	var group errgroup.Group
	group.SetLimit(concurrentDeletes)
	for _, item := range w.items {
		group.Go(func() error {
			if item.Protected && d.options.LiftProtection {
				if err := d.unprotect(ctx, item); hetznerapi.IgnoreMissing(err) != nil {
					return hetznerapi.Explain(err, "lift the protection of %v", item)
				}
			}
			action, err := d.request(ctx, item)
			if err == nil {
				resource := d.survey.known[item.key()]
				resource.accepted(item.Kind, action)
				// After a failure it is listed again, and asked for again.
				if w.awaited && action != nil && d.client.Wait(ctx, action) == nil {
					resource.gone = true
				}
			} else if d.found.held[item.key()] && stillAttached(err) {
				return nil // It is asked for again.
			}
			return hetznerapi.Explain(hetznerapi.IgnoreMissing(err), "delete %v", item)
		})
	}
	return group.Wait()
}

// stillAttached recognises the refusals that last while Hetzner detaches things from a server that it no longer shows.
func stillAttached(err error) bool {
	return slices.Contains([]hcloud.ErrorCode{hcloud.ErrorCodeServiceError, hcloud.ErrorCodeResourceInUse, "must_be_unassigned"}, hetznerapi.Code(err))
}

// removeRoutes takes the routes to our servers out of a network that stays.
func (d *destroyer) removeRoutes(ctx context.Context, servers []Item) error {
	shared := map[int64]bool{}
	for _, item := range servers {
		id := d.found.server(item.ID).NetworkID
		if id != 0 && !slices.ContainsFunc(d.found.networks, func(n *hcloud.Network) bool { return n.ID == id }) {
			shared[id] = true
		}
	}
	for id := range shared {
		if err := provision.RemoveRoutes(ctx, d.client, id, d.found.servers...); err != nil {
			return err
		}
	}
	return nil
}

func (d *destroyer) unprotect(ctx context.Context, item Item) error {
	api, finish, off := d.client.API, d.client.Finish(ctx), new(false)
	switch item.Kind {
	case Server:
		return finish(api.Server.ChangeProtection(ctx, &hcloud.Server{ID: item.ID}, hcloud.ServerChangeProtectionOpts{Delete: off, Rebuild: off}))
	case LoadBalancer:
		return finish(api.LoadBalancer.ChangeProtection(ctx, &hcloud.LoadBalancer{ID: item.ID}, hcloud.LoadBalancerChangeProtectionOpts{Delete: off}))
	case FloatingIP:
		return finish(api.FloatingIP.ChangeProtection(ctx, &hcloud.FloatingIP{ID: item.ID}, hcloud.FloatingIPChangeProtectionOpts{Delete: off}))
	case PrimaryIP:
		return finish(api.PrimaryIP.ChangeProtection(ctx, hcloud.PrimaryIPChangeProtectionOpts{ID: item.ID}))
	case Volume:
		return finish(api.Volume.ChangeProtection(ctx, &hcloud.Volume{ID: item.ID}, hcloud.VolumeChangeProtectionOpts{Delete: off}))
	case Network:
		return finish(api.Network.ChangeProtection(ctx, &hcloud.Network{ID: item.ID}, hcloud.NetworkChangeProtectionOpts{Delete: off}))
	}
	return nil
}

func (d *destroyer) request(ctx context.Context, item Item) (action *hcloud.Action, err error) {
	switch api := d.client.API; item.Kind {
	case Server:
		if d.found.server(item.ID).Status == hetznerdata.StatusDeleting {
			return nil, nil
		}
		result, _, err := api.Server.DeleteWithResult(ctx, &hcloud.Server{ID: item.ID})
		if err != nil {
			return nil, err
		}
		return result.Action, nil
	case LoadBalancer:
		result, _, err := api.LoadBalancer.DeleteWithResult(ctx, &hcloud.LoadBalancer{ID: item.ID})
		return result.Action, err
	case FloatingIP:
		_, err = api.FloatingIP.Delete(ctx, &hcloud.FloatingIP{ID: item.ID})
	case PrimaryIP:
		_, err = api.PrimaryIP.Delete(ctx, &hcloud.PrimaryIP{ID: item.ID})
	case Volume:
		_, err = api.Volume.Delete(ctx, &hcloud.Volume{ID: item.ID})
	case PlacementGroup:
		_, err = api.PlacementGroup.Delete(ctx, &hcloud.PlacementGroup{ID: item.ID})
	case SSHKey:
		_, err = api.SSHKey.Delete(ctx, &hcloud.SSHKey{ID: item.ID})
	case Firewall:
		err = d.deleteFirewall(ctx, item.ID)
	case Network:
		_, err = api.Network.Delete(ctx, &hcloud.Network{ID: item.ID})
	}
	return nil, err
}

// deleteFirewall allows for Hetzner's counting it as applied for a while after its servers have gone.
func (d *destroyer) deleteFirewall(ctx context.Context, id int64) error {
	for deadline := time.Now().Add(deletionLimit); ; {
		_, err := d.client.API.Firewall.Delete(ctx, &hcloud.Firewall{ID: id})
		if hetznerapi.Code(err) != hcloud.ErrorCodeResourceInUse || time.Now().After(deadline) {
			return err
		}
		d.say("waiting for Hetzner to release the firewall")
		if err := sleep.OrFail(ctx, maxPause/2); err != nil {
			return err
		}
	}
}
