package rules

import (
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

func (c *checker) gatewayAPI() {
	const at = "ingress.gateway_api"
	switch provider := c.GatewayProvider(); {
	case !c.Ingress.GatewayAPI:
	case provider == "":
		fix := "Set `addons.traefik.enabled: true`; it can run beside another ingress controller while you move. Or, in a new cluster, set `network.cni: cilium`."
		if c.ServiceLB() {
			fix = "Set `addons.traefik.enabled: true`, and switch any other ingress controller off."
		}
		c.report(finding.FileConflict, at, "only Traefik and Cilium serve the Gateway API here, and the cluster has neither").fix(fix).uses("addons", "network.cni")
	case provider == spec.AddonCilium && c.Network.KubeProxy.On():
		c.report(finding.FileConflict, at, "Cilium serves the Gateway API only if it replaces kube-proxy").
			fix("Set `network.kube_proxy: false`, or `addons.traefik.enabled: true` to have Traefik serve it.").uses("addons", "network.kube_proxy")
	}
}
