package catalogue

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
)

func (f *final) checkCilium() {
	n := f.Network
	replaces := f.on("kubeProxyReplacement") || f.text("kubeProxyReplacement") == "strict"
	if !n.KubeProxy.On() && !replaces {
		f.report(finding.FileConflict, "kubeProxyReplacement", "is off and so is network.kube_proxy, so no Service would work", "Remove one of the two.")
	}
	if n.Encrypted() {
		f.overrides(finding.FileConflict, "encryption.enabled", "network.encryption")
	}
	native := f.text("routingMode") == "native"
	switch routed := n.NativeRouting || CCMSetting(f.Cluster, "HCLOUD_NETWORK_ROUTES_ENABLED") == "true"; {
	case native && !routed:
		f.report(finding.FileConflict, "routingMode", "is native, and Hetzner's network has no routes to the pods", "Remove the value, and set `network.native_routing: true`.")
	case !native:
		f.overrides(finding.FileRisk, "routingMode", "network.native_routing")
	case !slices.ContainsFunc(f.ranges("ipv4NativeRoutingCIDR"), func(r netip.Prefix) bool { return r.Overlaps(n.PodCIDR) }):
		f.report(finding.FileConflict, "ipv4NativeRoutingCIDR", "does not hold network.pod_cidr", "Set it to "+n.CIDR.String()+".")
	}
	const pools = "ipam.operator.clusterPoolIPv4PodCIDRList"
	switch {
	case f.text("ipam.mode") != "kubernetes" && native:
		f.report(finding.FileConflict, "ipam.mode", "gives nodes other ranges than those that Hetzner's network routes to them", "Remove the value.")
	case f.text("ipam.mode") == "cluster-pool" && (len(f.ranges(pools)) == 0 || !f.insidePodRange(f.ranges(pools))):
		f.report(finding.FileConflict, "ipam.mode", "gives pods addresses outside network.pod_cidr", "Remove the value, or set "+pools+" to ["+n.PodCIDR.String()+"].")
	case !f.insidePodRange(f.ranges(pools)):
		f.report(finding.FileRisk, pools, "is ignored, since pods get their addresses from network.pod_cidr", "Remove the value, and set `network.pod_cidr`.")
	}
	f.checkMTU("MTU", f.linkMTU())
	if f.on("ipv6.enabled") && f.text("ipam.mode") == "kubernetes" {
		f.report(finding.FileConflict, "ipv6.enabled", "makes it wait for an IPv6 range, which no node gets", "Remove the value.")
	}
	if f.on("egressGateway.enabled") && (!replaces || !f.on("bpf.masquerade")) {
		f.report(finding.FileConflict, "egressGateway.enabled", "stops it from starting unless it replaces kube-proxy and masquerades with BPF", "Set `network.kube_proxy: false`.")
	}
	if f.on("gatewayAPI.enabled") && !replaces {
		f.report(finding.FileRisk, "gatewayAPI.enabled", "does nothing unless it replaces kube-proxy", "Set `network.kube_proxy: false`.")
	}
	if f.on("hubble.ui.enabled") && !f.on("hubble.relay.enabled") && !f.on("hubble.ui.standalone.enabled") && lookup(f.values, "hubble.enabled") != false {
		f.report(finding.FileConflict, "hubble.ui.enabled", "is refused by the chart without hubble.relay.enabled", "Enable the relay too.")
	}
}

func (f *final) checkCalico() {
	const network = "installation.calicoNetwork."
	if f.Network.Encrypted() {
		f.overrides(finding.FileConflict, "defaultFelixConfiguration.wireguardEnabled", "network.encryption")
	}
	f.checkMTU(network+"mtu", f.linkMTU()-vxlanOverhead)
	pools, _ := lookup(f.values, network+"ipPools").([]any)
	for _, item := range pools {
		pool, _ := item.(values)
		if r, err := netip.ParsePrefix(textOf(pool["cidr"])); err == nil && !holds(f.Network.PodCIDR, r) {
			f.report(finding.FileConflict, network+"ipPools", "gives pods addresses outside network.pod_cidr", "Remove the value, and set `network.pod_cidr`.")
			return
		}
		if textOf(pool["encapsulation"]) != "VXLAN" {
			f.report(finding.FileRisk, network+"ipPools", "has a pool without VXLAN, and Hetzner's network has no routes to the pods", "Give each pool `encapsulation: VXLAN`.")
			return
		}
	}
}

func (f *final) insidePodRange(ranges []netip.Prefix) bool {
	return !slices.ContainsFunc(ranges, func(r netip.Prefix) bool { return !holds(f.Network.PodCIDR, r) })
}

func (f *final) checkMTU(value string, most int) {
	if f.number(value) > most {
		f.report(finding.FileConflict, value, fmt.Sprintf("is over the %d bytes that Hetzner's network leaves, so large packets would be lost", most), "Remove the value.")
	}
}
