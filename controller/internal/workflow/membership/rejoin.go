package membership

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/core"
	"github.com/hkctl/hkctl/controller/internal/model/nodespec"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	rejoinPrefix = "rejoin-"
	// rejoinAfter lets a join that is going well finish.
	rejoinAfter = 20 * time.Second
	// strandedAfter is far longer than a worker that has joined takes to start.
	strandedAfter = time.Minute
)

// redirectJoiners restarts k3s, once, on nodes that began to join before this
// controller took over. k3s would try the server of that time for ever. So may a
// worker that has joined: k3s forgets the other servers when its config names a new one.
func redirectJoiners(ctx context.Context, env *core.Env, w core.World) error {
	id := fmt.Sprint(rejoinPrefix, w.Standing.Changed.Unix())
	stuck := slices.DeleteFunc(misdirected(w, env.Self()), func(name string) bool {
		return slices.ContainsFunc(w.Node(name).GetOperations(), func(o *hkctlv1.Operation) bool { return o.GetId() == id })
	})
	if len(stuck) == 0 {
		return nil
	}
	return env.Store.Update(ctx, func(r *hkctlv1.Record) error {
		for _, node := range record.Named(r, stuck) {
			core.DropOperations(node, rejoinPrefix)
			node.Operations = append(node.Operations, restartK3s(id, node))
		}
		return nil
	})
}

// misdirected names the nodes whose k3s may be trying a server that is gone.
func misdirected(w core.World, self string) (names []string) {
	term := w.Now.Sub(w.Standing.Changed)
	if term < rejoinAfter || !w.Founded() {
		return nil
	}
	// In a cluster's first term every node joins through the founder.
	joinedAt := w.Node(self).GetJoinedAt()
	firstTerm := w.GetFounding().GetFounder() == self && (joinedAt == nil || joinedAt.AsTime().After(w.Standing.Changed))
	replicated := w.Kubernetes.Up && len(w.Members()) > 1
	for _, node := range w.SortedNodes() {
		agent := w.Agents[node.GetName()]
		_, registered := w.Kubernetes.Nodes[node.GetName()]
		starting := agent.Now(w.Now).Sub(agent.K3s().GetSince().AsTime())
		joining := !firstTerm && node.GetJoinedAt() == nil && !registered && starting > term-rejoinAfter/2
		stranded := replicated && node.GetJoinedAt() != nil && !record.IsControlPlane(node) && starting > strandedAfter
		waits := (joining || stranded) && agent.K3s().GetActiveState() == "activating" && !w.K3sUp(node.GetName(), w.Now)
		if node.GetName() != self && agent.Connected && (waits || leftBehind(w, node, w.Now.Add(-starting))) {
			names = append(names, node.GetName())
		}
	}
	return names
}

// leftBehind reports whether a worker is not Ready, and its k3s began before any of
// today's control planes joined. It may have been cut off while they were all replaced.
func leftBehind(w core.World, node *hkctlv1.NodeRecord, since time.Time) bool {
	object, registered := w.Kubernetes.Nodes[node.GetName()]
	return w.Kubernetes.Up && registered && !object.Ready && !record.IsControlPlane(node) && !node.GetRetiring() &&
		w.Agents[node.GetName()].K3sActive() && w.Node(w.GetFounding().GetFounder()) == nil &&
		!slices.ContainsFunc(w.Members(), func(member *hkctlv1.NodeRecord) bool { return member.GetJoinedAt().AsTime().Before(since) })
}

func restartK3s(id string, node *hkctlv1.NodeRecord) *hkctlv1.Operation {
	return &hkctlv1.Operation{Id: id, Action: &hkctlv1.Operation_RestartUnit{RestartUnit: &hkctlv1.RestartUnit{Name: nodespec.K3sUnit(node)}}}
}
