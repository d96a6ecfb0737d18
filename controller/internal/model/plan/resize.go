package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// ResizeHold is how long after an apply that resizes a sole control plane the controller takes no other file.
const ResizeHold = 2 * time.Minute

// IsResize reports whether a change gives a server another type in place.
func IsResize(change *hkctlv1.Change) bool {
	return change.GetKind() == KindServer && change.GetDisruption() == reboot
}

// IsSoleResize reports whether a change resizes a sole control plane, which hkctl does itself.
func IsSoleResize(change *hkctlv1.Change) bool {
	return IsResize(change) && len(change.GetResizeTo()) == 0
}

// NeedsTypes reports whether a plan for a revision has to know what Hetzner's server types are like.
func NeedsTypes(view *record.View, wanted *hkctlv1.Revision) (bool, error) {
	cluster, err := spec.Unmarshal(wanted.GetSpec())
	if err != nil {
		return false, err
	}
	// Which nodes a shrink takes is not known yet, so any may stay.
	for _, pool := range cluster.PoolsByPath() {
		pool.Count = len(view.GetNodes())
	}
	return slices.ContainsFunc(Fates(view, wanted, cluster, Preferences{}), func(f Fate) bool { return f.Disruption == reboot }), nil
}

func (j judge) retype(n *hkctlv1.NodeRecord, pool spec.Pool, from string) {
	types := hetznerdata.TypesIn(pool, n.GetServer().GetLocation())
	if reason := "type " + from + " to " + types[0]; pool.Autoscaled() {
		j.decide(n, replace, reason+"; the autoscaler knows a server by its type, so it is not resized")
	} else {
		j.fates[n.GetName()] = Fate{Node: n, Disruption: reboot, Reason: reason, Types: types}
	}
}

// resizeOrReplace settles the fate of a server that needs another type.
func (p *planner) resizeOrReplace(fate Fate) Fate {
	if fate.Disruption != reboot {
		return fate
	}
	n := fate.Node
	obstacle := p.misfit(n, fate.Types[0])
	if obstacle == "" && !p.isSole(n) {
		obstacle = p.unattendable(n)
	}
	if obstacle != "" {
		return Fate{Node: n, Disruption: replace, Reason: fate.Reason + "; it cannot be resized, since " + obstacle}
	}
	fate.Types = slices.DeleteFunc(fate.Types, func(name string) bool { return p.misfit(n, name) != "" })
	if fate.Reason += ", in place"; p.isSole(n) {
		fate.Reason += "; the Kubernetes API is down meanwhile"
	}
	return fate
}

// misfit says why Hetzner would not give a server a type, or returns "". What is not known deletes nothing.
func (p *planner) misfit(n *hkctlv1.NodeRecord, name string) string {
	to, known := p.Types[name]
	server, listed := n.GetServer(), p.listed[n.GetServer().GetId()]
	switch {
	case !known:
		return ""
	case to.Arch != server.GetArch():
		return fmt.Sprintf("its architecture changes from %s to %s", hetznerdata.ArchName(server.GetArch()), hetznerdata.ArchName(to.Arch))
	case listed != nil && listed.DiskGB > to.DiskGB:
		return fmt.Sprintf("its disk of %d GB does not fit the %d GB of %s", listed.DiskGB, to.DiskGB, name)
	}
	return ""
}

// unattendable says why no controller could see a node's resize through, or returns "".
func (p *planner) unattendable(n *hkctlv1.NodeRecord) string {
	const canHandOver = 3
	switch {
	case !node.HasEnrolled(n) && !node.HasJoined(n):
		return "its agent has never dialled"
	case !node.IsControlPlane(n) || p.wanted.ControlPlaneCount() >= canHandOver:
		return ""
	}
	sound := node.ControlPlanes(p.nodes, func(other *hkctlv1.NodeRecord) bool {
		return node.PhaseOf(other) == node.InService && !p.Unhealthy[other.GetName()]
	})
	if len(sound) < canHandOver {
		return "with fewer than three control planes no other controller can take over while it is off"
	}
	return ""
}

func (p *planner) isSole(n *hkctlv1.NodeRecord) bool {
	return node.IsControlPlane(n) && len(p.view.ControlPlanes()) == 1 && p.wanted.ControlPlaneCount() == 1
}

// resize plans a fate that resizeOrReplace has left in place.
func (p *planner) resize(fate Fate) *hkctlv1.Change {
	change := p.add(reboot, KindServer, fate.Node.GetName(), "%s", fate.Reason)
	if !p.isSole(fate.Node) {
		change.ResizeTo = fate.Types
	}
	return change
}
