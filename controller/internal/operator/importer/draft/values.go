package draft

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/catalogue"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// fitValues mends the Helm values that worked with the other tool's defaults, or never did, and that have one right answer.
func (d *Draft) fitValues() {
	if values := d.Addons[spec.AddonCertManager].Values; values["installCRDs"] == true && d.Addons[spec.AddonCertManager].Version == "" {
		d.Addon(spec.AddonCertManager, func(a *spec.Addon) { delete(a.Values, "installCRDs") })
		d.In.Note(finding.ImportMended, "hkctl installs cert-manager's kinds itself, so the value installCRDs was left out")
	}
	if n := &d.Network; n.CNI == spec.Cilium && !n.NativeRouting && n.Private != spec.Off && d.value(spec.AddonCilium, "routingMode") == "native" {
		n.NativeRouting = true
		d.In.Note(finding.ImportMended, "Cilium's values ask for native routing, so network.native_routing gives it the routes")
	}
	if !d.ServiceLB() && d.Network.Private != spec.Off {
		d.fitProxyProtocol()
	}
	if d.AddonEnabled(spec.AddonLonghorn) {
		d.tolerateStorage()
	}
}

func (d *Draft) value(name spec.AddonName, keys ...string) any {
	var value any = map[string]any(d.Addons[name].Values)
	for _, key := range keys {
		nested, _ := value.(map[string]any)
		value = nested[key]
	}
	return value
}

// NodeSources are the ranges from which a load balancer's connections reach an ingress controller.
func (d *Draft) NodeSources() []string {
	filled := spec.Cluster{Network: spec.Network{CIDR: d.Network.CIDR, PodCIDR: d.Network.PodCIDR}}
	filled.Defaults()
	return []string{filled.Network.CIDR.String(), filled.Network.PodCIDR.String()}
}

// fitProxyProtocol makes both ends agree, since hkctl switches it on for the one that the values leave out.
func (d *Draft) fitProxyProtocol() {
	const nginx, annotation = spec.AddonIngressNginx, catalogue.BalancerPrefix + "uses-proxyprotocol"
	sent, expected := d.value(nginx, "controller", "service", "annotations", annotation), d.value(nginx, "controller", "config", "use-proxy-protocol")
	if sent == nil && fmt.Sprint(expected) == "false" || expected == nil && fmt.Sprint(sent) == "false" {
		d.SetLiteral(nginx, "controller.service.annotations", map[string]any{annotation: "false"})
		d.SetLiteral(nginx, "controller.config.use-proxy-protocol", "false")
		d.In.Note(finding.ImportMended, "ingress-nginx's values switch the PROXY protocol off at one end, so it is now off at both")
	}
	ports, _ := d.value(spec.AddonTraefik, "ports").(map[string]any)
	for name := range ports {
		exposed := d.value(spec.AddonTraefik, "ports", name, "expose", "default") == true || d.value(spec.AddonTraefik, "ports", name, "expose") == true
		if exposed && name != "web" && name != "websecure" && d.value(spec.AddonTraefik, "ports", name, "proxyProtocol") == nil {
			sources := d.NodeSources()
			d.SetLiteral(spec.AddonTraefik, "ports", map[string]any{name: map[string]any{"proxyProtocol": map[string]any{"trustedIPs": []any{sources[0], sources[1]}}}})
		}
	}
}

// tolerateStorage lets Longhorn onto the pools that hold its volumes.
func (d *Draft) tolerateStorage() {
	if d.value(spec.AddonLonghorn, "global", "tolerations") != nil || d.value(spec.AddonLonghorn, "longhornManager", "tolerations") != nil {
		return
	}
	var keys []string
	dataPath := catalogue.LonghornFolder(d.Cluster)
	for _, p := range d.Pools() {
		for _, taint := range d.TaintsOf(p) {
			if catalogue.IsForLonghorn(p, dataPath) && taint.Effect != spec.PreferNoSchedule && !slices.Contains(keys, taint.Key) {
				keys = append(keys, taint.Key)
			}
		}
	}
	var tolerations []any
	for _, key := range keys {
		tolerations = append(tolerations, map[string]any{"key": key, "operator": "Exists"})
	}
	if len(keys) > 0 {
		d.SetLiteral(spec.AddonLonghorn, "global.tolerations", tolerations)
		d.In.Note(finding.ImportMended, "taints kept Longhorn off the pools with its storage, so it now tolerates %s", strings.Join(keys, ", "))
	}
}
