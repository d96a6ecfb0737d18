package nodespec

import (
	"github.com/hkctl/hkctl/controller/internal/model/firewall"
	"github.com/hkctl/hkctl/controller/internal/model/node"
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
	if !b.spec.Network.Private.On() {
		network.Firewall = b.hostFirewall()
		return network
	}
	network.PrivateAddress, network.PrivateMac, network.PrivateMtu = server.GetPrivateIp(), server.GetPrivateMac(), privateMTU
	network.PrivateRange, network.PrivateGateway = infrastructure.GetNetworkRange(), infrastructure.GetNetworkGateway()
	network.DefaultRouteViaGateway = server.GetPublicIpv4() == ""
	if network.GetDefaultRouteViaGateway() && len(network.GetDnsServers()) == 0 {
		// A private network's DHCP names no resolver, and pods cannot reach those that come with IPv6.
		network.DnsServers = []string{"185.12.64.1", "185.12.64.2"}
	}
	return network
}

// hostFirewall follows the newest revision, as Hetzner's firewall does.
func (b builder) hostFirewall() *hkctlv1.HostFirewall {
	guard := &hkctlv1.HostFirewall{Peers: b.view.GetPeers()}
	for _, port := range firewall.ClusterPorts(b.view.Spec) {
		guarded := &hkctlv1.GuardedPort{Udp: port.Protocol == spec.UDP, First: uint32(port.First), Last: uint32(port.Last)}
		if port.First == layout.APIPort {
			for _, source := range b.view.Spec.Firewall.APISources {
				guarded.Sources = append(guarded.Sources, source.String())
			}
			if balancer := b.view.GetInfrastructure().GetApiLoadBalancer().GetPublicIpv4(); balancer != "" {
				guarded.Sources = append(guarded.Sources, balancer+"/32")
			}
		}
		guard.Ports = append(guard.Ports, guarded)
	}
	return guard
}
