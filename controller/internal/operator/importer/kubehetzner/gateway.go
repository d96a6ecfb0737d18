package kubehetzner

import (
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// gatewayAPI comes after the CNI and the ingress controller, which decide who serves it.
func (c *converter) gatewayAPI() {
	traefik, cilium := c.In.Get("traefik_provider_kubernetes_gateway_enabled"), c.In.Get("cilium_gateway_api_enabled")
	byTraefik, byCilium := traefik.Bool(false), cilium.Bool(false)
	c.Ingress.GatewayAPI = byTraefik || byCilium
	switch {
	case c.GatewayProvider() != spec.AddonTraefik:
	case byTraefik:
		traefik.Note(finding.ImportMended, "with the Gateway API, Traefik listens on 80 and 443 and not on 8000 and 8443").Fix = "Give your Gateways' listeners those ports."
	default:
		cilium.Note(finding.ImportMended, "Traefik is enabled too, and so serves the Gateway API in place of Cilium").Fix =
			"Give your Gateways the class traefik, or set `addons.traefik.enabled: false`."
	}
}
