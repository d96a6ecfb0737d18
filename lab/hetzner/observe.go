package hetzner

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/lab/machine"
)

// Actor is who sent a request, going by its user agent.
type Actor string

// The actors.
const (
	// Hkctl is the command or a controller.
	Hkctl Actor = "hkctl"
	CCM   Actor = "the CCM"
	// Someone is a test in the console, the autoscaler or any other program.
	Someone Actor = "someone else"
)

func actorOf(userAgent string) Actor {
	switch {
	case strings.HasPrefix(userAgent, "hkctl"):
		return Hkctl
	case strings.HasPrefix(userAgent, ccmAgent):
		return CCM
	}
	return Someone
}

// Resource is the true state of one resource, as far as it can be lost or billed.
type Resource struct {
	// Kind is as in the API, such as floating_ip.
	Kind      string
	ID        int64
	Name      string
	Labels    map[string]string
	Protected bool
	// Backups and Ran are a server's. Ran is set once it has been powered on.
	Backups, Ran bool
	// Address is a primary IP's, by which hkctl names it.
	Address string
	// Holder is the ID of what a volume or an address is attached to, or 0.
	Holder int64
	// Routes and Members are a network's. Members holds the IDs by address.
	Routes  []machine.Route
	Members map[netip.Addr]int64
}

// Write is a request that the API accepted.
type Write struct {
	By Actor
	// Action is the name of an action, such as rebuild, or empty.
	Action string
	// Before is nil for a creation, and After for a deletion.
	Before, After *Resource
}

// Observer is told what happens, under the API's lock. It must not call the API.
type Observer interface {
	Wrote(Write)
	// Withheld is told of a resource that a fault left out of a listing.
	Withheld(id int64)
}

// State returns every resource of the main project but its images.
func (a *API) State() (all []Resource) {
	a.locked(func() {
		for _, r := range a.main.everything() {
			if _, isImage := r.(*image); !isImage {
				all = append(all, *stateOf(r))
			}
		}
	})
	return all
}

func (t *table[T]) resources() []resource {
	return collect(t.rows, func(row T) resource { return row })
}

func (p *project) everything() []resource {
	return slices.Concat(p.servers.resources(), p.images.resources(), p.networks.resources(), p.firewalls.resources(), p.keys.resources(),
		p.groups.resources(), p.balancers.resources(), p.volumes.resources(), p.floatingIPs.resources(), p.primaryIPs.resources())
}

// find relies on IDs being unique across kinds.
func (p *project) find(id int64) resource {
	all := p.everything()
	if i := slices.IndexFunc(all, func(r resource) bool { return idOf(r) == id }); i >= 0 {
		return all[i]
	}
	return nil
}

func stateOf(r resource) *Resource {
	base := r.base()
	state := &Resource{Kind: base.kind, ID: base.id, Name: base.name, Labels: maps.Clone(base.labels), Protected: base.protected}
	switch r := r.(type) {
	case *server:
		state.Backups, state.Ran = r.backups, r.ran.Load()
	case *volume:
		state.Holder = valueOr(idOrNil(r.server), 0)
	case *floatingIP:
		state.Holder = valueOr(idOrNil(r.server), 0)
	case *primaryIP:
		state.Address, _, _ = strings.Cut(r.address.String(), "/")
		if r.holder != nil {
			state.Holder = idOf(r.holder)
		}
	case *network:
		state.Routes, state.Members = slices.Clone(r.routes), map[netip.Addr]int64{}
		for _, m := range r.members {
			state.Members[m.ip] = idOf(m.owner)
		}
	}
	return state
}

// observed wraps the handler of a write.
func observed(handle handler, by Actor, path string, deletes bool) handler {
	return func(c *call) (reply, error) {
		write, newest := Write{By: by}, c.lastID
		_, write.Action, _ = strings.Cut(path, "/actions/")
		var target resource
		if len(c.ids) > 0 {
			if target = c.find(c.ids[0]); target != nil {
				write.Before = stateOf(target)
			}
		}
		result, err := handle(c)
		if err != nil {
			return result, err
		}
		if target != nil {
			if !deletes {
				write.After = stateOf(target)
			}
			c.options.Observer.Wrote(write)
		}
		for _, r := range c.everything() {
			if idOf(r) > newest {
				c.options.Observer.Wrote(Write{By: by, After: stateOf(r)})
			}
		}
		return result, nil
	}
}

func reportWithheld[T resource](observer Observer, all, listed []T) {
	if observer == nil || len(listed) == len(all) && slices.EqualFunc(all, listed, func(a, b T) bool { return idOf(a) == idOf(b) }) {
		return
	}
	// A shifting list may lose any of them between two pages.
	for _, row := range all {
		observer.Withheld(idOf(row))
	}
}
