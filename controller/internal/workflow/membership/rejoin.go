package membership

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/nodespec"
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
func redirectJoiners(ctx context.Context, shared *clusterstate.Shared, w clusterstate.World) error {
	id := fmt.Sprint(rejoinPrefix, w.Standing.Changed.Unix())
	stuck := slices.DeleteFunc(misdirected(w), func(name string) bool { return node.HasOperation(w.Node(name), id) })
	if len(stuck) == 0 {
		return nil
	}
	return shared.Store.Update(ctx, func(r *hkctlv1.Record) error {
		for _, name := range stuck {
			n := r.GetNodes()[name]
			node.DropOperations(n, rejoinPrefix)
			node.Ask(n, nodespec.RestartK3s(id, n))
		}
		return nil
	})
}

// misdirected names the nodes whose k3s may be trying a server that is gone.
func misdirected(w clusterstate.World) (names []string) {
	term := w.Now.Sub(w.Standing.Changed)
	if term < rejoinAfter || !w.Founded() {
		return nil
	}
	// In a cluster's first term every node joins through the founder.
	own := w.Node(w.Self)
	firstTerm := w.GetFounding().GetFounder() == w.Self && (!node.HasJoined(own) || node.JoinedAfter(own, w.Standing.Changed))
	replicated := w.Kubernetes.Up && len(w.Members()) > 1
	for _, n := range w.SortedNodes() {
		agent := w.Agents[n.GetName()]
		_, registered := w.Kubernetes.Nodes[n.GetName()]
		starting := agent.Now(w.Now).Sub(agent.K3s().GetSince().AsTime())
		joining := !firstTerm && !node.HasJoined(n) && !registered && starting > term-rejoinAfter/2
		stranded := replicated && node.HasJoined(n) && !node.IsControlPlane(n) && starting > strandedAfter
		waits := (joining || stranded) && agent.K3s().GetActiveState() == "activating" && !w.K3sUp(n.GetName(), w.Now)
		if n.GetName() != w.Self && agent.Connected && (waits || leftBehind(w, n, w.Now.Add(-starting))) {
			names = append(names, n.GetName())
		}
	}
	return names
}

// leftBehind reports whether a worker is not Ready, and its k3s began before any of
// today's control planes joined. It may have been cut off while they were all replaced.
func leftBehind(w clusterstate.World, n *hkctlv1.NodeRecord, since time.Time) bool {
	object, registered := w.Kubernetes.Nodes[n.GetName()]
	return w.Kubernetes.Up && registered && !object.Ready && !node.IsControlPlane(n) && !node.IsLeaving(n) &&
		w.Agents[n.GetName()].K3sActive() && w.Node(w.GetFounding().GetFounder()) == nil &&
		!slices.ContainsFunc(w.Members(), func(member *hkctlv1.NodeRecord) bool { return node.JoinedAt(member).Before(since) })
}
