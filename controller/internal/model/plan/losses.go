package plan

import (
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// loseWithNode plans the deletion of a node and of all that goes with it, or refuses it. It returns the node's own change.
func (p *planner) loseWithNode(n *hkctlv1.NodeRecord, disruption hkctlv1.Disruption, why string) *hkctlv1.Change {
	if node.IsExternal(n) {
		return p.dismiss(n, why)
	}
	detail, server := why, n.GetServer()
	if disruption == replace {
		detail += p.withoutRoom(n)
	}
	change := p.add(disruption, KindServer, n.GetName(), "%s", detail)
	change.Lines = p.handOver(n)
	p.passOnPrimaryIPs(n, change)
	if node.HasMachine(n) {
		change.Destructive, change.Loss = true, loss.Server(server.GetId())
		if listed := p.listed[server.GetId()]; listed != nil && listed.Backups {
			change.Lines = append(change.Lines, "its backups at Hetzner are deleted with it")
		}
		p.refuseDeletion(n, why)
		p.loseLocalVolumes(n)
		p.loseRoute(n, disruption)
	}
	return change
}

func (p *planner) refuseDeletion(n *hkctlv1.NodeRecord, why string) {
	name, listed := n.GetName(), p.listed[n.GetServer().GetId()]
	old, _ := hetznerdata.Pool(p.old, n.GetPool())
	pool, _ := hetznerdata.Pool(p.wanted, n.GetPool())
	switch byFile := old.DeleteProtection || pool.DeleteProtection; {
	case p.wanted.ControlPlaneCount() == 1 && len(p.view.ControlPlanes()) == 1 && node.HasOnlyCopy(p.nodes, n):
		f := finding.SettingFixed.Newf("%s is the only control plane, so it cannot be replaced (%s)", name, why)
		f.Node, f.Fix = name, "Grow to three control planes first, make the change, then shrink again."
		p.found = append(p.found, f)
	case byFile || listed != nil && listed.Protected:
		p.refuseProtected(name, why, byFile, "delete_protection` of the pool `"+n.GetPool()).Node = name
	}
}

// loseFromNode plans the losses of a node that stays.
func (p *planner) loseFromNode(n *hkctlv1.NodeRecord) {
	name, server := n.GetName(), n.GetServer()
	old, _ := hetznerdata.Pool(p.old, n.GetPool())
	pool, _ := hetznerdata.Pool(p.wanted, n.GetPool())
	if listed := p.listed[server.GetId()]; listed != nil {
		if listed.Backups && listed.Labels[hetznerdata.LabelBackups] != "" && !pool.Backups {
			p.lose(loss.Backups(server.GetId()), remove, "backups", name, "switching them off deletes them")
		}
		// The label is missing for a moment after an update from a version that set none.
		if listed.Protected && (listed.Labels[hetznerdata.LabelProtected] != "" || old.DeleteProtection) && !pool.DeleteProtection {
			p.liftProtection(loss.OfServer, server.GetId(), name)
		}
	}
}

// protections plans the lifting of those that hkctl set on volumes and floating IPs, also on kept ones.
func (p *planner) protections() {
	lift := func(of loss.Resource, r hetznerdata.Resource, name string, was, wanted bool) {
		// The label is missing for a moment after an update from a version that set none.
		if r.MadeForNode() && r.Protected && (r.Labels[hetznerdata.LabelProtected] != "" || was) && !wanted {
			p.liftProtection(of, r.ID, name)
		}
	}
	for _, volume := range p.Holdings.Volumes {
		lift(loss.OfVolume, volume.Resource, volume.Name, p.old.DeleteProtection.Volumes, p.wanted.DeleteProtection.Volumes)
	}
	for _, ip := range p.Holdings.FloatingIPs {
		lift(loss.OfFloatingIP, ip.Resource, ip.Address, p.old.DeleteProtection.FloatingIPs, p.wanted.DeleteProtection.FloatingIPs)
	}
}

func (p *planner) liftProtection(of loss.Resource, id int64, name string) {
	p.lose(loss.Protection(of, id), live, "protection", string(of)+" "+name, "switch its delete protection off")
}
