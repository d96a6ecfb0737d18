package catalogue

import (
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/pins"
)

// Sizes in bytes.
const (
	privateMTU        = 1450
	publicMTU         = 1500
	vxlanOverhead     = 50
	wireGuardOverhead = 60
)

// linkMTU is that of the narrowest link that nodes reach each other over.
func (t target) linkMTU() int {
	if _, has := t.VSwitchSubnet(); has {
		return spec.VSwitchMTU
	}
	if t.Network.Private.On() {
		return privateMTU
	}
	return publicMTU
}

func ciliumValues(t target) values {
	replacesKubeProxy := !t.Network.KubeProxy.On()
	all := values{
		// k3s serves the API there on every node, before any Service works.
		"k8sServiceHost":       "127.0.0.1",
		"k8sServicePort":       6444,
		"ipam":                 values{"mode": "kubernetes"},
		"k8s":                  values{"requireIPv4PodCIDR": true},
		"kubeProxyReplacement": replacesKubeProxy,
		"bpf":                  values{"masquerade": replacesKubeProxy},
		// Cilium subtracts its tunnel's and WireGuard's overhead itself.
		"MTU":         t.linkMTU(),
		"routingMode": "tunnel",
		"encryption":  values{"enabled": t.Network.Encrypted(), "type": "wireguard"},
		// Its agent reads its configuration only at start.
		"rollOutCiliumPods": true,
		"operator": values{
			"replicas":    clamp(1, t.ControlPlaneCount(), 2),
			"rollOutPods": true,
			"tolerations": t.beforeNodesAreReady(),
		},
	}
	if t.GatewayProvider() == spec.AddonCilium {
		// Left to itself, the chart leaves the class out unless the kinds exist as it is rendered.
		all["gatewayAPI"] = values{"enabled": true, "gatewayClass": values{"create": "true"}}
	}
	if t.Network.NativeRouting {
		all["routingMode"] = "native"
		all["ipv4NativeRoutingCIDR"] = t.Network.CIDR.String()
	}
	return all
}

func calicoValues(t target) values {
	overhead := vxlanOverhead
	if t.Network.Encrypted() {
		overhead = wireGuardOverhead
	}
	// Without a private network, the CCM gives nodes no internal address.
	address := values{"interface": "^(eth0|enp1s0)$"}
	if t.Network.Private.On() {
		address = values{"kubernetes": "NodeInternalIP"}
	} else if t.hasExternal() {
		// Their interfaces have any name. Calico only looks the route up, and sends nothing to this resolver of Hetzner's.
		address = values{"canReach": "185.12.64.1"}
	}
	// No node is Ready without Typha, and the operator counts every node towards its replicas, each of which needs a node's port.
	// Left alone, it would get controlPlaneTolerations and nothing more.
	typha := setAt(nil, "spec.template.spec.tolerations", whileStarting(toleratePools(t.Pools())))
	return values{
		"installation": values{
			"cni": values{"type": "Calico"},
			// The default is under /usr, which MicroOS mounts read-only.
			"flexVolumePath":          "None",
			"controlPlaneTolerations": t.onControlPlanes(),
			"typhaDeployment":         typha,
			"calicoNetwork": values{
				"bgp":                        "Disabled",
				"mtu":                        t.linkMTU() - overhead,
				"containerIPForwarding":      "Enabled",
				"nodeAddressAutodetectionV4": address,
				"ipPools":                    []values{{"cidr": t.Network.PodCIDR.String(), "encapsulation": "VXLAN", "natOutgoing": "Enabled"}},
			},
		},
		"defaultFelixConfiguration": values{"enabled": true, "wireguardEnabled": t.Network.Encrypted()},
		"tolerations":               t.beforeNodesAreReady(),
		"goldmane":                  values{"enabled": false},
		"whisker":                   values{"enabled": false},
	}
}

// addCalicoKinds makes up for the kinds that left the operator's chart in v3.32.
func addCalicoKinds(_ target, r *Release) {
	if s := seriesOf(r.Chart.Version); s.major > 3 || s.major == 3 && s.minor >= 32 {
		r.Kinds.Chart = pins.CalicoKinds
	}
}
