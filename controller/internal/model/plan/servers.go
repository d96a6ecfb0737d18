package plan

import (
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/slots"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func (p *planner) fateOf(node *hkctlv1.NodeRecord) (Fate, bool) {
	fate, ok := p.fateByNode[node.GetName()]
	return fate, ok
}

// staying returns the nodes that fill a pool's count, those to be replaced included.
func (p *planner) staying(pool spec.Pool) []*hkctlv1.NodeRecord {
	var nodes []*hkctlv1.NodeRecord
	for _, n := range p.nodes {
		fate, fated := p.fateOf(n)
		if n.GetPool() == pool.Name && !node.IsExternal(n) && fate.Disruption != remove && (fated || !node.IsGone(n)) {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// homeOf is where a pool's n-th server, from 1, goes unless that is sold out.
func homeOf(pool spec.Pool, n int) hetznerdata.Placed {
	return hetznerdata.Placed{Type: pool.Type, Location: slots.EmptiestLocation(pool, n, nil)}
}

func (p *planner) servers() {
	for _, pool := range hetznerdata.Pools(p.wanted) {
		p.grow(pool)
	}
	p.keep()
	var standing []Fate
	if p.view != nil {
		standing = Fates(p.view, p.view.Current(), p.old, Preferences{Unhealthy: p.Unhealthy})
	}
	for _, fate := range p.fates {
		var change *hkctlv1.Change
		if fate.Disruption == reboot {
			change = p.resize(fate)
		} else {
			change = p.loseWithNode(fate.Node, fate.Disruption, fate.Reason)
		}
		// What is wrong under the file that was applied, and was never planned, came from outside.
		wrongBefore := slices.ContainsFunc(standing, func(f Fate) bool { return f.Node == fate.Node && f.Disruption != remove })
		planned := slices.Contains(p.view.Current().GetDeletableNodes(), fate.Node.GetName()) || node.AwaitsResize(fate.Node) || IsSoleResize(change)
		change.Drift = fate.Disruption != remove && wrongBefore && !planned
	}
}

func (p *planner) grow(pool spec.Pool) {
	if pool.Autoscaled() {
		if p.old == nil {
			p.add(create, "pool", pool.Name, "%d to %d of %v, made by the autoscaler", pool.Autoscale.Min, pool.Autoscale.Max, homeOf(pool, 1))
		}
		return
	}
	nodes, counts := p.staying(pool), map[string]int{}
	for _, n := range nodes {
		counts[n.GetServer().GetLocation()]++
	}
	describe := func(n int, slot *hkctlv1.Slot) string {
		at := placeIn(slot, pool, hetznerdata.Placed{Type: pool.Type, Location: slots.EmptiestLocation(pool, n, counts)})
		counts[at.Location]++
		parts := []string{at.String(), hetznerdata.ImageName(p.wanted, pool)}
		return strings.Join(append(parts, p.attachments(slot, pool)...), ", ")
	}
	for _, node := range nodes {
		if _, fated := p.fateOf(node); !fated && node.GetServer() == nil {
			n, _ := spec.ServerNumber(p.wanted.Name, pool.Name, node.GetName())
			p.add(create, KindServer, node.GetName(), "%s", describe(n, p.slotOf(node)))
		}
	}
	last := int(p.Record.GetLastIndex()[pool.Name])
	for n := last + 1; n <= last+pool.Count-len(nodes); n++ {
		p.add(create, KindServer, spec.ServerName(p.wanted.Name, pool.Name, n), "%s", describe(n, p.vacancy(pool, n-last-1)))
	}
}

// keep plans for the nodes that stay.
func (p *planner) keep() {
	// The nodes of a pool that run one revision all restart or none does, and asking is costly.
	type peers struct {
		pool     string
		revision uint64
	}
	restarts := map[peers]bool{}
	for _, n := range p.nodes {
		fate, fated := p.fateOf(n)
		if fated && fate.Disruption != reboot || !node.HasMachine(n) {
			continue
		}
		p.loseFromNode(n)
		if server := p.listed[n.GetServer().GetId()]; server != nil && server.Status == hetznerdata.StatusOff && node.HasJoined(n) && !fated {
			p.add(live, KindServer, n.GetName(), "power it on").Drift = true
		}
		if !node.RunsK3s(n) {
			continue
		}
		running, runningSpec := p.view.Revision(n.GetRevision())
		if from, to := running.GetK3S().GetVersion(), p.Wanted.GetK3S().GetVersion(); from != to {
			p.add(restart, KindServer, n.GetName(), "k3s %s to %s", from, to)
			continue
		}
		group := peers{n.GetPool(), n.GetRevision()}
		if _, asked := restarts[group]; !asked && p.Restarts != nil {
			restarts[group] = p.Restarts(running, p.Wanted, runningSpec, p.wanted, n)
		}
		if restarts[group] {
			p.add(restart, KindServer, n.GetName(), "its k3s configuration changes")
		}
	}
}
