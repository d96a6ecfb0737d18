package plan

import (
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/catalogue"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/firewall"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

const kindBalancer = "load-balancer"

// loseBalancer plans the deletion of a load balancer, by hkctl or by the CCM, or refuses it.
func (p *planner) loseBalancer(balancer hetznerdata.Balancer, why string) {
	lost := loss.LoadBalancer(balancer.ID)
	if loss.Approve(loss.In(p.changes)...).Allows(lost) {
		return
	}
	p.lose(lost, remove, kindBalancer, balancer.Name, "%s; its address %s is lost", why, balancer.Address)
	_, isIngress := balancer.IngressOf(p.old.Name, p.view.GetClusterId())
	byFile := p.old.DeleteProtection.LoadBalancers && (isIngress || balancer.IsAPI())
	if byFile || balancer.Protected {
		p.refuseProtected("the load balancer "+balancer.Name, why, byFile, "delete_protection.load_balancers")
	}
}

func (p *planner) balancers() {
	if api := p.wanted.API.LoadBalancer; api.Enabled && (p.old == nil || !p.old.API.LoadBalancer.Enabled) {
		p.add(create, kindBalancer, hetznerdata.APIBalancerName(p.wanted.Name), "%s in %s", api.Type, api.Location)
	}
	p.balancerPorts()
	p.missingBalancers()
	p.restartsForNewBalancer()
	for _, balancer := range p.Holdings.Balancers {
		id := p.view.GetClusterId()
		addon, isIngress := balancer.IngressOf(p.old.Name, id)
		// The label is missing for a moment after an update from a version that set none.
		ownProtection := balancer.Protected && (balancer.Labels[hetznerdata.LabelProtected] != "" || p.old.DeleteProtection.LoadBalancers && balancer.IsAPI())
		switch unused := balancer.UnusedUnder(p.wanted, id); {
		case !isIngress && !balancer.IsAPI():
		case unused && balancer.Protected && !ownProtection:
			if !balancer.UnusedUnder(p.old, id) {
				p.add(live, kindBalancer, balancer.Name, "no longer used; it is kept, and bills, since it was protected outside hkctl")
			}
		case unused && !balancer.UnusedUnder(p.old, id), unused && !balancer.Protected:
			why := "kubeconfigs that use it stop working"
			if isIngress {
				why = "the ingress moves to the nodes' own addresses"
			}
			p.loseBalancer(balancer, why)
		case ownProtection && !p.wanted.DeleteProtection.LoadBalancers:
			p.liftProtection(loss.OfLoadBalancer, balancer.ID, balancer.Name)
		}
		if isIngress {
			p.refuseMove(balancer, addon)
		}
	}
}

// balancerPorts shows what the API's load balancer starts or stops forwarding.
func (p *planner) balancerPorts() {
	if p.old == nil || !p.old.API.LoadBalancer.Enabled || !p.wanted.API.LoadBalancer.Enabled {
		return
	}
	name, before, after := hetznerdata.APIBalancerName(p.wanted.Name), firewall.BalancerPorts(p.old), firewall.BalancerPorts(p.wanted)
	for _, port := range before {
		if !slices.Contains(after, port) {
			p.add(live, kindBalancer, name, "no longer forward port %d", port)
		}
	}
	for _, port := range after {
		if !slices.Contains(before, port) {
			p.add(live, kindBalancer, name, "forward port %d", port)
		}
	}
}

// missingBalancers shows an ingress's load balancer that was deleted outside hkctl, since an apply has the CCM make another.
func (p *planner) missingBalancers() {
	if p.old == nil || p.old.ServiceLB() || !p.wanted.AddonEnabled(spec.AddonCCM) {
		return
	}
	for _, addon := range p.balancedIngresses() {
		exists := slices.ContainsFunc(p.Holdings.Balancers, func(b hetznerdata.Balancer) bool {
			served, _ := b.IngressOf(p.old.Name, p.view.GetClusterId())
			return served == addon
		})
		if !exists && slices.Contains(p.old.Frontends(), addon) && p.wanted.AddonManaged(addon) && catalogue.KeepsOwnService(p.wanted.Addons[addon]) {
			name := hetznerdata.IngressBalancerName(p.old.Name, addon, p.view.GetClusterId())
			p.add(create, kindBalancer, name, "it does not exist; the new one has a new address").Drift = true
		}
	}
}

// restartsForNewBalancer shows what follows when the API's load balancer was deleted outside hkctl.
func (p *planner) restartsForNewBalancer() {
	recorded := p.Record.GetInfrastructure().GetApiLoadBalancer()
	if recorded == nil || !p.wanted.API.LoadBalancer.Enabled ||
		slices.ContainsFunc(p.Holdings.Balancers, func(b hetznerdata.Balancer) bool { return b.ID == recorded.GetId() }) {
		return
	}
	for _, n := range p.view.Members() {
		if node.PhaseOf(n) == node.InService {
			p.add(restart, kindTask, n.GetName(), "the API's certificate needs the address of the new load balancer").Drift = true
		}
	}
}

// refuseMove goes by where the load balancer is, since the CCM takes a new location without a word and without a move.
func (p *planner) refuseMove(balancer hetznerdata.Balancer, addon spec.AddonName) {
	release, toggle := p.releasesOf(p.wanted, p.Wanted)[string(addon)], string(addon)
	if release.Gateway != nil {
		toggle = "`ingress.gateway_api`"
	}
	if to := release.BalancerAnnotation("location"); release.Managed && release.Balanced() && to != "" && to != balancer.Location {
		p.object("ingress.load_balancer.location", finding.SettingFixed.Newf("the load balancer of %s cannot move from %s to %s", addon, balancer.Location, to)).Fix =
			"Set `ingress.load_balancer.location: " + balancer.Location + "`. To get a new one with another address, switch " + toggle + " off, apply, and switch it on again."
	}
}
