package spec

import (
	"cmp"
	"net/netip"
	"slices"
)

// Role is what a pool's nodes do.
type Role string

// The roles, spelled as in `status -o json`.
const (
	RoleControlPlane Role = "control-plane"
	RoleWorker       Role = "worker"
)

// Pool is a set of like servers.
type Pool struct {
	// The pool's name, which identifies it: lower-case letters, digits and dashes.
	Name string `json:"name" required:"true"`
	// Role is set by Cluster.Pools and Cluster.Pool, from the list that holds the pool.
	Role Role `json:"-"`
	// Whether the pool's machines are your own, and join by `hkctl node invite`. Such a pool has no type, location or count. Workers only.
	External bool `json:"external,omitzero"`
	// Hetzner's server type, such as cx23 or cax21. Required, unless the pool is external.
	Type string `json:"type,omitzero" lower:"true"`
	// Hetzner's location, such as fsn1. Give this or `locations`.
	Location string `json:"location,omitzero" lower:"true"`
	// Locations in one network zone to spread the servers over.
	Locations []string `json:"locations,omitzero" lower:"true"`
	// The number of servers: 1 unless set.
	Count int `json:"count"`
	// In place of `count`, lets cluster-autoscaler size the pool. Workers only.
	Autoscale *Autoscale `json:"autoscale,omitzero"`
	// Types and locations to try, in order, when the pool's own are sold out.
	Fallback []Placement `json:"fallback,omitzero"`
	// The operating system, in place of the cluster's.
	OS OS `json:"os,omitzero"`
	// The ID or name of an image of that operating system, in place of the one that hkctl would pick.
	Image string `json:"image,omitzero"`
	// Kubernetes labels for each node.
	Labels Labels `json:"labels,omitzero"`
	// Kubernetes taints for each node, as key=value:Effect or key:Effect.
	Taints []Taint `json:"taints,omitzero"`
	// Kubernetes annotations for each node.
	Annotations Annotations `json:"annotations,omitzero"`
	// Arguments for the kubelet, as name=value, laid over `k3s.kubelet_args`.
	KubeletArgs []string `json:"kubelet_args,omitzero"`
	// Keys for k3s, laid over `k3s.server_config` or `k3s.agent_config`.
	K3sConfig K3sConfig `json:"k3s_config,omitzero"`
	// The same keys as the top-level `node`, laid over it.
	Node Node `json:"node,omitzero"`
	// Whether a static pool's servers are spread over physical hosts, in groups of at most ten. A change affects only new servers.
	PlacementGroup Toggle `json:"placement_group,omitzero"`
	// Whether each server has a public IPv4 address. Without one it needs `network.nat`.
	PublicIPv4 Toggle `json:"public_ipv4,omitzero"`
	// Whether each server has a public IPv6 address.
	PublicIPv6 Toggle `json:"public_ipv6,omitzero"`
	// Hetzner volumes to create, format and mount for each server of a static pool.
	Volumes []Volume `json:"volumes,omitzero"`
	// Whether each server of a static pool gets a floating IPv4 address.
	FloatingIP bool `json:"floating_ip,omitzero"`
	// In place of `floating_ip`, floating IPv4 addresses that the project already has, at least one for each server. hkctl never deletes them.
	FloatingIPs []netip.Addr `json:"floating_ips,omitzero"`
	// Whether Hetzner makes daily backups of each server of a static pool, at extra cost.
	Backups bool `json:"backups,omitzero"`
	// Whether Hetzner's delete protection is set on each server of a static pool.
	DeleteProtection bool `json:"delete_protection,omitzero"`
	// Hetzner labels for each server.
	ServerLabels Labels `json:"server_labels,omitzero"`
}

// Labels are Kubernetes or Hetzner labels.
type Labels map[string]string

// Annotations are Kubernetes annotations.
type Annotations map[string]string

// Autoscale bounds an autoscaled pool.
type Autoscale struct {
	// The fewest servers.
	Min int `json:"min"`
	// The most servers.
	Max int `json:"max" required:"true"`
}

// Placement is a server type in a location. In a fallback, either may be empty.
type Placement struct {
	// The server type. Unless set, the pool's.
	Type string `json:"type,omitzero" lower:"true"`
	// The location. Unless set, the pool's.
	Location string `json:"location,omitzero" lower:"true"`
}

// Volume is a Hetzner volume that each server of a pool has.
type Volume struct {
	// The volume's name within the pool.
	Name string `json:"name" required:"true"`
	// From 10G to 10T, in whole gigabytes. A volume can grow but not shrink.
	Size Size `json:"size" required:"true"`
	// Where it is mounted, such as /var/longhorn.
	Mount string `json:"mount" required:"true"`
	// The filesystem made on a new volume: ext4 unless set.
	Filesystem Filesystem `json:"filesystem,omitzero"`
}

// Autoscaled reports whether cluster-autoscaler sizes the pool.
func (p Pool) Autoscaled() bool { return p.Autoscale != nil }

// HasFloatingIP reports whether each server has a floating IP, be it hkctl's or the user's.
func (p Pool) HasFloatingIP() bool { return p.FloatingIP || len(p.FloatingIPs) > 0 }

// HasVolume reports whether the pool lists a volume of a name.
func (p Pool) HasVolume(name string) bool {
	return slices.ContainsFunc(p.Volumes, func(v Volume) bool { return v.Name == name })
}

