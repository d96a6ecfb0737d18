package spec

import "net/netip"

// Network holds the address ranges and the pod network.
type Network struct {
	// Whether nodes talk over a Hetzner network, which holds 100 servers. If false, they use public addresses and WireGuard.
	Private Toggle `json:"private,omitzero"`
	// The name or ID of a network to use in place of a new one. hkctl never deletes it.
	Existing string `json:"existing,omitzero"`
	// The range of the Hetzner network.
	CIDR netip.Prefix `json:"cidr,omitzero"`
	// The part of `cidr` that servers get their addresses from. Unless set, all of it, of which a new network keeps the upper half free for a vSwitch. In an existing network it must hold one of the subnets.
	Subnet netip.Prefix `json:"subnet,omitzero"`
	// The range for pods. Each node takes a /24 of it.
	PodCIDR netip.Prefix `json:"pod_cidr,omitzero"`
	// The range for Services.
	ServiceCIDR netip.Prefix `json:"service_cidr,omitzero"`
	// The address of the cluster's DNS Service. Unless set, the tenth address of `service_cidr`.
	ClusterDNS netip.Addr `json:"cluster_dns,omitzero"`
	// The DNS domain of Services.
	ClusterDomain string `json:"cluster_domain,omitzero"`
	// The pod network. With none, install your own under `charts`.
	CNI CNI `json:"cni,omitzero"`
	// Whether WireGuard encrypts pod traffic between nodes. It always does when `private` is false.
	Encryption bool `json:"encryption,omitzero"`
	// Whether Hetzner's network routes pod traffic, with no tunnel. Needs Cilium, and `pod_cidr` inside `cidr` but outside `subnet`.
	NativeRouting bool `json:"native_routing,omitzero"`
	// Whether k3s runs kube-proxy. Without it, Cilium takes its place.
	KubeProxy Toggle `json:"kube_proxy,omitzero"`
	// Whether k3s enforces NetworkPolicies with Flannel.
	NetworkPolicy Toggle `json:"network_policy,omitzero"`
	// Servers through which nodes with no public IPv4 address reach the internet.
	NAT *NAT `json:"nat,omitzero"`
	// The vSwitch through which external pools reach the private network.
	VSwitch *VSwitch `json:"vswitch,omitzero"`
}

// Encrypted reports whether pod traffic between nodes is encrypted.
func (n Network) Encrypted() bool { return n.Encryption || n.Private == Off }

// Firewall holds the rules of the cluster's Hetzner firewall.
type Firewall struct {
	// Who may reach the Kubernetes API from the internet. An empty list closes it, and `hkctl proxy` still works. With a public load balancer it is all or nobody.
	APISources []netip.Prefix `json:"api_sources,omitzero"`
	// Who may reach the controller's port, which mutual TLS protects. It must include wherever hkctl runs.
	ControllerSources []netip.Prefix `json:"controller_sources,omitzero"`
	// Whether servers answer ping.
	ICMP Toggle `json:"icmp,omitzero"`
	// Whether outbound traffic is limited to DNS, NTP, HTTP, HTTPS, ICMP, the cluster's own, what the file's other settings need, and that of `rules`.
	RestrictOutbound bool `json:"restrict_outbound,omitzero"`
	// Further traffic to allow.
	Rules []FirewallRule `json:"rules,omitzero"`
}

// FirewallRule allows some traffic.
type FirewallRule struct {
	// A note shown in Hetzner's console.
	Description string `json:"description,omitzero"`
	// Which way the traffic goes: in unless set. Any outbound rule switches on `restrict_outbound`.
	Direction Direction `json:"direction,omitzero"`
	// The protocol: tcp unless set.
	Protocol Protocol `json:"protocol,omitzero"`
	// For tcp and udp: a port, a range such as 30000-32767, or any.
	Port string `json:"port,omitzero" lower:"true"`
	// The sources of an inbound rule, or the destinations of an outbound one.
	CIDRs []netip.Prefix `json:"cidrs" required:"true"`
}

// Anywhere lists the ranges that together hold every address.
func Anywhere() []netip.Prefix {
	return []netip.Prefix{netip.PrefixFrom(netip.IPv4Unspecified(), 0), netip.PrefixFrom(netip.IPv6Unspecified(), 0)}
}
