package hetznerdata

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Catalogue is what Hetzner offers.
type Catalogue struct {
	Types map[string]ServerType
	// Zones gives each location's network zone.
	Zones map[string]string
}

// ServerType is one size of server.
type ServerType struct {
	Name      string
	Arch      hkctlv1.Arch
	Cores     int
	MemoryGB  float64
	DiskGB    int
	Dedicated bool
	// Offers is keyed by location.
	Offers map[string]Offer
}

// Offer is a server type in one location.
type Offer struct {
	InStock bool
	// Withdrawn is when it can no longer be ordered; zero unless it is deprecated.
	Withdrawn time.Time
	Monthly   Money
}

// Orderable reports whether a server can be ordered now.
func (o Offer) Orderable(now time.Time) bool { return o.InStock && !o.Gone(now) }

// Gone reports whether the offer has been withdrawn for good.
func (o Offer) Gone(now time.Time) bool { return !o.Withdrawn.IsZero() && now.After(o.Withdrawn) }

// Locations returns the names of all locations, sorted.
func (c *Catalogue) Locations() []string { return slices.Sorted(maps.Keys(c.Zones)) }

// Without returns a copy in which the given placements are sold out, whatever the API says.
func (c *Catalogue) Without(soldOut []spec.Placement) *Catalogue {
	clone := &Catalogue{Zones: c.Zones, Types: maps.Clone(c.Types)}
	for _, at := range soldOut {
		if t, ok := clone.Types[at.Type]; ok {
			t.Offers = maps.Clone(t.Offers)
			delete(t.Offers, at.Location)
			clone.Types[at.Type] = t
		}
	}
	return clone
}

// Like returns the types that can be ordered in a location and are not being
// withdrawn, those most like the named one first. For a name that Hetzner no
// longer lists, the nearest names come first.
func (c *Catalogue) Like(name, location string, now time.Time) []string {
	var found []ServerType
	for _, t := range c.Types {
		if offer := t.Offers[location]; t.Name != name && offer.Orderable(now) && offer.Withdrawn.IsZero() {
			found = append(found, t)
		}
	}
	model, known := c.Types[name]
	distance := func(t ServerType) float64 {
		if known {
			return sizeDistance(model, t)
		}
		return -float64(commonPrefix(name, t.Name))
	}
	slices.SortFunc(found, func(a, b ServerType) int {
		return cmp.Or(cmp.Compare(distance(a), distance(b)), cmp.Compare(a.Offers[location].Monthly, b.Offers[location].Monthly), cmp.Compare(a.Name, b.Name))
	})
	names := make([]string, len(found))
	for i, t := range found {
		names[i] = t.Name
	}
	return names
}

// Alternatives says in words what can be ordered in place of a type in a location.
func (c *Catalogue) Alternatives(name, location string, now time.Time) []string {
	const shown = 6
	var lines, elsewhere []string
	if like := c.Like(name, location, now); len(like) > 0 {
		lines = append(lines, "can be ordered in "+location+": "+strings.Join(like[:min(shown, len(like))], ", "))
	}
	for _, other := range c.Locations() {
		if other != location && c.Types[name].Offers[other].Orderable(now) {
			elsewhere = append(elsewhere, other)
		}
	}
	if len(elsewhere) > 0 {
		lines = append(lines, name+" can be ordered in: "+strings.Join(elsewhere, ", "))
	}
	return lines
}

// sizeDistance puts the same architecture first, then what is no smaller, then the nearest size.
func sizeDistance(model, t ServerType) float64 {
	distance := math.Abs(math.Log2(float64(t.Cores)/float64(model.Cores))) + math.Abs(math.Log2(t.MemoryGB/model.MemoryGB))
	if t.Dedicated != model.Dedicated {
		distance += 3
	}
	if t.Cores < model.Cores || t.MemoryGB < model.MemoryGB {
		distance += 10
	}
	if t.Arch != model.Arch {
		distance += 100
	}
	return distance
}

func commonPrefix(a, b string) int {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}
