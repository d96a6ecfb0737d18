package record

import (
	"cmp"
	"encoding/binary"
	"net"
	"net/netip"
	"slices"
	"strconv"

	"github.com/hkctl/hkctl/controller/internal/model/node"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

// ClusterAddress returns the address that other nodes reach a node at, or "" while it is unknown.
func (v *View) ClusterAddress(node *hkctlv1.NodeRecord) string {
	if v.Spec.Network.Private.On() {
		return node.GetServer().GetPrivateIp()
	}
	return node.GetServer().GetPublicIpv4()
}

// ControllersForAgents lists every controller's private address and then every
// public one, so that an agent can still report a broken private network.
func (v *View) ControllersForAgents() []string { return ControllerAddresses(v.ControlPlanes()...) }

// ControllerAddresses lists the nodes' controller ports, private addresses first.
func ControllerAddresses(nodes ...*hkctlv1.NodeRecord) []string {
	var private, public []string
	for _, node := range nodes {
		private = append(private, node.GetServer().GetPrivateIp())
		public = append(public, node.GetServer().GetPublicIpv4())
	}
	return withPort(slices.Concat(private, public), layout.ControllerPort)
}

// ControllersForOperators lists the controllers as they are reached from outside.
func (v *View) ControllersForOperators() []string {
	var hosts []string
	for _, node := range v.ControlPlanes() {
		hosts = append(hosts, cmp.Or(node.GetServer().GetPublicIpv4(), v.balancerAddress()))
	}
	return withPort(slices.Compact(hosts), layout.ControllerPort)
}

// APIHost returns the name or address for kubeconfigs; fallback is the control plane to use with no balancer.
func (v *View) APIHost(fallback *hkctlv1.NodeRecord) string {
	server, balancer := fallback.GetServer(), v.GetInfrastructure().GetApiLoadBalancer()
	if !v.Spec.API.LoadBalancer.Public.On() {
		return cmp.Or(v.Spec.API.Hostname, balancer.GetPrivateIp(), server.GetPublicIpv4(), server.GetPrivateIp())
	}
	return cmp.Or(v.Spec.API.Hostname, balancer.GetPublicIpv4(), server.GetPublicIpv4(), server.GetPrivateIp())
}

func (v *View) balancerAddress() string {
	balancer := v.GetInfrastructure().GetApiLoadBalancer()
	return cmp.Or(balancer.GetPublicIpv4(), balancer.GetPrivateIp())
}

func withPort(hosts []string, port int) []string {
	var addresses []string
	for _, host := range hosts {
		if host != "" {
			addresses = append(addresses, net.JoinHostPort(host, strconv.Itoa(port)))
		}
	}
	return addresses
}

// Peer returns a node's public IPv4 address as the host firewall takes it, or 0.
func Peer(node *hkctlv1.NodeRecord) uint32 { return peerAt(node.GetServer().GetPublicIpv4()) }

// PeersInSharedNetwork lists the private addresses that nodes admit in an existing network. They are not
// stored: a record from before the filter would list none, and shut the members of etcd out from each other.
func (v *View) PeersInSharedNetwork() []uint32 {
	if v.Spec.Network.Existing == "" {
		return nil
	}
	var peers []uint32
	for _, n := range v.SortedNodes() {
		// Anyone with the project's token can give a server a node group's label.
		if peer := peerAt(n.GetServer().GetPrivateIp()); peer != 0 && node.RunsK3s(n) && !node.IsGone(n) && (!node.IsAutoscaled(n) || node.HasEnrolled(n)) {
			peers = append(peers, peer)
		}
	}
	return peers
}

func peerAt(text string) uint32 {
	address, err := netip.ParseAddr(text)
	if err != nil || !address.Is4() {
		return 0
	}
	return binary.BigEndian.Uint32(address.AsSlice())
}

// JoinVia returns the server that a node joins through, or nil. It prefers the active controller's
// node, whose k3s is known to be up, unless only others have restarted with the current tokens.
func (v *View) JoinVia(n *hkctlv1.NodeRecord) *hkctlv1.NodeRecord {
	var via *hkctlv1.NodeRecord
	best := 0
	for _, other := range v.ControlPlanes() {
		active := other.GetName() == v.GetActive()
		if other.GetName() == n.GetName() || node.HoldOf(other) != node.NoHold || !active && !node.HasJoined(other) {
			continue
		}
		rank := 1
		if active {
			rank++
		}
		if v.hasCurrentTokens(other) {
			rank += 2
		}
		if rank > best {
			via, best = other, rank
		}
	}
	return via
}
