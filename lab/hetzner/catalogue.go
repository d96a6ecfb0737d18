package hetzner

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"github.com/hkctl/hkctl/lab/machine"
)

// catalogue is what Hetzner sells. Sizes follow public listings; prices are
// round figures of the right order, not Hetzner's.
type catalogue struct {
	locations     []schema.Location
	serverTypes   []*serverType
	balancerTypes []*balancerType
}

// gone hides a field of an embedded SDK type that the API no longer sends.
type gone = *struct{}

type serverType struct {
	schema.ServerType
	Deprecated      gone `json:"deprecated,omitempty"`
	IncludedTraffic gone `json:"included_traffic,omitempty"`
}

type balancerType struct {
	schema.LoadBalancerType
	Deprecated gone `json:"deprecated,omitempty"`
}

type size struct {
	name                string
	cores, memory, disk int
	monthly             float64
}

type family struct {
	category, architecture, cpu string
	// sold lists the locations that take orders; withdrawn, those that used to.
	sold, withdrawn string
	sizes           []size
}

func families() []family {
	const eu = "fsn1 nbg1 hel1"
	return []family{
		{"cost_optimized", "x86", "shared", eu, "", []size{
			{"cx23", 2, 4, 40, 4}, {"cx33", 4, 8, 80, 6.5}, {"cx43", 8, 16, 160, 12}, {"cx53", 16, 32, 320, 22.5}}},
		{"cost_optimized", "arm", "shared", eu, "", []size{
			{"cax11", 2, 4, 40, 4.5}, {"cax21", 4, 8, 80, 8}, {"cax31", 8, 16, 160, 16}, {"cax41", 16, 32, 320, 31.5}}},
		{"regular_purpose", "x86", "shared", eu + " sin", "", []size{
			{"cpx12", 1, 2, 40, 6}, {"cpx22", 2, 4, 80, 8}, {"cpx32", 4, 8, 160, 14},
			{"cpx42", 8, 16, 320, 25.5}, {"cpx52", 12, 24, 480, 36.5}, {"cpx62", 16, 32, 640, 50.5}}},
		{"regular_purpose", "x86", "shared", "ash hil", eu + " sin", []size{
			{"cpx11", 2, 2, 40, 6}, {"cpx21", 3, 4, 80, 12}, {"cpx31", 4, 8, 160, 21},
			{"cpx41", 8, 16, 240, 39}, {"cpx51", 16, 32, 360, 78}}},
		{"general_purpose", "x86", "dedicated", eu + " ash hil sin", "", []size{
			{"ccx13", 2, 8, 80, 16}, {"ccx23", 4, 16, 160, 31.5}, {"ccx33", 8, 32, 240, 62.5},
			{"ccx43", 16, 64, 360, 125}, {"ccx53", 32, 128, 600, 250}, {"ccx63", 48, 192, 960, 374.5}}},
	}
}

func newCatalogue() *catalogue {
	c := &catalogue{}
	place := func(name, city, country, zone string, latitude, longitude float64) {
		c.locations = append(c.locations, schema.Location{
			ID: int64(len(c.locations) + 1), Name: name, Description: city, City: city,
			Country: country, NetworkZone: zone, Latitude: latitude, Longitude: longitude,
		})
	}
	place("fsn1", "Falkenstein", "DE", "eu-central", 50.48, 12.37)
	place("nbg1", "Nuremberg", "DE", "eu-central", 49.45, 11.08)
	place("hel1", "Helsinki", "FI", "eu-central", 60.17, 24.94)
	place("ash", "Ashburn, VA", "US", "us-east", 39.05, -77.49)
	place("hil", "Hillsboro, OR", "US", "us-west", 45.54, -122.95)
	place("sin", "Singapore", "SG", "ap-southeast", 1.28, 103.83)
	for _, f := range families() {
		for _, s := range f.sizes {
			c.addServerType(f, s)
		}
	}
	c.addBalancerType("lb11", 5, 25, 7.5)
	c.addBalancerType("lb21", 15, 75, 21.5)
	c.addBalancerType("lb31", 30, 150, 43)
	return c
}

func (c *catalogue) addServerType(f family, s size) {
	t := schema.ServerType{
		ID: int64(len(c.serverTypes) + 101), Name: s.name, Description: strings.ToUpper(s.name), Category: f.category,
		Cores: s.cores, Memory: float32(s.memory), Disk: s.disk, StorageType: "local", CPUType: f.cpu, Architecture: f.architecture,
	}
	for _, l := range c.locations {
		offer := schema.ServerTypeLocation{ID: l.ID, Name: l.Name}
		switch {
		case slices.Contains(strings.Fields(f.sold), l.Name):
			offer.Available, offer.Recommended = true, true
		case slices.Contains(strings.Fields(f.withdrawn), l.Name):
			offer.Deprecation = deprecation(now().AddDate(0, -6, 0))
		default:
			continue
		}
		t.Locations = append(t.Locations, offer)
		t.Prices = append(t.Prices, timePrice(l.Name, s.monthly))
	}
	c.serverTypes = append(c.serverTypes, &serverType{ServerType: t})
}

