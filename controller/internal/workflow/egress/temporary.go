package egress

import (
	"context"
	"slices"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// relieve keeps a temporary NAT server for as long as a sole one is resized or replaced.
// The replacement itself cannot help: it takes the public address, which moves only between servers that are off.
func (r *router) relieve(ctx context.Context, w clusterstate.World, report *observed.Report) {
	var err error
	if lacksRelief(w) {
		pool, _ := hetznerdata.Pool(w.Spec, spec.TemporaryNATPool)
		err = r.Store.Update(ctx, func(next *hkctlv1.Record) error {
			node.Order(next, pool, w.Current().GetNumber(), w.Now)
			return nil
		})
	}
	for _, n := range w.NATServers() {
		if !node.IsTemporaryNAT(n) {
			continue
		}
		name := n.GetName()
		report.WaitingFor, report.Changing = append(report.WaitingFor, "the temporary NAT server "+name+" to be relieved and deleted"), true
		switch {
		case !node.IsLeaving(n) && !isNeeded(w, n):
			err = r.Store.UpdateNode(ctx, name, func(stored *hkctlv1.NodeRecord) { node.Retire(stored) })
		// The pools withdraw an order that has made no server.
		case node.IsLeaving(n) && n.GetServer() != nil && (node.IsGone(n) || !carries(w, n)):
			r.jobs.Once(name, "", func(ctx context.Context) error { return r.giveBack(ctx, n) })
		}
	}
	report.Findings = append(report.Findings, finding.Explain(err, finding.RecordUnsaved)...)
}

func lacksRelief(w clusterstate.World) bool {
	active := w.Node(w.GetActiveNat())
	if nat := w.Spec.Network.NAT; nat == nil || nat.Servers() > 1 || !node.NeedsRelief(w.Record, active) || w.Health(active) != node.Up {
		return false
	}
	if node.SlotOf(w.Record, active).GetGivenUp() {
		return false // Nothing waits for its addresses, so it carries the traffic until the one that stays is up.
	}
	return !slices.ContainsFunc(w.NATServers(), func(n *hkctlv1.NodeRecord) bool {
		return n != active && !node.IsLeaving(n) && (node.IsTemporaryNAT(n) || node.HasMachine(n) && node.HasJoined(n))
	})
}

func carries(w clusterstate.World, n *hkctlv1.NodeRecord) bool {
	return w.Spec.Network.NAT != nil && n.GetName() == w.GetActiveNat()
}

func isNeeded(w clusterstate.World, temporary *hkctlv1.NodeRecord) bool {
	if node.IsGone(temporary) || w.Spec.Network.NAT == nil {
		return false
	}
	return carries(w, temporary) || slices.ContainsFunc(w.NATServers(), func(n *hkctlv1.NodeRecord) bool { return node.NeedsRelief(w.Record, n) })
}

// giveBack needs no operator's approval: the plan showed the server as temporary, and it holds nothing.
func (r *router) giveBack(ctx context.Context, n *hkctlv1.NodeRecord) error {
	if err := r.Machines.Release(ctx, n, loss.Approve(loss.Server(n.GetServer().GetId()))); err != nil {
		return err
	}
	return r.Store.Update(ctx, func(next *hkctlv1.Record) error { node.Forget(next, n.GetName()); return nil })
}
