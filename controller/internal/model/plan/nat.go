package plan

import (
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// loseRoute plans the end of the network's way out. While the file has a NAT server, the route only moves.
func (p *planner) loseRoute(n *hkctlv1.NodeRecord, disruption hkctlv1.Disruption) {
	active := p.Record.GetActiveNat()
	if gateway := n.GetServer().GetPrivateIp(); node.IsNAT(n) && gateway != "" && p.wanted.Network.NAT == nil && (active == "" || active == n.GetName()) {
		p.lose(loss.DefaultRoute(gateway), disruption, "route", "0.0.0.0/0", "it leads through %s", n.GetName())
	}
}

// relieveNAT plans the server that carries the traffic while a sole NAT server is resized or replaced.
func (p *planner) relieveNAT() {
	if p.wanted.Network.NAT.Servers() != 1 || slices.ContainsFunc(p.nodes, node.IsTemporaryNAT) {
		return
	}
	for _, change := range p.changes {
		n := p.Record.GetNodes()[change.GetName()]
		if d := change.GetDisruption(); change.GetKind() == KindServer && node.IsNAT(n) && node.HasMachine(n) && (d == replace || d == reboot) && !p.standbyOutlasts(n) {
			pool, _ := hetznerdata.Pool(p.wanted, spec.TemporaryNATPool)
			name := spec.ServerName(p.wanted.Name, pool.Name, int(p.Record.GetLastIndex()[pool.Name])+1)
			added := p.add(create, KindServer, name, "%v; it carries the outbound traffic, from an address of its own, while %s is away, and is then deleted", homeOf(pool, 1), n.GetName())
			if p.Unhealthy[n.GetName()] {
				added.Lines = []string{"it is not made if " + n.GetName() + " stays down"}
			}
			return
		}
	}
}

// standbyOutlasts reports whether a second NAT server that is to go has its turn after this one, and so can carry the traffic.
func (p *planner) standbyOutlasts(n *hkctlv1.NodeRecord) bool {
	return p.wanted.Rollout.MaxUnavailable == 1 && slices.ContainsFunc(p.nodes, func(other *hkctlv1.NodeRecord) bool {
		return node.IsNAT(other) && node.Compare(n, other) < 0 && node.HasJoined(other) && !node.IsLeaving(other) && !p.Unhealthy[other.GetName()]
	})
}

// spreadNAT moves the second of two NAT servers in one location, if the file names another for it.
func (j judge) spreadNAT(nodes []*hkctlv1.NodeRecord) {
	staying := slices.DeleteFunc(slices.Clone(nodes), func(n *hkctlv1.NodeRecord) bool {
		fate := j.fates[n.GetName()].Disruption
		return !node.IsNAT(n) || !node.HasMachine(n) || fate == replace || fate == remove
	})
	if len(staying) == 2 && j.cluster.Network.NAT.StandbyLocation != "" && len(j.cluster.NATLocations()) == 2 &&
		staying[0].GetServer().GetLocation() == staying[1].GetServer().GetLocation() {
		j.decide(staying[1], replace, "the NAT servers are to be in two locations")
	}
}
