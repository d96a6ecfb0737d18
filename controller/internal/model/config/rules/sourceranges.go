package rules

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

const sourceRangesKey = "loadBalancerSourceRanges"

// sourceRanges refuses a Service that admits only some addresses to a Hetzner load balancer. That has
// no firewall, and sends to node ports, which kube-proxy does not filter. k3s's ServiceLB does filter.
func (c *checker) sourceRanges() {
	if c.ServiceLB() {
		return
	}
	check := func(at string, tree any, balanced bool) {
		if limitsSources(tree, balanced) {
			c.report(finding.FileFirewall, at, "%s sets %s, which cannot be enforced: Hetzner's load balancers have no firewall", at, sourceRangesKey).
				fix("Remove it, and limit the addresses in the ingress controller or the application, or make the load balancer private.").uses("ingress.load_balancer.enabled")
		}
	}
	for _, name := range spec.AddonNames() {
		if c.AddonEnabled(name) && c.AddonManaged(name) {
			check("addons."+string(name)+".values", map[string]any(c.Addons[name].Values), slices.Contains(spec.IngressAddons(), name))
		}
	}
	for i, chart := range c.Charts {
		check(fmt.Sprintf("charts[%d].values", i), map[string]any(chart.Values), false)
	}
	for i, manifest := range c.Manifests {
		if !strings.Contains(manifest.Content, sourceRangesKey) {
			continue
		}
		for documents := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifest.Content)); ; {
			var object map[string]any
			if documents.Decode(&object) != nil {
				break // The end, or a mistake that the manifest's own check names.
			}
			if object["kind"] == "Service" {
				check(index("manifests", i), object["spec"], false)
			}
		}
	}
}

// limitsSources looks through a Service's spec, or Helm values. Balanced says what a Service is that names no type.
func limitsSources(tree any, balanced bool) bool {
	settings, isMapping := tree.(map[string]any)
	if !isMapping || settings["enabled"] == false || settings["loadBalancerClass"] != nil {
		return false
	}
	if kind, named := settings["type"].(string); named {
		balanced = kind == "LoadBalancer"
	}
	if ranges, _ := settings[sourceRangesKey].([]any); balanced && len(ranges) > 0 && !slices.Contains(ranges, "0.0.0.0/0") {
		return true
	}
	for _, inner := range settings {
		if limitsSources(inner, balanced) {
			return true
		}
	}
	return false
}
