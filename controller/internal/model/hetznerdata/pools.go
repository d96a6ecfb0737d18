package hetznerdata

import (
	"cmp"
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

// Pools lists the cluster's pools of Hetzner Cloud servers and, as one more, its NAT servers.
func Pools(c *spec.Cluster) []spec.Pool {
	if c.Network.NAT == nil {
		return c.CloudPools()
	}
	return append(c.CloudPools(), natPool(c, spec.NATPool, c.Network.NAT.Servers()))
}

func natPool(c *spec.Cluster, name string, count int) spec.Pool {
	pool := spec.Pool{Name: name, Role: RoleNAT, Type: c.Network.NAT.Type, Count: count, PublicIPv4: spec.On, PublicIPv6: spec.On, PlacementGroup: spec.Off}
	if locations := c.NATLocations(); len(locations) > 1 {
		pool.Locations = locations
	} else if pool.Location = locations[0]; count > 1 {
		pool.PlacementGroup = spec.On
	}
	return pool
}

// Pool finds any pool that a node can be in. That of a temporary NAT server has no count.
func Pool(c *spec.Cluster, name string) (spec.Pool, bool) {
	if name == spec.TemporaryNATPool && c.Network.NAT != nil {
		return natPool(c, name, 0), true
	}
	if pool, listed := c.Pool(name); listed || name != spec.NATPool || c.Network.NAT == nil {
		return pool, listed
	}
	return natPool(c, name, c.Network.NAT.Servers()), true
}

// ImageName is the name under which a revision lists a pool's images.
func ImageName(c *spec.Cluster, pool spec.Pool) string {
	return cmp.Or(pool.Image, string(c.OSOf(pool)))
}

// Image returns the image of a name for an architecture, or nil.
func Image(images []*hkctlv1.Image, name string, arch hkctlv1.Arch) *hkctlv1.Image {
	for _, image := range images {
		if image.GetName() == name && image.GetArch() == arch {
			return image
		}
	}
	return nil
}

// ArchName is Hetzner's word for an architecture.
func ArchName(arch hkctlv1.Arch) string {
	if arch == hkctlv1.Arch_ARCH_ARM64 {
		return "arm"
	}
	return "x86"
}

// OwnsNetwork reports whether hkctl creates the cluster's private network.
func OwnsNetwork(c *spec.Cluster) bool { return c.Network.Private.On() && c.Network.Existing == "" }

// ControllerPorts lists the ports on which hkctl must reach a control plane.
func ControllerPorts(c *spec.Cluster) []int {
	if slices.ContainsFunc(c.ControlPlanes, func(p spec.Pool) bool { return c.OSOf(p).Stock() }) {
		return []int{layout.ControllerPort, layout.UploadPort}
	}
	return []int{layout.ControllerPort}
}

// NetworkLimit is the most servers and load balancers that Hetzner allows in one network.
const NetworkLimit = 100

// GroupSize is the most servers that Hetzner allows in one placement group.
const GroupSize = 10

// MaxServers counts the cluster's servers with every autoscaled pool at its maximum.
func MaxServers(c *spec.Cluster) int {
	total := 0
	for _, pool := range Pools(c) {
		total += pool.MaxCount()
	}
	return total
}

// Balancers counts the load balancers for the API and the ingress.
func Balancers(c *spec.Cluster) int {
	total := 0
	if c.API.LoadBalancer.Enabled {
		total++
	}
	if !c.ServiceLB() {
		total += len(c.Frontends())
	}
	return total
}

// APIBalancerName names the load balancer of a cluster's Kubernetes API.
func APIBalancerName(cluster string) string { return cluster + "-api" }

// IngressBalancerName names the load balancer of an ingress controller.
// The CCM adopts any load balancer of the same name, so the name carries the cluster's ID.
func IngressBalancerName(cluster string, addon spec.AddonName, clusterID string) string {
	return cluster + "-" + string(addon) + "-" + clusterID[:min(len(clusterID), spec.ShortIDLength)]
}

// TypesIn returns the types that a pool allows in a location, best first.
func TypesIn(pool spec.Pool, location string) (types []string) {
	for _, at := range pool.Placements() {
		if at.Location == location {
			types = append(types, at.Type)
		}
	}
	return types
}
