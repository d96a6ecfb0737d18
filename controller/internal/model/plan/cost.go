package plan

import (
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// cost covers what the file asks for. Traffic, and the volumes and load balancers of the user's workloads, are left out.
func (p *planner) cost() *hkctlv1.Cost {
	if p.Prices == nil {
		return nil
	}
	before, after := p.balancers(p.old), p.balancers(p.wanted)
	for _, n := range p.nodes {
		if !node.HasMachine(n) {
			continue
		}
		old, _ := hetznerdata.Pool(p.old, n.GetPool())
		pool, _ := hetznerdata.Pool(p.wanted, n.GetPool())
		before += p.price(old, placeOf(n))
		// Volumes outlive both their server and their entry in the file.
		fate, _ := p.fateOf(n)
		for _, volume := range old.Volumes {
			if fate.Destructive || !slices.ContainsFunc(pool.Volumes, func(v spec.Volume) bool { return v.Name == volume.Name }) {
				after += p.Prices.Volume(volume.Size.GB())
			}
		}
	}
	var headroom hetznerdata.Money
	for _, pool := range hetznerdata.Pools(p.wanted) {
		nodes := p.staying(pool)
		least := pool.Count
		if pool.Autoscaled() {
			least = pool.Autoscale.Min
		}
		for i := range max(pool.MaxCount(), len(nodes)) {
			at := homeOf(pool, i+1)
			if i < len(nodes) && node.HasMachine(nodes[i]) {
				if _, fated := p.fateOf(nodes[i]); !fated {
					at = placeOf(nodes[i])
				}
			}
			if i < max(least, len(nodes)) {
				after += p.price(pool, at)
			} else {
				headroom += p.price(pool, at)
			}
		}
	}
	return &hkctlv1.Cost{Currency: p.Prices.Currency, BeforeCents: before.Cents(), AfterCents: after.Cents(), AfterMaxCents: (after + headroom).Cents()}
}

func placeOf(node *hkctlv1.NodeRecord) hetznerdata.Placed {
	return hetznerdata.Placed{Type: node.GetServer().GetType(), Location: node.GetServer().GetLocation()}
}

// price is that of one of a pool's servers with all that comes with it.
func (p *planner) price(pool spec.Pool, at hetznerdata.Placed) hetznerdata.Money {
	price := p.Prices.Server(at, pool.PublicIPv4.Or(true), pool.Backups)
	for _, volume := range pool.Volumes {
		price += p.Prices.Volume(volume.Size.GB())
	}
	if pool.FloatingIP {
		price += p.Prices.FloatingIPs[hetznerdata.Placed{Type: "ipv4", Location: at.Location}]
	}
	return price
}

func (p *planner) balancers(c *spec.Cluster) (price hetznerdata.Money) {
	if c == nil {
		return 0
	}
	if api := c.API.LoadBalancer; api.Enabled {
		price += p.Prices.LoadBalancers[hetznerdata.Placed{Type: api.Type, Location: api.Location}]
	}
	if ingress := c.Ingress.LoadBalancer; !c.ServiceLB() {
		price += p.Prices.LoadBalancers[hetznerdata.Placed{Type: ingress.Type, Location: ingress.Location}] * hetznerdata.Money(len(c.IngressControllers()))
	}
	return price
}
