package rules

import (
	"fmt"
	"math/bits"
	"net/netip"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

const (
	cidrPath    = "network.cidr"
	subnetPath  = "network.subnet"
	podPath     = "network.pod_cidr"
	servicePath = "network.service_cidr"
)

func within(inner, outer netip.Prefix) bool {
	return outer.Contains(inner.Addr()) && inner.Bits() >= outer.Bits()
}

func prefixes(texts string) []netip.Prefix {
	var all []netip.Prefix
	for text := range strings.FieldsSeq(texts) {
		all = append(all, netip.MustParsePrefix(text))
	}
	return all
}

// usable checks one range by itself.
func (c *checker) usable(path string, r netip.Prefix, fewestBits, mostBits int) bool {
	reserved := prefixes("0.0.0.0/8 127.0.0.0/8 169.254.0.0/16 224.0.0.0/3")
	// This is the gateway of every Hetzner server's public interface. An existing network's range is not the user's
	// to choose, and may hold it: Hetzner gives it to nobody there, and the route to it is the more exact one.
	if path != cidrPath || c.Network.Existing == "" {
		reserved = append(reserved, prefixes("172.31.1.1/32")...)
	}
	i := slices.IndexFunc(reserved, r.Overlaps)
	switch {
	case !r.Addr().Is4():
		c.report(finding.FileRange, path, "%s is %s, and must be an IPv4 range", path, r)
	case r.Bits() < fewestBits || r.Bits() > mostBits:
		c.report(finding.FileRange, path, "%s is %s, and must be from a /%d to a /%d", path, r, fewestBits, mostBits).fix("Use a /16.")
	case i >= 0:
		c.report(finding.FileRange, path, "%s %s overlaps %s, which is reserved", path, r, reserved[i])
	default:
		return true
	}
	return false
}

func (c *checker) ranges() {
	n := c.Network
	nodeBits := c.NodeMaskBits()
	// Kubernetes cuts a pod range into at most 2^16 parts, and takes a Service range of at most 2^20 addresses.
	podsOK := c.usable(podPath, n.PodCIDR, max(nodeBits-16, 8), nodeBits)
	servicesOK := c.usable(servicePath, n.ServiceCIDR, 12, 28)
	if podsOK && servicesOK && n.PodCIDR.Overlaps(n.ServiceCIDR) {
		at := servicePath
		if n.ServiceCIDR == defaults().ServiceCIDR {
			at = podPath
		}
		c.report(finding.FileRange, at, "pod_cidr %s overlaps service_cidr %s", n.PodCIDR, n.ServiceCIDR).uses(podPath, servicePath)
	}
	if nodes := c.MaxNodeCount(); podsOK && nodes > 1<<(nodeBits-n.PodCIDR.Bits()) {
		need := max(nodeBits-bits.Len(uint(nodes-1)), 8)
		c.report(finding.FileRange, podPath, "pod_cidr %s holds %s at a /%d each, and the cluster can have %d", n.PodCIDR, plural(1<<(nodeBits-n.PodCIDR.Bits()), "node"), nodeBits, nodes).
			fix(fmt.Sprintf("Set `network.pod_cidr` to a /%d or larger, such as 10.128.0.0/%d.", need, max(min(need, 16), 9)))
	}
	// The range's first address is its own, and the second is the API's Service.
	if dns := n.ClusterDNS; servicesOK && (!n.ServiceCIDR.Contains(dns.Prev().Prev()) || !n.ServiceCIDR.Contains(dns.Next())) {
		c.report(finding.FileRange, "network.cluster_dns", "cluster_dns %s is not a free address in service_cidr %s", dns, n.ServiceCIDR).
			fix("Remove `cluster_dns` to use the range's tenth address.").uses(servicePath)
	}
	if n.Private.On() && c.serverRanges() {
		if podsOK {
			c.clearOfServers(podPath, n.PodCIDR, defaults().PodCIDR)
		}
		if servicesOK {
			c.clearOfServers(servicePath, n.ServiceCIDR, defaults().ServiceCIDR)
		}
	}
}

func defaults() spec.Network {
	var c spec.Cluster
	c.Defaults()
	return c.Network
}

func (c *checker) serverRanges() bool {
	n := c.Network
	if !c.usable(cidrPath, n.CIDR, 8, 24) {
		return false
	}
	const reservedAddresses = 3 // The subnet's own, its gateway and its broadcast.
	switch {
	case !slices.ContainsFunc(prefixes("10.0.0.0/8 172.16.0.0/12 192.168.0.0/16"), func(p netip.Prefix) bool { return within(n.CIDR, p) }):
		c.report(finding.FileRange, cidrPath, "network.cidr %s is not a private range", n.CIDR).fix("Use a part of 10.0.0.0/8, 172.16.0.0/12 or 192.168.0.0/16.")
	case !within(n.Subnet, n.CIDR):
		c.report(finding.FileRange, subnetPath, "subnet %s is not inside cidr %s", n.Subnet, n.CIDR).fix("Use a part of `cidr`.").uses(cidrPath)
	case 1<<(32-n.Subnet.Bits())-reservedAddresses < min(c.MaxNodeCount(), MaxPrivateServers):
		c.report(finding.FileRange, subnetPath, "subnet %s is too small for %s", n.Subnet, plural(c.MaxNodeCount(), "server")).fix("Use a /24 or larger.")
	default:
		return true
	}
	return false
}

func (c *checker) clearOfServers(path string, r, byDefault netip.Prefix) {
	n, key := c.Network, strings.TrimPrefix(path, "network.")
	at := path
	if r == byDefault {
		at = cidrPath // The user wrote the other range.
	}
	gateway := n.CIDR.Addr().Next()
	switch {
	case r.Overlaps(n.Subnet) && n.Subnet == n.CIDR:
		c.report(finding.FileRange, at, "%s %s overlaps the network's cidr %s", key, r, n.CIDR).
			fix("Move one of the ranges, or keep servers to a part of `cidr` with `subnet`.").uses(path, cidrPath, subnetPath)
	case r.Overlaps(n.Subnet):
		c.report(finding.FileRange, at, "%s %s overlaps the servers' subnet %s", key, r, n.Subnet).uses(path, cidrPath, subnetPath)
	case r.Contains(gateway):
		c.report(finding.FileRange, at, "%s %s holds %s, the network's gateway", key, r, gateway).uses(path, cidrPath)
	}
}

func (c *checker) networkFeatures() {
	n := c.Network
	c.hostname("network.cluster_domain", n.ClusterDomain)
	c.hostname("reverse_dns_domain", c.ReverseDNSDomain)
	if !n.Private.On() {
		needsNetwork := map[string]bool{"existing": n.Existing != "", "nat": n.NAT != nil, "native_routing": n.NativeRouting, "vswitch": n.VSwitch != nil}
		for _, key := range sortedKeys(needsNetwork) {
			if needsNetwork[key] {
				c.report(finding.FileConflict, "network."+key, "network.%s needs a private network", key).fix("Remove it, or `private: false`.")
			}
		}
	}
	if n.NAT != nil {
		c.nat(n.NAT)
	}
	switch {
	case n.NativeRouting && n.CNI != spec.Cilium:
		c.report(finding.FileConflict, "network.native_routing", "native routing needs Cilium, and cni is %s", n.CNI).fix("Set `cni: cilium`.").uses("network.cni")
	case n.NativeRouting && n.Private.On() && !within(n.PodCIDR, n.CIDR):
		c.report(finding.FileRange, "network.native_routing", "native routing needs pod_cidr %s inside the network's cidr %s", n.PodCIDR, n.CIDR).
			fix("Use `cidr: 10.0.0.0/8` with `subnet: 10.0.0.0/16`.").uses(podPath, cidrPath)
	}
	if !n.KubeProxy.On() && (n.CNI == spec.Flannel || n.CNI == spec.Calico) {
		c.report(finding.FileConflict, "network.kube_proxy", "with %s and no kube-proxy, no Service would work", n.CNI).
			fix("Remove `kube_proxy`, or set `cni: cilium`.").uses("network.cni")
	}
	if n.CNI == spec.NoCNI && len(c.Charts)+len(c.Manifests) == 0 {
		c.report(finding.FileRisk, "network.cni", "with cni none, no node is Ready until you install a pod network").fix("Add one under `charts` or `manifests`.")
	}
}

// ownLocation checks a location unless it is the default, which was checked where it came from.
func (c *checker) ownLocation(path, location string) {
	if location != c.HomeLocation() {
		c.hetzner(path, location, "fsn1")
	}
}
