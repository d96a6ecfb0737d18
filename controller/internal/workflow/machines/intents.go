package machines

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/controller/internal/adapter/core"
	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	maxVanished = 3
	// Every change of the peers goes to every node, so a wave of new servers is batched, and longer in a large cluster.
	peersPause        = 5 * time.Second
	peersPausePerNode = 10 * time.Millisecond
)

var roles = map[spec.Role]hkctlv1.Role{
	spec.RoleControlPlane: hkctlv1.Role_ROLE_CONTROL_PLANE,
	spec.RoleWorker:       hkctlv1.Role_ROLE_WORKER,
	hetznerdata.RoleNAT:   hkctlv1.Role_ROLE_NAT,
}

// members counts the nodes that stay in each pool. One whose server is gone
// counts until an operator or a setting allows its replacement.
func members(r *hkctlv1.Record) map[string]int {
	count := map[string]int{}
	for _, node := range r.GetNodes() {
		if !node.GetRetiring() && node.GetNodeGroup() == "" {
			count[node.GetPool()]++
		}
	}
	return count
}

func (r *reconciler) lacking(w core.World) []spec.Pool {
	count := members(w.Record)
	return slices.DeleteFunc(hetznerdata.Pools(w.Spec), func(pool spec.Pool) bool { return pool.Autoscaled() || count[pool.Name] >= pool.Count })
}

func (r *reconciler) shortPools(w core.World) []string {
	var waits []string
	for _, pool := range r.lacking(w) {
		waits = append(waits, "the servers of the pool "+pool.Name+" to be ordered")
	}
	return waits
}

// recordIntents names the servers that pools lack, before any is created, and
// keeps the pool tokens and the peers in step.
func (r *reconciler) recordIntents(ctx context.Context, w core.World) error {
	pools := slices.DeleteFunc(r.lacking(w), func(pool spec.Pool) bool { return r.vanished[pool.Name] >= maxVanished })
	tokens, peers := poolTokens(w), r.duePeers(w)
	if len(pools) == 0 && maps.Equal(tokens, w.GetPoolTokens()) && slices.Equal(peers, w.GetPeers()) {
		return nil
	}
	r.peersAt = w.Now
	return r.env.Store.Update(ctx, func(next *hkctlv1.Record) error {
		if record.Current(next).GetNumber() != w.Current().GetNumber() || !maps.Equal(next.GetPoolTokens(), w.GetPoolTokens()) {
			return nil // The next pass sees the change.
		}
		next.PoolTokens, next.Peers = maps.Clone(tokens), peers
		count := members(next)
		for _, pool := range pools {
			for range pool.Count - count[pool.Name] {
				addIntent(next, pool)
			}
		}
		return nil
	})
}

func addIntent(r *hkctlv1.Record, pool spec.Pool) {
	index := r.GetLastIndex()[pool.Name] + 1
	reserveIndex(r, pool.Name, index)
	node := &hkctlv1.NodeRecord{
		Name: spec.ServerName(r.GetName(), pool.Name, int(index)), Pool: pool.Name, Role: roles[pool.Role],
		Revision: record.Current(r).GetNumber(), RequestedAt: timestamppb.Now(),
	}
	r.Nodes[node.GetName()] = node
}

func poolTokens(w core.World) map[string]string {
	tokens := map[string]string{}
	for _, pool := range w.Spec.AutoscaledPools() {
		if tokens[pool.Name] = w.GetPoolTokens()[pool.Name]; tokens[pool.Name] == "" {
			tokens[pool.Name] = pki.NewToken()
		}
	}
	return tokens
}

// duePeers returns the addresses that the host firewalls should admit now.
func (r *reconciler) duePeers(w core.World) []uint32 {
	if w.Spec.Network.Private.On() {
		return nil
	}
	pause := peersPause + time.Duration(len(w.GetNodes()))*peersPausePerNode
	var peers []uint32
	for _, node := range w.SortedNodes() {
		switch peer := record.Peer(node); {
		case node.GetServer() == nil && w.Now.Sub(r.peersAt) < pause:
			return w.GetPeers()
		// Anyone with the project's token can give a server a node group's label.
		case peer != 0 && !node.GetGone() && (node.GetNodeGroup() == "" || node.GetEnrolment() != nil):
			peers = append(peers, peer)
		}
	}
	slices.Sort(peers)
	return peers
}

func (r *reconciler) vanishing() finding.List {
	var findings finding.List
	for _, pool := range slices.Sorted(maps.Keys(r.vanished)) {
		if r.vanished[pool] >= maxVanished {
			f := finding.ServersVanish.Newf("%d servers of the pool %s were accepted by Hetzner and never came up", r.vanished[pool], pool)
			f.Evidence = []string{fmt.Sprintf("`hkctl events` has Hetzner's reason for each server of %s", pool)}
			findings = append(findings, f)
		}
	}
	return findings
}
