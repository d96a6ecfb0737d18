package nodespec

import (
	"fmt"
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/catalogue"
	"github.com/hkctl/hkctl/controller/internal/model/firewall"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/kube"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const flannelConfig = "/etc/rancher/k3s/hkctl-flannel.json"

// addProviderID tells the CCM what an external node is. With no ID, the CCM would look for a cloud server of the
// node's name, and delete the Node the first time that it is not Ready. An ID whose prefix it does not know, it leaves alone.
func (b builder) addProviderID(settings config) {
	switch number := b.node.GetExternal().GetRobotNumber(); {
	case !b.pool.External || !b.spec.AddonEnabled(spec.AddonCCM):
	case number != 0 && b.spec.Robot != nil:
		settings.add("kubelet-arg", "cloud-provider=external", fmt.Sprint("provider-id=", kube.RobotProvider, number))
	default:
		settings.add("kubelet-arg", "provider-id=hkctl://"+b.node.GetName())
	}
}

// narrowsFlannel reports whether Flannel must be told its MTU. By itself it takes that of
// the private interface, which on a cloud server is more than a vSwitch carries.
func narrowsFlannel(c *spec.Cluster) bool {
	_, has := c.VSwitchSubnet()
	return has && c.Network.CNI == spec.Flannel
}

// flannelFile is the configuration that k3s would write, with an MTU. Flannel subtracts its tunnel's overhead.
func flannelFile(c *spec.Cluster) *hkctlv1.File {
	backend := `"Type": "vxlan"`
	if catalogue.K3sNeeds(c).FlannelBackend == "wireguard-native" {
		backend = `"Type": "wireguard", "PersistentKeepaliveInterval": 25, "Mode": "separate"`
	}
	text := fmt.Appendf(nil, `{"Network": "%s", "EnableIPv4": true, "EnableIPv6": false, "Backend": {%s, "MTU": %d}}`+"\n", c.Network.PodCIDR, backend, spec.VSwitchMTU)
	return &hkctlv1.File{Path: flannelConfig, Content: text, Mode: 0o644}
}

// connectExternal gives an external node its firewall, and its way into the private network if there is one.
func (b builder) connectExternal(network *hkctlv1.Network) {
	network.Firewall = b.externalFirewall()
	subnet, has := b.spec.VSwitchSubnet()
	if !has {
		return
	}
	network.Vlan = &hkctlv1.Vlan{Id: uint32(b.spec.Network.VSwitch.VLAN), PrefixLength: uint32(subnet.Bits())}
	network.PrivateAddress, network.PrivateMtu = b.node.GetServer().GetPrivateIp(), spec.VSwitchMTU
	network.PrivateRange, network.PrivateGateway = b.view.GetInfrastructure().GetNetworkRange(), subnet.Addr().Next().String()
}

// externalFirewall does on the machine what Hetzner's firewall and the host firewall together do for a cloud server.
func (b builder) externalFirewall() *hkctlv1.HostFirewall {
	c := b.view.Spec
	shared := len(firewall.SharedNetworkPorts(c)) > 0
	guard := &hkctlv1.HostFirewall{Peers: slices.Concat(b.view.GetPeers(), b.view.PeersInSharedNetwork()), AlsoOnVlan: shared}
	for _, port := range firewall.ExternalPorts(c) {
		guard.Ports = append(guard.Ports, guardedPort(port))
	}
	for i, opening := range firewall.NodePorts(c) {
		guarded := guardedPort(opening.Port)
		guarded.BeforeNat = true
		for _, source := range opening.Sources {
			guarded.Sources = append(guarded.Sources, source.String())
		}
		if i == 0 {
			for _, balancer := range b.view.GetInfrastructure().GetServiceBalancers() {
				guarded.Sources = append(guarded.Sources, balancer+"/32")
			}
		}
		guard.Ports = append(guard.Ports, guarded)
	}
	return guard
}
