package pools

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/room"
	"github.com/hkctl/hkctl/controller/internal/model/taskqueue"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	// Every change of the peers goes to every node, so a wave of new servers is batched, and longer in a large cluster.
	peersPause        = 5 * time.Second
	peersPausePerNode = 10 * time.Millisecond
)

// recordIntents names the servers that pools lack and gives them slots, before any is created. It
// keeps the pool tokens and the peers in step.
func (r *reconciler) recordIntents(ctx context.Context, w clusterstate.World) error {
	lacking := func(of *hkctlv1.Record) []node.Shortfall {
		return slices.DeleteFunc(room.Shortfalls(of, w.Spec), func(short node.Shortfall) bool {
			return len(r.failed[short.Pool.Name]) >= maxFailed || r.awaitsEarlyNodes(of, short.Pool.Name)
		})
	}
	tokens, peers := poolTokens(w), r.duePeers(w)
	unwanted := unwantedNodes(w.Record)
	if len(lacking(w.Record))+len(node.Unslotted(w.SortedNodes(), unwanted))+len(node.Loans(w.Record, w.Spec, w.SortedNodes())) == 0 && maps.Equal(tokens, w.GetPoolTokens()) && slices.Equal(peers, w.GetPeers()) {
		return nil
	}
	r.peersAt = w.Now
	return r.Store.Update(ctx, func(next *hkctlv1.Record) error {
		if record.Current(next).GetNumber() != w.Current().GetNumber() || !maps.Equal(next.GetPoolTokens(), w.GetPoolTokens()) {
			return nil // The next pass sees the change.
		}
		next.PoolTokens, next.Peers = maps.Clone(tokens), peers
		for _, short := range lacking(next) {
			// An earlier pool may have taken the room.
			for range min(short.Missing, room.For(short.Pool, next, w.Spec)) {
				node.Order(next, short.Pool, w.Current().GetNumber(), time.Now())
			}
		}
		node.AssignSlots(next, unwantedNodes(next))
		for slot, address := range node.Loans(next, w.Spec, slices.SortedFunc(maps.Values(next.GetNodes()), node.Compare)) {
			node.SetFloatingIP(next, slot, &hkctlv1.SlotAddress{Address: address, Borrowed: true})
		}
		return nil
	})
}

// unwantedNodes names those that get no slot of their own: no plan has shown the volumes and the address that it would buy.
func unwantedNodes(r *hkctlv1.Record) []string {
	names := slices.Clone(record.Current(r).GetDeletableNodes())
	for _, n := range taskqueue.Spare(r) {
		names = append(names, n.GetName())
	}
	return names
}

func poolTokens(w clusterstate.World) map[string]string {
	tokens := map[string]string{}
	for _, pool := range w.Spec.AutoscaledPools() {
		if tokens[pool.Name] = w.GetPoolTokens()[pool.Name]; tokens[pool.Name] == "" {
			tokens[pool.Name] = pki.NewToken()
		}
	}
	return tokens
}

// duePeers returns the addresses that the host firewalls should admit now.
func (r *reconciler) duePeers(w clusterstate.World) []uint32 {
	if w.Spec.Network.Private.On() {
		return nil
	}
	pause := peersPause + time.Duration(len(w.GetNodes()))*peersPausePerNode
	var peers []uint32
	for _, n := range w.SortedNodes() {
		switch peer := record.Peer(n); {
		case n.GetServer() == nil && w.Now.Sub(r.peersAt) < pause:
			return w.GetPeers()
		// Anyone with the project's token can give a server a node group's label.
		case peer != 0 && !node.IsGone(n) && (!node.IsAutoscaled(n) || node.HasEnrolled(n)):
			peers = append(peers, peer)
		}
	}
	slices.Sort(peers)
	return peers
}
