package catalogue

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

func (f *final) checkCCM() {
	variable := func(name string) string { return "env.HCLOUD_" + name + ".value" }
	if f.older(1, 30) || strings.TrimPrefix(f.version, "v") == "1.30.0" {
		f.reportAt(finding.AddonNeeds, "addons.hcloud-ccm.version", "hcloud-ccm before 1.30.1 crashes on Hetzner's API, which no longer has data centres", "Remove `version`.")
	}
	if !f.on("networking.enabled") {
		f.report(finding.FileRisk, "networking.enabled", "takes it off the host's network and the private one, so it may never initialise a node", "Remove the value.")
	}
	routes := f.on(variable("NETWORK_ROUTES_ENABLED"))
	switch {
	case f.Network.NativeRouting:
		f.overrides(finding.FileConflict, variable("NETWORK_ROUTES_ENABLED"), "network.native_routing")
	case routes && (f.hasExternal() || f.Robot != nil):
		f.report(finding.FileConflict, variable("NETWORK_ROUTES_ENABLED"), "asks for routes, which it cannot make for external nodes", "Remove the value.")
	case routes && (!f.Network.Private.On() || !holds(f.Network.CIDR, f.Network.PodCIDR)):
		f.report(finding.FileConflict, variable("NETWORK_ROUTES_ENABLED"), "asks for routes, which Hetzner takes only for pods inside the network's range", "Remove the value, and set `network.native_routing`.")
	}
	f.overrides(errorIf(routes), "networking.clusterCIDR", "network.pod_cidr")
	if balances := f.on(variable("LOAD_BALANCERS_ENABLED")); lookup(f.values, variable("LOAD_BALANCERS_ENABLED")) != nil && balances == f.ServiceLB() {
		f.overrides(errorIf(!balances && len(f.Frontends()) > 0 && len(f.Charts)+len(f.Manifests) == 0), variable("LOAD_BALANCERS_ENABLED"), "ingress.load_balancer.enabled")
	}
	if f.text(variable("LOAD_BALANCERS_NETWORK_ZONE")) != "" && f.text(variable("LOAD_BALANCERS_LOCATION")) != "" {
		f.report(finding.FileConflict, variable("LOAD_BALANCERS_NETWORK_ZONE"), "stops it from starting, since it also has a location", "Remove the value, and set `ingress.load_balancer.location`.")
	}
	if strings.EqualFold(f.text(variable("INSTANCES_ADDRESS_FAMILY")), "ipv6") {
		f.report(finding.FileRisk, variable("INSTANCES_ADDRESS_FAMILY"), "leaves nodes no public IPv4 address, and pods have only IPv4", "Remove the value, or use dualstack.")
	}
}

// errorIf is the kind for a conflict that breaks the cluster only in some cases.
func errorIf(breaks bool) finding.Kind {
	if breaks {
		return finding.FileConflict
	}
	return finding.FileRisk
}

func (f *final) checkCSI() {
	f.checkEncryptedClass()
	if f.older(2, 19) {
		f.reportAt(finding.FileRisk, "addons.hcloud-csi.version", "hcloud-csi before 2.19 reads a server's data centre, which Hetzner's API no longer has", "Remove `version`.")
	}
}

func (f *final) checkCertManager() {
	switch {
	case f.older(1, 15) && !f.on("installCRDs"):
		f.reportAt(finding.FileRisk, "addons.cert-manager.version", "cert-manager before 1.15 installs its kinds only with the value installCRDs", "Remove `version`.")
	case !f.older(1, 15) && f.on("installCRDs") && f.on("crds.enabled"):
		f.report(finding.FileConflict, "installCRDs", "is refused by the chart beside crds.enabled, which hkctl sets", "Remove the value.")
	}
}

// oldestAutoscaler is the first minor of cluster-autoscaler with no release that needs the withdrawn type cx11.
const oldestAutoscaler = 32

func (f *final) checkAutoscaler() {
	if minor := minorOf(f.autoscalerTag()); minor > 0 && minor < oldestAutoscaler {
		f.reportAt(finding.FileRisk, "autoscaler.version", fmt.Sprintf("cluster-autoscaler before v1.%d is past its end of life, and most of its releases need a server type that Hetzner has withdrawn", oldestAutoscaler), "Leave its version to hkctl.")
	}
	f.overrides(finding.FileConflict, "cloudProvider", "workers[].autoscale")
	f.overrides(finding.FileConflict, "autoscalingGroups", "workers[].autoscale")
}

// checkAutoscalerVersion compares a version of the user's own with that of Kubernetes.
func (t target) checkAutoscalerVersion() finding.List {
	minor := minorOf(t.autoscalerTag())
	if !t.AddonEnabled(spec.AddonAutoscaler) || !t.AddonManaged(spec.AddonAutoscaler) || minor < quotasFrom || t.minor >= quotasKubernetes {
		return nil
	}
	f := finding.AddonNeeds.Newf("cluster-autoscaler v1.%d does not start before Kubernetes 1.%d", minor, quotasKubernetes)
	f.Addon, f.Path, f.Fix = string(spec.AddonAutoscaler), "autoscaler.version", "Leave its version to hkctl, or choose a newer `k3s.version`."
	return finding.List{f}
}

var (
	proxyValue   = regexp.MustCompile(`(?i)"https?_proxy"(:"[^"]|:\{|,"value)`)
	noProxyValue = regexp.MustCompile(`(?i)"no_proxy"`)
)

// checkProxy looks at the whole of the values, since each chart has its own place for variables.
func (f *final) checkProxy() {
	if text, _ := json.Marshal(f.values); proxyValue.Match(text) && !noProxyValue.Match(text) {
		f.reportAt(finding.FileRisk, "addons."+string(f.name)+".values", fmt.Sprintf("%s has a proxy and no NO_PROXY, so it would also use the proxy for the Kubernetes API", f.name),
			fmt.Sprintf("Set NO_PROXY to %s,%s,169.254.169.254,.svc beside it.", f.Network.ServiceCIDR, f.Network.PodCIDR))
	}
}
