package overview

import (
	"cmp"
	"slices"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// endpoints returns where the API and the ingress are reached, and where the nodes' own connections come from.
func endpoints(w clusterstate.World, addons []*hkctlv1.AddonStatus) *hkctlv1.ClusterEndpoints {
	found := new(hkctlv1.ClusterEndpoints)
	balancer := w.GetInfrastructure().GetApiLoadBalancer()
	if address := cmp.Or(balancer.GetPublicIpv4(), balancer.GetPrivateIp()); address != "" && !w.GoneBalancers[balancer.GetId()] {
		found.Api = []string{address}
	}
	for _, addon := range addons {
		if !w.GoneBalancers[addon.GetBalancerId()] {
			found.Ingress = append(found.Ingress, addon.GetAddresses()...)
		}
	}
	// A NAT server's address stays in the list, and in its place, while the server is replaced.
	for _, slot := range node.SortedSlots(w.Record) {
		if ip := slot.GetPrimaryIpv4(); ip != nil && w.Spec.Network.NAT != nil && slot.GetPool() == spec.NATPool && !slot.GetGivenUp() {
			found.Egress = append(found.Egress, ip.GetAddress())
		}
	}
	// k3s's ServiceLB opens the ingress's ports on every node.
	onNodes := w.Spec.ServiceLB() && len(w.Spec.Frontends()) > 0
	for _, n := range w.SortedNodes() {
		if !node.HasMachine(n) {
			continue
		}
		// A node with no public address leaves through a NAT server, which is a node too.
		public := n.GetServer().GetPublicIpv4()
		if public != "" && (!node.IsNAT(n) || !slices.Contains(found.Egress, public)) {
			found.Egress = append(found.Egress, public)
		}
		address := cmp.Or(public, n.GetServer().GetPrivateIp())
		if address == "" || !node.HasJoined(n) || node.IsLeaving(n) {
			continue
		}
		if balancer == nil && node.IsControlPlane(n) {
			found.Api = append(found.Api, address)
		}
		if onNodes && node.RunsK3s(n) {
			found.Ingress = append(found.Ingress, address)
		}
	}
	return found
}
