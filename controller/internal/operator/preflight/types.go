package preflight

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// locations checks that each exists and, with a private network, lies in the control planes' zone.
func (c *check) locations() {
	home := c.cluster.HomeLocation()
	look := func(path, location string) {
		zone, known := c.catalogue.Zones[location]
		switch homeZone := c.catalogue.Zones[home]; {
		case !known:
			c.add(path, finding.LocationUnknown.Newf("Hetzner has no location %q", location)).Fix =
				"Choose one of " + strings.Join(c.catalogue.Locations(), ", ") + "."
		case c.cluster.Network.Private.On() && homeZone != "" && zone != homeZone:
			c.add(path, finding.ZoneMismatch.Newf("%s is in network zone %s, but the first control plane (%s) is in %s", location, zone, home, homeZone))
		}
	}
	for _, pool := range c.pools() {
		for _, at := range pool.Placements() {
			look(pool.pathOf(at, "location"), at.Location)
		}
	}
	if c.cluster.API.LoadBalancer.Enabled {
		look("api.load_balancer.location", c.cluster.API.LoadBalancer.Location)
	}
	if !c.cluster.ServiceLB() {
		look("ingress.load_balancer.location", c.cluster.Ingress.LoadBalancer.Location)
	}
}

// pathOf finds the key, "type" or "location", that a placement comes from.
func (p filePool) pathOf(at spec.Placement, key string) string {
	switch {
	case key == "type" && at.Type == p.Type, key == "location" && at.Location == p.Location:
		return p.path + "." + key
	case key == "location" && slices.Contains(p.Locations, at.Location):
		return fmt.Sprintf("%s.locations[%d]", p.path, slices.Index(p.Locations, at.Location))
	}
	i := slices.IndexFunc(p.Fallback, func(f spec.Placement) bool {
		return key == "type" && f.Type == at.Type || key == "location" && f.Location == at.Location
	})
	return fmt.Sprintf("%s.fallback[%d].%s", p.path, i, key)
}

// appliedPool returns the pool as it was last applied, which is the zero Pool if it is new.
func (c *check) appliedPool(pool filePool) spec.Pool {
	if c.old == nil {
		return spec.Pool{}
	}
	old, _ := hetznerdata.Pool(c.old, pool.Name)
	return old
}

// orders reports whether applying the file would create a server in the pool.
func (c *check) orders(pool filePool) bool {
	least := func(p spec.Pool) int {
		if p.Autoscaled() {
			return p.Autoscale.Min
		}
		return p.Count
	}
	old := c.appliedPool(pool)
	moved := slices.ContainsFunc(old.Placements(), func(at spec.Placement) bool { return at.Type == old.Type && !slices.Contains(pool.Placements(), at) })
	return least(pool.Pool) > least(old) || least(pool.Pool) > 0 && moved
}

// types never refuses a pool over what it already had, so that Hetzner's
// withdrawing a type cannot block an apply that has nothing to do with it.
func (c *check) types(pool filePool) {
	var soldOut []spec.Placement
	var orderable, refused bool
	had := c.appliedPool(pool).Placements()
	for _, at := range pool.Placements() {
		if _, known := c.catalogue.Zones[at.Location]; !known {
			refused = true
			continue
		}
		serverType, listed := c.catalogue.Types[at.Type]
		offer, offered := serverType.Offers[at.Location]
		path, placed := pool.pathOf(at, "type"), hetznerdata.Placed(at)
		switch gone := !offered || offer.Gone(c.now); {
		case gone && slices.Contains(had, at):
			c.add(path, finding.TypeDeprecated.Newf("Hetzner no longer offers %v, so pool %q cannot grow or heal with it", placed, pool.Name)).Fix = c.successor(at)
			soldOut = append(soldOut, at)
		case gone:
			f := finding.TypeUnknown.Newf("Hetzner does not offer %v", placed)
			if !listed {
				f = finding.TypeUnknown.Newf("Hetzner has no server type %q; it may have been withdrawn", at.Type)
			}
			f.Fix, f.Evidence = c.successor(at), c.catalogue.Alternatives(at.Type, at.Location, c.now)
			c.add(path, f)
			refused = true
		default:
			if !offer.Withdrawn.IsZero() {
				c.add(path, finding.TypeDeprecated.Newf("Hetzner withdraws %v on %s", placed, offer.Withdrawn.Format(time.DateOnly))).Fix = c.successor(at)
			}
			if orderable = orderable || offer.InStock; !offer.InStock {
				soldOut = append(soldOut, at)
			}
		}
	}
	if !refused {
		c.stock(pool, soldOut, orderable)
	}
}

func (c *check) stock(pool filePool, soldOut []spec.Placement, orderable bool) {
	i := slices.IndexFunc(soldOut, func(at spec.Placement) bool {
		return at.Type == pool.Type && slices.Contains(pool.AllLocations(), at.Location)
	})
	if i < 0 || !c.orders(pool) && !pool.Autoscaled() {
		return
	}
	at := soldOut[i]
	f := finding.StockLow.Newf("%v is sold out, so pool %q will use its next choice", hetznerdata.Placed(at), pool.Name)
	switch {
	case orderable:
		f.Evidence = c.nextChoice(pool, at)
		f.Fix = "Nothing is needed. Servers on a fallback stay where they are once the type is back."
		if len(c.appliedPool(pool).Volumes) > 0 {
			f.Fix = "A server that takes over volumes stays in their location, so it needs a fallback type there. " +
				"Servers on a fallback stay where they are once the type is back."
		}
	case c.orders(pool):
		f = finding.SoldOut.Newf("%v is sold out, and pool %q has no fallback in stock", hetznerdata.Placed(at), pool.Name)
	default:
		f = finding.StockLow.Newf("%v is sold out, so pool %q cannot scale up now", hetznerdata.Placed(at), pool.Name)
	}
	if !orderable {
		f.Evidence = c.catalogue.Alternatives(at.Type, at.Location, c.now)
	}
	c.add(pool.path+".type", f)
}

// nextChoice gives the price of what will be ordered, since a plan prices new servers at the pool's own type.
func (c *check) nextChoice(pool filePool, soldOut spec.Placement) []string {
	offer := func(at spec.Placement) hetznerdata.Offer { return c.catalogue.Types[at.Type].Offers[at.Location] }
	for _, at := range slices.Concat(pool.PlacementsIn(soldOut.Location), pool.Placements()) {
		if offer(at).Orderable(c.now) {
			if offer(at).Monthly == offer(soldOut).Monthly {
				break
			}
			return []string{fmt.Sprintf("%v costs %.2f a month for each server, not the %.2f that the plan counts",
				hetznerdata.Placed(at), float64(offer(at).Monthly.Cents())/100, float64(offer(soldOut).Monthly.Cents())/100)}
		}
	}
	return nil
}

func (c *check) successor(at spec.Placement) string {
	if like := c.catalogue.Like(at.Type, at.Location, c.now); len(like) > 0 {
		return "Use " + like[0] + ", the nearest type that can be ordered in " + at.Location + "."
	}
	return "Choose another location: nothing can be ordered in " + at.Location + " now."
}
