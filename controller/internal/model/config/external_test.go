package config

import (
	"strings"
	"testing"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const vSwitch = "vswitch: {id: 43210, vlan: 4000}"

// metal is a file with an external pool on line 5, and its network on line 6.
func metal(pool, network string) string {
	return minimal + "workers: [{name: metal, external: true, " + pool + "}]\nnetwork: {" + network + "}\n"
}

func TestWhatCannotWorkWithAnExternalPoolIsRefused(t *testing.T) {
	const public, badRange = "private: false", "range-invalid"
	checkMistakes(t, hkctlv1.Severity_SEVERITY_ERROR, []mistake{
		{"an external pool's type", metal("type: cx23", public), conflict, 5, "does not order"},
		{"an external pool's count", metal("count: 2", public), conflict, 5, "node invite"},
		{"an external pool's volume", metal("volumes: [{name: d, size: 10G, mount: /var/d}]", public), conflict, 5, "Remove `volumes`"},
		{"an external pool's system", metal("os: debian-12", public), conflict, 5, "does not install"},
		{"an external pool that autoscales", metal("autoscale: {max: 2}", public), conflict, 5, "Remove `autoscale`"},
		{"a private network and no vSwitch", metal("", ""), conflict, 5, "private: false"},
		{"a vSwitch and no private network", metal("", public+", "+vSwitch), conflict, 6, "needs a private network"},
		{"native routing to an external pool", metal("", vSwitch+", cni: cilium, "+nativeRouting), conflict, 6, "only to cloud servers"},
		{"half of Robot's credentials", metal("", public) + "robot: {user: {env: U}, password: ''}\n", "value-invalid", 7, "both"},
		{"no such VLAN", metal("", "vswitch: {id: 1, vlan: 100}"), "value-invalid", 6, "4000 to 4091"},
		{"a vSwitch among the servers", metal("", "vswitch: {id: 1, vlan: 4000, subnet: 10.0.1.0/24}"), badRange, 6, "10.0.0.0/17"},
		{"a vSwitch among the pods", metal("", "cidr: 10.0.0.0/8, subnet: 10.0.0.0/16, vswitch: {id: 1, vlan: 4000, subnet: 10.42.1.0/24}"), badRange, 6, "pod_cidr"},
		{"a vSwitch outside the network", metal("", "vswitch: {id: 1, vlan: 4000, subnet: 10.1.0.0/24}"), badRange, 6, "not inside"},
		{"an external control plane", minimal + "  - {name: b, external: true}\n", conflict, 5, "move the pool"},
		{"control planes with no address", strings.Replace(metal("", vSwitch+", nat: {type: cx23}"), "fsn1", "fsn1, public_ipv4: false", 1), conflict, 4, "dial the control planes"},
		{"a vSwitch in America", strings.Replace(metal("", vSwitch), "fsn1", "ash", 1), conflict, 6, "eu-central"},
	})
	checkMistakes(t, hkctlv1.Severity_SEVERITY_WARNING, []mistake{
		{"outbound rules for an external pool", metal("", public) + "firewall: {restrict_outbound: true}\n", doubtful, 7, "not restricted"},
		{"Robot and no external pool", minimal + "robot: {user: {env: U}, password: {env: P}}\n", doubtful, 5, "external: true"},
	})
}
