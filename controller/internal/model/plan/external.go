package plan

import (
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/invitation"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// KindNode is the kind of an external node's removal, which deletes no server.
const KindNode = "node"

const kindInvitation = "invitation"

// dismiss plans taking an external machine out of the cluster.
func (p *planner) dismiss(n *hkctlv1.NodeRecord, why string) *hkctlv1.Change {
	change := p.lose(loss.ExternalNode(n.GetExternal().GetId()), remove, KindNode, n.GetName(), "%s", why)
	change.Lines = []string{"k3s, its data, the cluster's secrets and the agent are removed from " + n.GetServer().GetPublicIpv4() + "; the machine and its other data stay"}
	if p.Unhealthy[n.GetName()] {
		change.Lines = append(change.Lines, "if its agent does not answer, it is only revoked, and all that stays until you run `hk-agent leave` on it")
	}
	p.loseLocalVolumes(n)
	return change
}

// externalPools plans what an external pool brings or takes besides its nodes.
func (p *planner) externalPools() {
	for _, pool := range p.wanted.ExternalPools() {
		if p.old == nil {
			p.add(create, "pool", pool.Name, "external; each machine joins by `hkctl node invite %s NAME`", pool.Name)
		}
	}
	for _, open := range p.Record.GetInvitations() {
		if invitation.Orphaned(p.wanted)(open) {
			p.add(remove, kindInvitation, open.GetNode(), "it is withdrawn, since %s is no external pool any more", open.GetPool())
		}
	}
}

// cloudNodes returns the nodes whose machines Hetzner Cloud bills.
func (p *planner) cloudNodes() []*hkctlv1.NodeRecord {
	return slices.DeleteFunc(slices.Clone(p.nodes), node.IsExternal)
}

// Outdated returns the changes to open invitations that an update of the agent brings, other than those that are planned already.
func Outdated(open []*hkctlv1.Invitation, planned []*hkctlv1.Change) []*hkctlv1.Change {
	var p planner
	for _, invitation := range open {
		name := invitation.GetNode()
		if !slices.ContainsFunc(planned, func(c *hkctlv1.Change) bool { return c.GetKind() == kindInvitation && c.GetName() == name }) {
			p.add(remove, kindInvitation, name, "it is withdrawn, since its command takes only the present agent; invite the machine again")
		}
	}
	return p.changes
}
