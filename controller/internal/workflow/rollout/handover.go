package rollout

import (
	"slices"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/model/catalogue"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/slots"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

// joinsAfterPredecessor reports whether a new node cannot start k3s before the one that it replaces has gone.
// A control plane waits for the old member to leave etcd, and any node for its slot's volumes.
func joinsAfterPredecessor(w clusterstate.World, n *hkctlv1.NodeRecord) bool {
	pool, _ := w.Spec.Pool(n.GetPool())
	return node.IsControlPlane(n) || len(pool.Volumes) > 0 && w.Predecessor(n) != nil
}

// handsOverReplicas reports whether Longhorn's disk on a node is a volume that its replacement takes over.
// Longhorn knows a disk by an ID in a file on it, and moves the disk's replicas to the node that shows that ID.
func handsOverReplicas(w clusterstate.World, n *hkctlv1.NodeRecord) bool {
	slot, location := node.SlotOf(w.Record, n), n.GetServer().GetLocation()
	pool, _ := w.Spec.Pool(n.GetPool())
	_, running := w.Revision(n.GetRevision())
	was, _ := running.Pool(n.GetPool())
	folder := catalogue.LonghornFolder(w.Spec)
	if slot.GetGivenUp() || slots.Home(slot, pool) != location || folder == "" || folder != catalogue.LonghornFolder(running) {
		return false
	}
	return slices.ContainsFunc(pool.Volumes, func(v spec.Volume) bool {
		mounted := slices.ContainsFunc(was.Volumes, func(old spec.Volume) bool { return old.Name == v.Name && old.Mount == v.Mount })
		return mounted && layout.Within(folder, v.Mount) && node.SlotVolume(slot, v.Name, location) != nil
	})
}
