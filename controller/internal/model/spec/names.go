package spec

import (
	"fmt"
	"strconv"
	"strings"
)

// Limits on generated names. A server's name is also a host name and a label value.
const (
	MaxServerName = 63
	// MaxNodeGroupName leaves room for the dash and 16 digits that cluster-autoscaler adds.
	MaxNodeGroupName = 46
	// ShortIDLength is how much of the cluster ID goes into a node group's name.
	ShortIDLength = 8
)

// NATPool takes the place of a pool's name in the NAT server's name. No pool may use it beside a NAT server.
const NATPool = "nat"

// ServerName names the n-th server, from 1, that a static pool has ever had. A replacement takes a new n.
func ServerName(cluster, pool string, n int) string { return fmt.Sprintf("%s-%s-%d", cluster, pool, n) }

// ServerNumber is the n that ServerName made a name from, if it did.
func ServerNumber(cluster, pool, name string) (int, bool) {
	n, err := strconv.Atoi(strings.TrimPrefix(name, cluster+"-"+pool+"-"))
	if err != nil || n < 1 || ServerName(cluster, pool, n) != name {
		return 0, false
	}
	return n, true
}

// NodeGroupName names the autoscaler's node group for the k-th of a pool's Placements, from 0.
// It carries the cluster ID because the autoscaler matches groups across the whole project.
func NodeGroupName(cluster, pool, clusterID string, k int) string {
	name := fmt.Sprintf("%s-%s-%s", cluster, pool, clusterID[:min(len(clusterID), ShortIDLength)])
	if k > 0 {
		name += "-" + strconv.Itoa(k)
	}
	return name
}

// NodeGroup is one type and location of an autoscaled pool.
type NodeGroup struct {
	Placement
	Name string
	Pool Pool
	// Rank is the group's place in the pool's Placements; 0 is preferred.
	Rank int
}

// NodeGroups lists the autoscaler's node groups, pool by pool, in order of preference.
func (c *Cluster) NodeGroups(clusterID string) []NodeGroup {
	var groups []NodeGroup
	for _, p := range c.AutoscaledPools() {
		groups = append(groups, c.NodeGroupsOf(p, clusterID)...)
	}
	return groups
}

// NodeGroupsOf lists those of one autoscaled pool.
func (c *Cluster) NodeGroupsOf(p Pool, clusterID string) []NodeGroup {
	var groups []NodeGroup
	for k, placement := range p.Placements() {
		groups = append(groups, NodeGroup{Placement: placement, Name: NodeGroupName(c.Name, p.Name, clusterID, k), Pool: p, Rank: k})
	}
	return groups
}