func deprecation(unavailableAfter time.Time) *schema.DeprecationInfo {
	return &schema.DeprecationInfo{Announced: unavailableAfter.AddDate(0, -3, 0), UnavailableAfter: unavailableAfter}
}

func (c *catalogue) addBalancerType(name string, services, targets int, monthly float64) {
	c.balancerTypes = append(c.balancerTypes, &balancerType{LoadBalancerType: schema.LoadBalancerType{
		ID: int64(len(c.balancerTypes) + 1), Name: name, Description: strings.ToUpper(name),
		MaxConnections: 400 * targets, MaxServices: services, MaxTargets: targets, MaxAssignedCertificates: 2 * services,
		Prices: collect(c.locations, func(l schema.Location) schema.PricingLoadBalancerTypePrice {
			return schema.PricingLoadBalancerTypePrice(timePrice(l.Name, monthly))
		}),
	}})
}

func (t *serverType) arch() machine.Arch {
	if t.Architecture == "arm" {
		return machine.ARM64
	}
	return machine.AMD64
}

func (t *serverType) offerIn(location string) *schema.ServerTypeLocation {
	if i := slices.IndexFunc(t.Locations, func(l schema.ServerTypeLocation) bool { return l.Name == location }); i >= 0 {
		return &t.Locations[i]
	}
	return nil
}

// checkOrder refuses a type that cannot be had in a location.
func (t *serverType) checkOrder(location string) error {
	offer := t.offerIn(location)
	switch {
	case offer == nil:
		return invalid("location", "unsupported location for server type")
	case offer.Deprecation != nil && now().After(offer.Deprecation.UnavailableAfter):
		return invalid("server_type", "server type %s is deprecated in %s and can no longer be ordered", t.Name, location)
	case !offer.Available:
		return soldOut()
	}
	return nil
}

func soldOut() error { return fail("resource_unavailable", "error during placement") }

// entry finds an item of the catalogue by name or decimal ID.
func entry[T any](items []T, key func(T) (int64, string), field, ref string) (T, error) {
	for _, item := range items {
		if id, name := key(item); name == ref || strconv.FormatInt(id, 10) == ref {
			return item, nil
		}
	}
	var none T
	return none, invalid(field, "%s %q not found", field, ref)
}

func locationKey(l schema.Location) (int64, string)   { return l.ID, l.Name }
func serverTypeKey(t *serverType) (int64, string)     { return t.ID, t.Name }
func balancerTypeKey(t *balancerType) (int64, string) { return t.ID, t.Name }

func (c *catalogue) location(ref string) (schema.Location, error) {
	return entry(c.locations, locationKey, "location", ref)
}

func (c *catalogue) serverType(ref string) (*serverType, error) {
	return entry(c.serverTypes, serverTypeKey, "server_type", ref)
}

func (c *catalogue) balancerType(ref string) (*balancerType, error) {
	return entry(c.balancerTypes, balancerTypeKey, "load_balancer_type", ref)
}

// firstIn returns a location of a network zone.
func (c *catalogue) firstIn(zone string) (schema.Location, error) {
	for _, l := range c.locations {
		if l.NetworkZone == zone {
			return l, nil
		}
	}
	return schema.Location{}, invalid("network_zone", "network zone %q does not exist", zone)
}

func mountCatalogue(r routes) {
	mountEntries(r, "location", func(c *catalogue) []schema.Location { return c.locations }, locationKey)
	mountEntries(r, "server_type", func(c *catalogue) []*serverType { return c.serverTypes }, serverTypeKey)
	mountEntries(r, "load_balancer_type", func(c *catalogue) []*balancerType { return c.balancerTypes }, balancerTypeKey)
	r["GET /pricing"] = func(c *call) (reply, error) { return replyOK(object{"pricing": c.catalogue.pricing()}) }
	removed := func(*call) (reply, error) {
		e := fail("deprecated_api_endpoint", "API functionality was removed")
		e.Details.Announcement = "https://docs.hetzner.cloud/changelog"
		return refuse(e)
	}
	r["GET /datacenters"], r["GET /datacenters/{id}"] = removed, removed
}

func mountEntries[T any](r routes, name string, items func(*catalogue) []T, key func(T) (int64, string)) {
	r["GET /"+name+"s"] = func(c *call) (reply, error) {
		return page(c, name+"s", filter(items(c.catalogue), func(item T) bool {
			_, itemName := key(item)
			return c.wants("name", itemName)
		}), itself)
	}
	r["GET /"+name+"s/{id}"] = func(c *call) (reply, error) {
		item, err := entry(items(c.catalogue), key, name, strconv.FormatInt(c.ids[0], 10))
		if err != nil {
			return refuse(fail("not_found", "%s not found", name))
		}
		return replyOK(object{name: item})
	}
}
