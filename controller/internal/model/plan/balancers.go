package plan

import (
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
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
