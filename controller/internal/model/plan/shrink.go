package plan

import (
	"slices"
	"strconv"

	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Preferences decide which nodes a pool that shrinks loses. Each is a set of names.
type Preferences struct {
	// Chosen were named by the operator, and go whatever else is true.
	Chosen    map[string]bool
	Unhealthy map[string]bool
	// LocalData have volumes of Kubernetes' that would be lost with them.
	LocalData map[string]bool
	// EmptyVolumes are known to have no file on their pool's volumes.
	EmptyVolumes map[string]bool
}

// ShrinkingMounts returns what to ask the agents for Input.Folders: the volumes of the pools that shrink.
func ShrinkingMounts(view *record.View, wanted *spec.Cluster) map[MountPoint]*hkctlv1.FolderQuery {
	sizes := map[string]int{}
	for _, n := range view.SortedNodes() {
		if !node.IsLeaving(n) {
			sizes[n.GetPool()]++
		}
	}
	queries := map[MountPoint]*hkctlv1.FolderQuery{}
	for _, n := range view.SortedNodes() {
		if pool, _ := wanted.Pool(n.GetPool()); pool.Count > 0 && pool.Count < sizes[pool.Name] && node.HasJoined(n) {
			for _, volume := range mountedOn(view, n) {
				queries[MountPoint{n.GetName(), volume.Mount}] = &hkctlv1.FolderQuery{Path: volume.Mount, FilesOnly: true}
			}
		}
	}
	return queries
}

func mountedOn(view *record.View, n *hkctlv1.NodeRecord) []spec.Volume {
	_, running := view.Revision(n.GetRevision())
	pool, _ := running.Pool(n.GetPool())
	return pool.Volumes
}

func (p *planner) preferences() Preferences {
	prefer := Preferences{Chosen: p.Chosen, Unhealthy: p.Unhealthy, LocalData: map[string]bool{}, EmptyVolumes: map[string]bool{}}
	for _, volume := range p.Kubernetes.LocalVolumes {
		for _, name := range volume.Nodes {
			prefer.LocalData[name] = true
		}
	}
	for _, n := range p.nodes {
		prefer.EmptyVolumes[n.GetName()] = !slices.ContainsFunc(mountedOn(p.view, n), func(volume spec.Volume) bool {
			folder, asked := p.VolumeFiles[MountPoint{n.GetName(), volume.Mount}]
			return !asked || folder.Failure != "" || len(folder.Files) > 0
		})
	}
	return prefer
}

// trim removes a pool's surplus. Nodes that a plan has already marked as deletable go before
// those that seem best now, so that the choice holds while health and data change.
func (j judge) trim(pool spec.Pool, nodes []*hkctlv1.NodeRecord) {
	surplus := len(nodes) - pool.MaxCount()
	if surplus <= 0 {
		return
	}
	marked := map[string]bool{}
	for _, name := range slices.Concat(j.wanted.GetDeletableNodes(), j.view.Current().GetDeletableNodes()) {
		marked[name] = true
	}
	goesFirst := func(n *hkctlv1.NodeRecord) []bool {
		name := n.GetName()
		_, misfit := j.fates[name]
		return []bool{
			// A NAT server in the wrong location cannot keep its addresses, and one that is only gone can.
			node.IsNAT(n) && !slices.Contains(pool.AllLocations(), n.GetServer().GetLocation()),
			node.IsGone(n), marked[name], !node.HasMachine(n),
			node.IsControlPlane(n) && j.prefer.Unhealthy[name], // etcd's quorum may need all the others.
			!j.prefer.LocalData[name], j.prefer.Unhealthy[name], j.prefer.EmptyVolumes[name], misfit,
		}
	}
	slices.Reverse(nodes)
	slices.SortStableFunc(nodes, func(a, b *hkctlv1.NodeRecord) int { return slices.CompareFunc(goesFirst(a), goesFirst(b), trueFirst) })
	for _, n := range j.sharersFirst(nodes)[:surplus] {
		j.decide(n, remove, "its pool shrinks to "+strconv.Itoa(pool.MaxCount()))
	}
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// sharersFirst moves to the front one of any two nodes that share a slot, as after a replacement
// that stopped. The slot keeps the other, so its volumes and its address stay in use.
func (j judge) sharersFirst(nodes []*hkctlv1.NodeRecord) []*hkctlv1.NodeRecord {
	sharing := map[*hkctlv1.Slot]int{}
	for _, n := range nodes {
		sharing[node.SlotOf(j.view.Record, n)]++
	}
	var first, rest []*hkctlv1.NodeRecord
	for _, n := range nodes {
		if slot := node.SlotOf(j.view.Record, n); slot != nil && sharing[slot] > 1 {
			sharing[slot]--
			first = append(first, n)
		} else {
			rest = append(rest, n)
		}
	}
	return append(first, rest...)
}
