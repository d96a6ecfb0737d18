package firewall

import "github.com/hkctl/hkctl/controller/internal/model/spec"

// SharedNetworkPorts lists what nodes keep from the other servers of an existing
// network, where Hetzner's firewall filters nothing. The API asks for a credential,
// and is left open for a VPN or a bastion.
func SharedNetworkPorts(c *spec.Cluster) []Port {
	if !c.Network.Private.On() || c.Network.Existing == "" {
		return nil
	}
	return nodePortsOf(c)
}

// nodePortsOf lists the ports that only other nodes have a use for.
func nodePortsOf(c *spec.Cluster) []Port {
	ports := []Port{{spec.TCP, 2379, 2380, "etcd"}, {spec.TCP, 10250, 10250, "kubelet"}, {spec.TCP, 5001, 5001, "embedded registry"}}
	wireGuard := func(first, last int) {
		// The kernel also gives these ports to outgoing traffic, whose replies a needless guard would drop.
		if c.Network.Encrypted() {
			ports = append(ports, Port{spec.UDP, first, last, "WireGuard"})
		}
	}
	switch c.Network.CNI {
	case spec.Flannel:
		wireGuard(51820, 51821)
		if c.Network.Private.On() {
			ports = append(ports, Port{spec.UDP, 8472, 8472, "VXLAN"})
		}
	case spec.Cilium:
		wireGuard(51871, 51871)
		ports = append(ports, Port{spec.UDP, 8472, 8472, "VXLAN"}, Port{spec.TCP, 4240, 4240, "Cilium health"})
		if c.Network.Private.On() {
			ports = append(ports, Port{spec.UDP, 6081, 6081, "Geneve"}, Port{spec.TCP, 4244, 4244, "Hubble"})
		}
	case spec.Calico:
		wireGuard(51820, 51821)
		ports = append(ports, Port{spec.UDP, 4789, 4789, "VXLAN"}, Port{spec.TCP, 5473, 5473, "Calico Typha"})
	}
	return ports
}
