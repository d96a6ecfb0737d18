package plan

import (
	"cmp"
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/slots"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/model/taskqueue"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Fate is what becomes of a node that cannot stay as it is.
type Fate struct {
	Node *hkctlv1.NodeRecord
	// Disruption is DELETE, REPLACE, or REBOOT for a server that needs another type.
	Disruption hkctlv1.Disruption
	Reason     string
	// Types are those that it may get in place, best first.
	Types []string
}

// Fates returns the nodes that are surplus or no longer fit under a revision
// and its spec, in the record's order.
func Fates(view *record.View, wanted *hkctlv1.Revision, cluster *spec.Cluster, prefer Preferences) []Fate {
	j := judge{view: view, wanted: wanted, cluster: cluster, prefer: prefer, pools: map[string]spec.Pool{}, groups: cluster.NodeGroups(view.GetClusterId()), fates: map[string]Fate{}}
	for _, pool := range slices.Concat(hetznerdata.Pools(cluster), cluster.ExternalPools()) {
		j.pools[pool.Name] = pool
	}
	members := map[string][]*hkctlv1.NodeRecord{}
	for _, node := range view.SortedNodes() {
		if j.member(node) {
			members[node.GetPool()] = append(members[node.GetPool()], node)
		}
	}
	for name, nodes := range members {
		j.trim(j.pools[name], nodes)
	}
	j.spreadNAT(slices.SortedFunc(slices.Values(members[spec.NATPool]), node.Compare))
	var fates []Fate
	for _, node := range view.SortedNodes() {
		if fate, ok := j.fates[node.GetName()]; ok {
			fates = append(fates, fate)
		}
	}
	return fates
}

type judge struct {
	view    *record.View
	wanted  *hkctlv1.Revision
	cluster *spec.Cluster
	prefer  Preferences
	pools   map[string]spec.Pool
	groups  []spec.NodeGroup
	fates   map[string]Fate
}

func (j judge) decide(n *hkctlv1.NodeRecord, disruption hkctlv1.Disruption, reason string) {
	if disruption == replace && node.IsAutoscaled(n) {
		disruption = remove // Whether another comes is for the autoscaler to say.
	}
	j.fates[n.GetName()] = Fate{Node: n, Disruption: disruption, Reason: reason}
}

// member reports whether a node counts towards its pool, and decides what is wrong with the node itself.
func (j judge) member(n *hkctlv1.NodeRecord) bool {
	pool, listed := j.pools[n.GetPool()]
	autoscaled := node.IsAutoscaled(n)
	switch {
	case node.IsGone(n) && (autoscaled || node.IsLeaving(n)), node.IsTemporaryNAT(n):
	case j.prefer.Chosen[n.GetName()]:
		j.decide(n, remove, "as asked")
	case !listed:
		j.decide(n, remove, "its pool was removed")
	case node.RoleOf(pool) != n.GetRole():
		j.decide(n, remove, "its pool has another role now")
	case pool.External != node.IsExternal(n):
		j.decide(n, remove, "its pool changes between servers at Hetzner Cloud and external machines")
	case pool.Autoscaled() != autoscaled:
		j.decide(n, remove, "its pool changes between a count and autoscaling")
	case node.IsLeaving(n):
		j.decide(n, remove, "its removal is under way")
	case pool.External: // It has no count, and nothing in the file describes its machines.
	case node.IsGone(n):
		j.decide(n, replace, "its server no longer exists")
		return true
	default:
		if node.HasMachine(n) {
			j.fit(n, pool)
		}
		return true
	}
	return false
}

func (j judge) fit(n *hkctlv1.NodeRecord, pool spec.Pool) {
	server := n.GetServer()
	at := spec.Placement{Type: server.GetType(), Location: server.GetLocation()}
	listed := slices.Contains(pool.Placements(), at)
	becoming := taskqueue.Running(j.view.Record, n.GetName()).GetToTypes() // A resize under way is not called off.
	from, to := j.imageOf(n), hetznerdata.ImageName(j.cluster, pool)
	sameImage := from == to || hetznerdata.Image(j.wanted.GetImages(), to, server.GetArch()).GetId() == server.GetImageId() && server.GetImageId() != 0
	switch {
	case !listed && !slices.ContainsFunc(pool.Placements(), func(p spec.Placement) bool { return p.Location == at.Location }):
		j.decide(n, replace, "its pool is no longer in "+at.Location)
	case !node.HasJoined(n) && cmp.Or(slots.Home(node.SlotOf(j.view.Record, n), pool), at.Location) != at.Location:
		j.decide(n, replace, "its volumes are in another location")
	case !sameImage:
		j.decide(n, replace, "image "+from+" to "+to)
	case !node.IsParked(n) && ((server.GetPublicIpv4() != "") != pool.PublicIPv4.On() || (server.GetPublicIpv6() != "") != pool.PublicIPv6.On()):
		j.decide(n, replace, "its public addresses change")
	case !listed:
		j.retype(n, pool, at.Type)
	case len(becoming) > 0 && !slices.Contains(hetznerdata.TypesIn(pool, at.Location), becoming[0]) && !slices.Contains(becoming, at.Type):
		j.retype(n, pool, becoming[0])
	case pool.Autoscaled() && !j.scaled(n):
		j.decide(n, replace, "its node group was removed, so the autoscaler would never scale it down")
	}
}

// scaled reports whether the autoscaler still has a node's group. Groups are numbered, so dropping any fallback ends the last.
func (j judge) scaled(node *hkctlv1.NodeRecord) bool {
	return slices.ContainsFunc(j.groups, func(g spec.NodeGroup) bool { return g.Name == node.GetNodeGroup() })
}

// imageOf names the image that a server was made from. It goes by name, since
// a newer snapshot of the same system is no reason to replace a server.
func (j judge) imageOf(node *hkctlv1.NodeRecord) string {
	name := ""
	if _, then := j.view.Revision(node.GetRevision()); then != nil {
		pool, _ := hetznerdata.Pool(then, node.GetPool())
		name = hetznerdata.ImageName(then, pool)
	}
	other := ""
	for _, revision := range j.view.GetRevisions() {
		for _, image := range revision.GetImages() {
			if image.GetId() != node.GetServer().GetImageId() {
				continue
			}
			if other = image.GetName(); other == name {
				return name
			}
		}
	}
	return cmp.Or(other, name)
}
