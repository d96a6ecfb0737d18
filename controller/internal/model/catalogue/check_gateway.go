package catalogue

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// checkGateway finds the values and versions under which the Gateway API would not work.
func (f *final) checkGateway() {
	const setting = "ingress.gateway_api"
	needs := func(major, minor int, release string) {
		if f.older(major, minor) {
			f.reportAt(finding.AddonNeeds, "addons."+string(f.name)+".version", setting+" needs "+string(f.name)+" "+release+" or newer", "Remove `version`.")
		}
	}
	off := func(value string) {
		if f.text(value) == "false" {
			f.report(finding.FileConflict, value, "is off, and "+setting+" needs it", "Remove the value.")
		}
	}
	switch provider := f.GatewayProvider(); {
	case provider == "":
	case f.name == spec.AddonCertManager:
		needs(1, 15, "v1.15")
	case f.name != provider:
	case provider == spec.AddonTraefik:
		// Older charts bring older kinds of their own, and watch versions that the pinned ones no longer serve.
		needs(40, 0, "40")
		off("providers.kubernetesGateway.enabled")
		f.checkListeners()
		if f.on("rbac.namespaced") {
			f.report(finding.FileConflict, "rbac.namespaced", "keeps it from reading gateway classes", "Remove the value.")
		}
		if f.on("providers.kubernetesGateway.experimentalChannel") {
			f.report(finding.FileRisk, "providers.kubernetesGateway.experimentalChannel", "makes it wait for kinds that hkctl does not install, and serve no Gateway until then",
				"Remove the value, or install the experimental channel's kinds yourself.")
		}
	default:
		needs(1, 20, "1.20")
		off("gatewayAPI.enabled")
		off("gatewayAPI.gatewayClass.create")
		off("l7Proxy")
		if f.on("gatewayAPI.hostNetwork.enabled") {
			f.report(finding.FileConflict, "gatewayAPI.hostNetwork.enabled", "leaves Gateways without a load balancer", "Remove the value.")
		}
		if f.on("gatewayAPI.enableProxyProtocol") && (f.ServiceLB() || !f.Network.Private.On()) {
			f.report(errorIf(f.ServiceLB()), "gatewayAPI.enableProxyProtocol", "needs a Hetzner load balancer on a private network", "Remove the value.")
		}
	}
}

// checkListeners catches the ports of the chart's own manual, which are no longer Traefik's.
func (f *final) checkListeners() {
	entryPoints, _ := f.values["ports"].(values)
	listeners, _ := lookup(f.values, "gateway.listeners").(values)
	ports := map[string]int{"web": 8000, "websecure": 8443, "traefik": 8080, "metrics": 9100}
	for name, item := range entryPoints {
		entryPoint, _ := item.(values)
		if port, err := strconv.Atoi(textOf(entryPoint["port"])); err == nil {
			ports[name] = port
		}
	}
	for _, name := range slices.Sorted(maps.Keys(listeners)) {
		value := "gateway.listeners." + strings.ReplaceAll(name, ".", `\.`) + ".port"
		if port := f.number(value); port > 0 && f.text("gateway.enabled") != "false" && !slices.Contains(slices.Collect(maps.Values(ports)), port) {
			f.report(finding.FileConflict, value, "is no port of Traefik's", fmt.Sprintf("Use %d for HTTP, or %d for HTTPS.", ports["web"], ports["websecure"]))
		}
	}
}
