package rules

import (
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// largestPool is where to point when the cluster as a whole has too many nodes.
func (c *checker) largestPool(size func(spec.Pool) int) string {
	at, most := "", -1
	for path, p := range c.PoolsByPath() {
		if n := size(*p); n > most && p.Autoscaled() {
			at, most = path+".autoscale", n
		} else if n > most {
			at, most = path+".count", n
		}
	}
	return at
}

func (c *checker) networkCapacity() {
	if !c.Network.Private.On() {
		return
	}
	fewest := func(p spec.Pool) int {
		if p.Autoscaled() {
			return p.Autoscale.Min
		}
		return p.Count
	}
	least, most := 0, c.MaxNodeCount()
	for _, p := range c.Pools() {
		least += fewest(p)
	}
	if c.Network.NAT != nil {
		nats := min(max(c.Network.NAT.Servers(), 1), 2) // Any other count has its own finding.
		least, most = least+nats, most+nats
	}
	const fix = "Use fewer servers, or set `network.private: false`."
	if least > MaxPrivateServers {
		c.report(finding.FileLimit, c.largestPool(fewest), "%d servers are over Hetzner's limit of %d for a private network", least, MaxPrivateServers).fix(fix).uses("network.private")
	} else if most > MaxPrivateServers {
		c.report(finding.FileLimit, c.largestPool(spec.Pool.MaxCount), "autoscaling could reach %d servers, over Hetzner's limit of %d for a private network", most, MaxPrivateServers).
			fix("Lower `autoscale.max`, or set `network.private: false`.").uses("network.private")
	}
}

// ZoneOf is the network zone of a location, or nothing for one that is newer than this table.
func ZoneOf(location string) string {
	return map[string]string{
		"fsn1": "eu-central", "nbg1": "eu-central", "hel1": "eu-central", "ash": "us-east", "hil": "us-west", "sin": "ap-southeast",
	}[location]
}

// zones keeps together what Hetzner needs in one network zone: a network's servers, and a load balancer and its targets.
func (c *checker) zones() {
	home := c.HomeLocation()
	check := func(path, location string) {
		if zone := ZoneOf(location); zone != "" && ZoneOf(home) != "" && zone != ZoneOf(home) {
			c.report(finding.FileConflict, path, "%s is in the network zone %s, and the first control plane's %s is in %s", location, zone, home, ZoneOf(home)).
				fix("Keep to one zone. Only with `network.private: false` can servers span zones.")
		}
	}
	if !c.Network.Private.On() {
		return
	}
	for path, p := range c.PoolsByPath() {
		if p.MaxCount() == 0 {
			continue
		}
		check(path+".location", p.Location)
		for i, location := range p.Locations {
			check(index(path+".locations", i), location)
		}
		for i, f := range p.Fallback {
			check(index(path+".fallback", i), f.Location)
		}
	}
	check("api.load_balancer.location", c.API.LoadBalancer.Location)
	check("ingress.load_balancer.location", c.Ingress.LoadBalancer.Location)
	if c.Network.NAT != nil {
		check("network.nat.location", c.Network.NAT.Location)
		check("network.nat.standby_location", c.Network.NAT.StandbyLocation)
	}
}
