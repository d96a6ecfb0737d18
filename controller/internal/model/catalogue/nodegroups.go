package catalogue

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

const topPriority = 100

type nodeGroup struct {
	spec.NodeGroup
	min, max, priority int
}

// nodeGroups are sorted by pool, so that reordering pools changes nothing.
func (t target) nodeGroups() []nodeGroup {
	var groups []nodeGroup
	pools, divided := t.AutoscaledPools(), t.dividesMaxima()
	slices.SortStableFunc(pools, byName)
	for _, pool := range pools {
		groups = append(groups, t.groupsOf(pool, divided)...)
	}
	return groups
}

func byName(a, b spec.Pool) int { return cmp.Compare(a.Name, b.Name) }

// groupsOf shares a pool's minimum among its own locations, which rank alike and above its fallbacks.
func (t target) groupsOf(pool spec.Pool, divided bool) []nodeGroup {
	var groups []nodeGroup
	own := len(pool.AllLocations())
	for _, g := range t.NodeGroupsOf(pool, t.facts.ClusterID) {
		group := nodeGroup{NodeGroup: g, max: pool.Autoscale.Max, priority: topPriority}
		if g.Rank < own {
			group.min = (pool.Autoscale.Min + own - 1 - g.Rank) / own
		} else {
			group.priority = max(topPriority-(g.Rank-own+1), 1)
		}
		groups = append(groups, group)
	}
	if divided && len(groups) > 1 {
		divide(groups, pool.Autoscale.Max)
	}
	return groups
}

// dividesMaxima reports whether a pool's groups each get a share of its maximum. Without quotas the autoscaler caps
// only a group and the whole cluster, so they can each have all of it only in the cluster's one autoscaled pool.
func (t target) dividesMaxima() bool {
	return !t.usesQuotas() && len(t.AutoscaledPools()) > 1
}

// divide makes the maxima add up to the total, as evenly as the minima allow. Earlier groups win ties.
func divide(groups []nodeGroup, total int) {
	for i := range groups {
		groups[i].max = groups[i].min
		total -= groups[i].min
	}
	for level := 0; total > 0; level++ {
		for i := range groups {
			if groups[i].max == level && total > 0 {
				groups[i].max, total = level+1, total-1
			}
		}
	}
}

func (t target) checkDividedPools() finding.List {
	if !t.dividesMaxima() {
		return nil
	}
	var found finding.List
	tag := t.autoscalerTag()
	for path, pool := range t.PoolsByPath() {
		if !pool.Autoscaled() || len(pool.Placements()) < 2 {
			continue
		}
		f := finding.FileRisk.Newf("with cluster-autoscaler %s and another autoscaled pool, the max of pool %s is divided among its types and locations", tag, pool.Name)
		for _, g := range t.groupsOf(*pool, true) {
			f.Evidence = append(f.Evidence, fmt.Sprintf("at most %d of %v", g.max, hetznerdata.Placed(g.Placement)))
		}
		f.Path = path + ".autoscale"
		f.Fix = fmt.Sprintf("For each to reach the max, use k3s v1.%d or newer, and leave the autoscaler's version to hkctl.", quotasKubernetes)
		found = append(found, f)
	}
	return found
}

// expectedLabels are those of a group's new node that the provider does not know of.
// A pod that selects a label which is missing here never makes an empty group grow.
func (g nodeGroup) expectedLabels() spec.Labels {
	labels := spec.Labels{
		hetznerdata.LabelPool:         g.Pool.Name,
		"kubernetes.io/os":            "linux",
		"topology.kubernetes.io/zone": zoneLabel(g.Location),
		// The provider adds this one itself from 1.34.
		"node.kubernetes.io/instance-type": g.Type,
	}
	maps.Copy(labels, g.Pool.Labels)
	return labels
}

// zoneLabel is what the CCM calls a location's zone: a former data centre, or else the location itself.
func zoneLabel(location string) string {
	return location + map[string]string{"fsn1": "-dc14", "nbg1": "-dc3", "hel1": "-dc2", "ash": "-dc1", "hil": "-dc1", "sin": "-dc1"}[location]
}
