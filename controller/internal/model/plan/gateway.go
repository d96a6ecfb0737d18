package plan

import (
	"github.com/hkctl/hkctl/controller/internal/model/catalogue"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/pins"
)

const kindGateway = "gateway"

// gatewayAPI shows what the add-ons' values do not. The load balancers that go are among the losses in Kubernetes.
func (p *planner) gatewayAPI() {
	var was spec.AddonName
	if p.old != nil {
		was = p.old.GatewayProvider()
	}
	now := p.wanted.GatewayProvider()
	if was == now {
		return
	}
	if was != "" {
		gateway, class := catalogue.DefaultGateway(p.old)
		p.add(remove, kindGateway, gateway.Namespace+"/"+gateway.Name, "it goes with the class %s, so no Gateway of that class is served any more", class).Lines =
			[]string{"the Gateway API's kinds stay, and so do your own Gateways and routes"}
	}
	if now == "" {
		return
	}
	gateway, class := catalogue.DefaultGateway(p.wanted)
	change := p.add(create, kindGateway, gateway.Namespace+"/"+gateway.Name, "of the class %s, with the kinds of Gateway API %s", class, pins.GatewayVersion)
	if lb := p.wanted.Ingress.LoadBalancer; now == spec.AddonCilium && !p.wanted.ServiceLB() {
		name := "a new load balancer"
		if p.old != nil {
			name = "the new load balancer " + hetznerdata.IngressBalancerName(p.wanted.Name, now, p.view.GetClusterId())
		}
		change.Lines = []string{"behind " + name + ", " + lb.Type + " in " + lb.Location}
	}
	p.warnIfHandedOver("ingress.gateway_api", now, "the Gateway API's kinds or a class")
}

// warnIfHandedOver is for a setting that is being switched on, and that acts through an add-on's values.
func (p *planner) warnIfHandedOver(path string, addon spec.AddonName, what string) {
	if !p.wanted.AddonManaged(addon) {
		p.object(path, finding.FileRisk.Newf("%s is not managed by hkctl, so %s does not install %s", addon, path, what)).Fix =
			"Give it the values that `hkctl render` shows, or remove `managed: false`."
	}
}
