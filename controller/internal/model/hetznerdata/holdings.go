package hetznerdata

import (
	"slices"
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// Holdings is what carries a cluster's ID and bills, other than servers.
type Holdings struct {
	Volumes     []Volume
	FloatingIPs []FloatingIP
	// PrimaryIPs are those that outlive their servers, the user's included.
	PrimaryIPs []PrimaryIP
	Balancers  []Balancer
	// These have the IDs of what slots own, and Hetzner says no longer exists.
	DeletedVolumes, DeletedFloatingIPs, DeletedPrimaryIPs map[int64]bool
}

// Resource is what all holdings have.
type Resource struct {
	ID        int64
	Name      string
	Labels    map[string]string
	Protected bool
}

// MadeForNode reports whether hkctl made it for a node, and not an add-on for a pod.
func (r Resource) MadeForNode() bool { return r.Labels[LabelNode] != "" }

// Volume is a volume as the API last showed it.
type Volume struct {
	Resource
	SizeGB  int
	Created time.Time
	// ServerID is 0 unless it is attached.
	ServerID int64
}

// EncryptedVolumes returns those that the encrypted storage class made, whether or not Kubernetes still knows them.
func (h Holdings) EncryptedVolumes() []Volume {
	return slices.DeleteFunc(slices.Clone(h.Volumes), func(v Volume) bool { return v.Labels[LabelEncrypted] == "" })
}

// FloatingIP is a floating IP as the API last showed it.
type FloatingIP struct {
	Resource
	Placed
	Address string
	// ServerID is 0 unless it is assigned.
	ServerID int64
}

// Balancer is a load balancer as the API last showed it.
type Balancer struct {
	Resource
	Placed
	// Address is its public IPv4 address, or else its private one.
	Address string
}

// OfService returns the load balancer that the CCM made for a Service.
func (h Holdings) OfService(uid string) (Balancer, bool) {
	if i := slices.IndexFunc(h.Balancers, func(b Balancer) bool { return uid != "" && b.Labels[LabelServiceUID] == uid }); i >= 0 {
		return h.Balancers[i], true
	}
	return Balancer{}, false
}

// IsAPI reports whether it is the load balancer of the Kubernetes API.
func (b Balancer) IsAPI() bool { return b.Labels[LabelRole] == RoleAPI }

// IngressOf returns the ingress controller that it serves, if it serves one. Until it has been labelled, its name tells.
func (b Balancer) IngressOf(clusterName, clusterID string) (spec.AddonName, bool) {
	for _, addon := range append(spec.IngressAddons(), spec.AddonCilium) {
		if label := b.Labels[LabelIngress]; label == string(addon) || label == "" && b.Name == IngressBalancerName(clusterName, addon, clusterID) {
			return addon, true
		}
	}
	return "", false
}

// UnusedUnder reports whether it is the API's or a Service's, and is hkctl's to delete under a spec.
// Beside k3s's ServiceLB the CCM serves no Services, so it never would.
func (b Balancer) UnusedUnder(c *spec.Cluster, clusterID string) bool {
	if _, isIngress := b.IngressOf(c.Name, clusterID); isIngress || b.Labels[LabelServiceUID] != "" {
		return c.ServiceLB() && c.AddonEnabled(spec.AddonCCM) && c.AddonManaged(spec.AddonCCM)
	}
	return b.IsAPI() && !c.API.LoadBalancer.Enabled
}
