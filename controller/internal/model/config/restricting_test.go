package config

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func TestAKeyThatRestrictsNeedsAValue(t *testing.T) {
	const says = "has no value"
	checkMistakes(t, hkctlv1.Severity_SEVERITY_ERROR, []mistake{
		{"last item commented out", minimal + "firewall:\n  api_sources:\n    # - 192.0.2.0/24\n", "value-invalid", 6, "[] for nobody"},
		{"null", minimal + "firewall: {controller_sources: ~}\n", "value-invalid", 5, says},
		{"in a list", minimal + "workers:\n  - name: w\n    type: cx23\n    location: fsn1\n    public_ipv4:\n", "value-invalid", 9, says},
		{"no days", minimal + "rollout: {window: {start: '01:00', end: '02:00', days: []}}\n", "value-invalid", 5, says},
	})
	// A path that is misspelt in the table would guard nothing.
	for path := range restrictions {
		text := "null"
		for _, key := range slices.Backward(strings.Split(path, ".")) {
			if key == "control_planes" || key == "workers" || key == "rules" {
				text = "[" + text + "]"
			}
			text = fmt.Sprintf("{%s: %s}", key, text)
		}
		_, found := Parse("cluster.yaml", []byte(text))
		if !slices.ContainsFunc(found, func(f *hkctlv1.Finding) bool { return strings.Contains(f.GetMessage(), says) }) {
			t.Errorf("%s: got %v", text, found)
		}
	}
}

func TestARestrictionWithAWayAroundIsRefused(t *testing.T) {
	const balancer = "api: {load_balancer: {enabled: true}}\n"
	const workers = "workers: [{name: w, type: cx23, location: fsn1}]\n"
	const limited = "addons: {traefik: {values: {service: {loadBalancerSourceRanges: [192.0.2.0/24]}}}}\n"
	private := strings.Replace(minimal, "fsn1}", "fsn1, public_ipv4: false}", 1)
	behindNAT := private + "network: {nat: {type: cx23}}\n"
	checkMistakes(t, hkctlv1.Severity_SEVERITY_ERROR, []mistake{
		{"the API", minimal + balancer + "firewall: {api_sources: [192.0.2.0/24]}\n", "firewall-rule-invalid", 6, "hkctl proxy"},
		{"the API, for IPv6 alone", minimal + balancer + "firewall: {api_sources: ['::/0']}\n", "firewall-rule-invalid", 6, "port 6443"},
		{"the controller", behindNAT + balancer + "firewall: {controller_sources: [192.0.2.0/24]}\n", "firewall-rule-invalid", 7, "port 7443"},
		{"an ingress", minimal + workers + limited, "firewall-rule-invalid", 6, "loadBalancerSourceRanges"},
		{"a Service", minimal + workers + "manifests: [{name: a, content: '{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {type: LoadBalancer, loadBalancerSourceRanges: [192.0.2.0/24]}}'}]\n",
			"firewall-rule-invalid", 6, "loadBalancerSourceRanges"},
		{"another's gateway", private + "network: {existing: office}\nfirewall: {restrict_outbound: true}\n", "firewall-rule-invalid", 6, "network.nat"},
	})
	mustParse(t, minimal+limited) // A sole node has ServiceLB.
	mustParse(t, behindNAT+balancer+"firewall: {api_sources: [], restrict_outbound: true}\n")
	mustParse(t, minimal+balancer+"firewall: {controller_sources: [192.0.2.0/24]}\n")
	mustParse(t, behindNAT+"api: {load_balancer: {enabled: true, public: false}}\nfirewall: {api_sources: [192.0.2.0/24], controller_sources: [192.0.2.0/24]}\n")
}