// MaxCount is the most servers that the pool can have.
func (p Pool) MaxCount() int {
	if p.Autoscaled() {
		return p.Autoscale.Max
	}
	return p.Count
}

// PrivateOnly reports whether the pool's servers have no public address.
func (p Pool) PrivateOnly() bool { return p.PublicIPv4 == Off && p.PublicIPv6 == Off }

// AllLocations lists the locations that the pool is spread over, whichever key gave them.
func (p Pool) AllLocations() []string {
	if len(p.Locations) > 0 {
		return p.Locations
	}
	if p.Location == "" {
		return nil
	}
	return []string{p.Location}
}

// Placements lists every type and location that the pool may use: its own
// locations first, then its fallbacks in order.
func (p Pool) Placements() []Placement { return p.placements(p.AllLocations()) }

// PlacementsIn lists the candidates, in order, for a server that belongs in one of the pool's locations.
func (p Pool) PlacementsIn(location string) []Placement { return p.placements([]string{location}) }

func (p Pool) placements(locations []string) []Placement {
	var all []Placement
	seen := map[Placement]bool{}
	for _, choice := range append([]Placement{{}}, p.Fallback...) {
		for _, location := range locations {
			next := Placement{Type: cmp.Or(choice.Type, p.Type), Location: cmp.Or(choice.Location, location)}
			if !seen[next] {
				all, seen[next] = append(all, next), true
			}
		}
	}
	return all
}

// Pools lists the control-plane pools and then the worker pools, with Role set.
func (c *Cluster) Pools() []Pool {
	pools := slices.Concat(c.ControlPlanes, c.Workers)
	for i := range pools {
		pools[i].Role = RoleWorker
		if i < len(c.ControlPlanes) {
			pools[i].Role = RoleControlPlane
		}
	}
	return pools
}

// Pool finds a pool of either role by name.
func (c *Cluster) Pool(name string) (Pool, bool) {
	// Loops ask this of every node, so it copies only the one pool.
	role := RoleControlPlane
	for _, pools := range [][]Pool{c.ControlPlanes, c.Workers} {
		for i := range pools {
			if pools[i].Name == name {
				found := pools[i]
				found.Role = role
				return found, true
			}
		}
		role = RoleWorker
	}
	return Pool{}, false
}

// AutoscaledPools lists the pools that cluster-autoscaler sizes.
func (c *Cluster) AutoscaledPools() []Pool {
	return slices.DeleteFunc(c.Pools(), func(p Pool) bool { return !p.Autoscaled() })
}

// ExternalPools lists the pools whose machines join by invitation.
func (c *Cluster) ExternalPools() []Pool {
	return slices.DeleteFunc(c.Pools(), func(p Pool) bool { return !p.External })
}

// CloudPools lists the pools whose machines are servers at Hetzner Cloud.
func (c *Cluster) CloudPools() []Pool {
	return slices.DeleteFunc(c.Pools(), func(p Pool) bool { return p.External })
}

// ControlPlaneCount is the number of control planes over all pools.
func (c *Cluster) ControlPlaneCount() int { return staticCount(c.ControlPlanes) }

// StaticWorkerCount is the number of workers that are not autoscaled.
func (c *Cluster) StaticWorkerCount() int { return staticCount(c.Workers) }

// MaxNodeCount is the number of nodes with every autoscaled pool at its maximum.
func (c *Cluster) MaxNodeCount() int {
	total := 0
	for _, p := range c.Pools() {
		total += p.MaxCount()
	}
	return total
}

func staticCount(pools []Pool) int {
	total := 0
	for _, p := range pools {
		if !p.Autoscaled() {
			total += p.Count
		}
	}
	return total
}

// ControlPlanesTainted reports whether control planes carry ControlPlaneTaint.
func (c *Cluster) ControlPlanesTainted() bool {
	return !c.ScheduleOnControlPlanes.Or(c.StaticWorkerCount() == 0)
}

// TaintsOf lists the taints of a pool's nodes: its own, and ControlPlaneTaint where that applies.
func (c *Cluster) TaintsOf(p Pool) []Taint {
	taints := slices.Clone(p.Taints)
	own := slices.ContainsFunc(taints, ControlPlaneTaint().SameKeyAndEffect)
	if c.isControlPlane(p) && c.ControlPlanesTainted() && !own {
		taints = append(taints, ControlPlaneTaint())
	}
	return taints
}

// OSOf is the operating system of a pool. An external pool's machines run any stock system, and all of those are treated alike.
func (c *Cluster) OSOf(p Pool) OS {
	if p.External {
		return Debian13
	}
	return cmp.Or(p.OS, c.OS, MicroOS)
}

// Base is what no change can make a running machine into.
type Base struct {
	OS       OS
	External bool
}

// BaseOf returns that of a pool's machines.
func (c *Cluster) BaseOf(p Pool) Base { return Base{c.OSOf(p), p.External} }

// HomeLocation is the location of the first control plane.
func (c *Cluster) HomeLocation() string {
	for _, p := range c.ControlPlanes {
		if locations := p.AllLocations(); p.Count > 0 && len(locations) > 0 {
			return locations[0]
		}
	}
	return ""
}

// isControlPlane goes by name, so that it also serves a pool taken straight from a list.
func (c *Cluster) isControlPlane(p Pool) bool {
	return slices.ContainsFunc(c.ControlPlanes, func(q Pool) bool { return q.Name == p.Name })
}
