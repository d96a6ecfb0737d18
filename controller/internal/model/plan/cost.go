package plan

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// cost covers all that carries the cluster's ID and bills, whether or not the file still asks for it. Traffic is left out.
func (p *planner) cost() *hkctlv1.Cost {
	if p.Prices == nil {
		return nil
	}
	lost := loss.Approve(loss.In(p.changes)...)
	before, after := p.holdingsCost(lost)
	idleBefore, idleAfter := p.primaryIPsCost(lost)
	before, after = before+idleBefore, after+idleAfter
	recorded := map[int64]bool{}
	for _, n := range p.cloudNodes() {
		if recorded[n.GetServer().GetId()] = true; node.HasMachine(n) {
			before += p.serverPrice(n.GetServer(), p.hasBackups(n))
		}
	}
	for _, stray := range p.Servers {
		if !recorded[stray.GetId()] && stray.Status != hetznerdata.StatusDeleting {
			price := p.serverPrice(stray.Server, stray.Backups)
			before, after = before+price, after+price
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
			switch {
			case i < len(nodes):
				after += p.nodeCost(pool, nodes[i], homeOf(pool, i+1), lost)
			case i < least:
				after += p.newServerCost(pool, p.vacancy(pool, i-len(nodes)), homeOf(pool, i+1))
			default:
				headroom += p.newServerCost(pool, nil, homeOf(pool, i+1))
			}
		}
	}
	after += p.newBalancersCost(lost)
	return &hkctlv1.Cost{Currency: p.Prices.Currency, BeforeCents: before.Cents(), AfterCents: after.Cents(), AfterMaxCents: (after + headroom).Cents()}
}

func (p *planner) holdingsCost(lost loss.Approval) (before, after hetznerdata.Money) {
	count := func(now, then hetznerdata.Money, goes bool) {
		if before += now; !goes {
			after += then
		}
	}
	for _, volume := range p.Holdings.Volumes {
		count(p.Prices.Volume(volume.SizeGB), p.Prices.Volume(volume.SizeGB), false)
	}
	for _, ip := range p.Holdings.FloatingIPs {
		count(p.Prices.FloatingIPs[ip.Placed], p.Prices.FloatingIPs[ip.Placed], lost.Allows(loss.FloatingIP(ip.ID)))
	}
	for _, balancer := range p.Holdings.Balancers {
		then := balancer.Placed
		if addon, _ := balancer.IngressOf(p.wanted.Name, p.view.GetClusterId()); slices.Contains(p.balancedIngresses(), addon) {
			then.Type = p.wanted.Ingress.LoadBalancer.Type
		} else if api := p.wanted.API.LoadBalancer; balancer.IsAPI() && api.Enabled {
			then.Type = api.Type
		}
		count(p.Prices.LoadBalancers[balancer.Placed], p.Prices.LoadBalancers[then], lost.Allows(loss.LoadBalancer(balancer.ID)))
	}
	return before, after
}

// balancedIngresses returns the ingress controllers that are to have a load balancer.
func (p *planner) balancedIngresses() []spec.AddonName {
	if p.wanted.ServiceLB() {
		return nil
	}
	return p.wanted.Frontends()
}

func (p *planner) newBalancersCost(lost loss.Approval) (price hetznerdata.Money) {
	api, ingress, lacking := p.wanted.API.LoadBalancer, p.wanted.Ingress.LoadBalancer, p.balancedIngresses()
	for _, balancer := range p.Holdings.Balancers {
		if !lost.Allows(loss.LoadBalancer(balancer.ID)) {
			served, _ := balancer.IngressOf(p.wanted.Name, p.view.GetClusterId())
			lacking = slices.DeleteFunc(lacking, func(addon spec.AddonName) bool { return addon == served })
			api.Enabled = api.Enabled && !balancer.IsAPI()
		}
	}
	if api.Enabled {
		price = p.Prices.LoadBalancers[hetznerdata.Placed{Type: api.Type, Location: api.Location}]
	}
	return price + p.Prices.LoadBalancers[hetznerdata.Placed{Type: ingress.Type, Location: ingress.Location}]*hetznerdata.Money(len(lacking))
}

func (p *planner) hasBackups(n *hkctlv1.NodeRecord) bool {
	listed := p.listed[n.GetServer().GetId()]
	return listed != nil && listed.Backups
}

func (p *planner) serverPrice(server *hkctlv1.Server, backups bool) hetznerdata.Money {
	return p.Prices.Server(hetznerdata.Placed{Type: server.GetType(), Location: server.GetLocation()}, server.GetPublicIpv4() != "", backups)
}

// nodeCost is that of a node's server after the apply, and of what is added to its holdings.
func (p *planner) nodeCost(pool spec.Pool, n *hkctlv1.NodeRecord, home hetznerdata.Placed, lost loss.Approval) hetznerdata.Money {
	fate, fated := p.fateOf(n)
	if !node.HasMachine(n) || node.IsParked(n) || fated && fate.Disruption != reboot {
		return p.newServerCost(pool, p.slotOf(n), home)
	}
	server := proto.CloneOf(n.GetServer())
	if fated {
		server.Type = fate.Types[0]
	}
	price := p.serverPrice(server, pool.Backups || p.hasBackups(n) && !lost.Allows(loss.Backups(server.GetId())))
	return price + p.additionsCost(pool, p.slotOf(n), server.GetLocation())
}

// newServerCost is that of a slot's next server with all that is bought for it.
func (p *planner) newServerCost(pool spec.Pool, slot *hkctlv1.Slot, usual hetznerdata.Placed) hetznerdata.Money {
	at := placeIn(slot, pool, usual)
	return p.Prices.Server(at, pool.PublicIPv4.Or(true), pool.Backups) + p.additionsCost(pool, slot, at.Location)
}

// additionsCost is that of the volumes and the floating IP that a slot lacks in a location.
func (p *planner) additionsCost(pool spec.Pool, slot *hkctlv1.Slot, location string) (price hetznerdata.Money) {
	for _, wanted := range pool.Volumes {
		held := 0
		if volume := node.SlotVolume(slot, wanted.Name, location); !p.Holdings.DeletedVolumes[volume.GetId()] {
			held = int(volume.GetSizeGb())
		}
		price += p.Prices.Volume(max(wanted.Size.GB()-held, 0))
	}
	if pool.FloatingIP && p.keptAddress(slot, pool) == nil {
		price += p.Prices.FloatingIPs[hetznerdata.Placed{Type: "ipv4", Location: location}]
	}
	return price
}
