package nodespec

import (
	"github.com/hkctl/hkctl/controller/internal/model/firewall"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

// privateMTU is that of every Hetzner network.
const privateMTU = 1450

func (b builder) network() *hkctlv1.Network {
	server, infrastructure := b.node.GetServer(), b.view.GetInfrastructure()
	network := &hkctlv1.Network{
		PublicAddress:    server.GetPublicIpv4(),
		FloatingIps:      server.GetFloatingIps(),
		FlannelInterface: node.RunsK3s(b.node) && b.spec.Network.CNI == spec.Flannel,
		Nat:              b.node.GetRole() == hkctlv1.Role_ROLE_NAT,
	}
	for _, address := range b.settings.DNSServers {
		network.DnsServers = append(network.DnsServers, address.String())
	}
	if node.IsExternal(b.node) {
		b.connectExternal(network)
		return network
	}
	if !b.spec.Network.Private.On() {
		network.Firewall = b.shared.hostFirewall
		return network
	}
	network.PrivateAddress, network.PrivateMac, network.PrivateMtu = server.GetPrivateIp(), server.GetPrivateMac(), privateMTU
	network.PrivateRange, network.PrivateGateway = infrastructure.GetNetworkRange(), infrastructure.GetNetworkGateway()
	network.Firewall = b.sharedNetworkFirewall()
	network.DefaultRouteViaGateway = server.GetPublicIpv4() == ""
	if network.GetDefaultRouteViaGateway() && len(network.GetDnsServers()) == 0 {
		// A private network's DHCP names no resolver, and pods cannot reach those that come with IPv6.
		network.DnsServers = []string{"185.12.64.1", "185.12.64.2"}
	}
	return network
}

// hostFirewall follows the newest revision, as Hetzner's firewall does.
func hostFirewall(view *record.View) *hkctlv1.HostFirewall {
	guard := &hkctlv1.HostFirewall{Peers: view.GetPeers()}
	for _, port := range firewall.ClusterPorts(view.Spec) {
		guarded := guardedPort(port)
		if port.First == layout.APIPort {
			for _, source := range view.Spec.Firewall.APISources {
				guarded.Sources = append(guarded.Sources, source.String())
			}
			if balancer := view.GetInfrastructure().GetApiLoadBalancer().GetPublicIpv4(); balancer != "" && firewall.BalancerExposes(view.Spec, port.First) {
				guarded.Sources = append(guarded.Sources, balancer+"/32")
			}
		}
		guard.Ports = append(guard.Ports, guarded)
	}
	return guard
}

// sharedNetworkFirewall is nil unless other servers share the private network.
func (b builder) sharedNetworkFirewall() *hkctlv1.HostFirewall {
	ports := firewall.SharedNetworkPorts(b.view.Spec)
	if len(ports) == 0 || !node.RunsK3s(b.node) || b.node.GetServer().GetPrivateIp() == "" {
		return nil
	}
	guard := &hkctlv1.HostFirewall{Peers: b.shared.sharedNetworkPeers, OnPrivateInterface: true}
	for _, port := range ports {
		guarded := guardedPort(port)
		// With no tunnel, other nodes' pods, such as metrics-server, come from their own addresses.
		if b.spec.Network.NativeRouting && port.Protocol == spec.TCP {
			guarded.Sources = []string{b.spec.Network.PodCIDR.String()}
		}
		guard.Ports = append(guard.Ports, guarded)
	}
	return guard
}

func guardedPort(port firewall.Port) *hkctlv1.GuardedPort {
	return &hkctlv1.GuardedPort{Udp: port.Protocol == spec.UDP, First: uint32(port.First), Last: uint32(port.Last)}
}
