package rollout

import (
	"reflect"

	"github.com/hkctl/hkctl/controller/internal/adapter/core"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/nodespec"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// movement is what a node needs in order to reach the current revision.
type movement int

const (
	stays movement = iota
	movesLive
	movesByRestart
)

// mover works out each pool's movement from each revision once.
type mover struct {
	core.World
	known map[moverKey]movement
}

type moverKey struct {
	pool string
	from uint64
}

func (m mover) of(node *hkctlv1.NodeRecord) movement {
	if node.GetRevision() == m.Current().GetNumber() || node.GetRetiring() || node.GetGone() {
		return stays
	}
	if node.GetJoinedAt() == nil && node.GetRevision() == m.JoiningRevision(node) {
		return stays
	}
	key := moverKey{node.GetPool(), node.GetRevision()}
	move, known := m.known[key]
	if !known {
		from, fromSpec := m.Revision(node.GetRevision())
		was, _ := hetznerdata.Pool(fromSpec, node.GetPool())
		pool, kept := hetznerdata.Pool(m.Spec, node.GetPool())
		switch {
		case !kept || fromSpec.OSOf(was) != m.Spec.OSOf(pool):
			move = stays // It is replaced instead.
		case nodespec.RecordedRestartKey(m.View, from.GetNumber(), pool.Name) != nodespec.RecordedRestartKey(m.View, m.Current().GetNumber(), pool.Name):
			move = movesByRestart
		default:
			move = movesLive
		}
		m.known[key] = move
	}
	if move == movesByRestart && isNewcomer(m.World, node) {
		return newcomerMovement(m.World, node)
	}
	// A node that never joined has no pod to disturb. But a control plane that joins again after a restore must not get a change that has failed.
	if move == movesByRestart && node.GetJoinedAt() == nil && (!record.IsControlPlane(node) || m.GetRollout().GetHalt() == nil) {
		return movesLive
	}
	return move
}

// liveMoves returns the nodes that can take the current revision at once.
func liveMoves(w core.World) []string {
	var names []string
	moves := mover{w, map[moverKey]movement{}}
	for _, node := range w.SortedNodes() {
		if moves.of(node) == movesLive && taskOn(w.GetRollout().GetTasks(), node.GetName()) == nil {
			names = append(names, node.GetName())
		}
	}
	return names
}

// MoveLive gives a revision that has just been added to a record to the nodes that can take it
// at once, in the same write. A large cluster then need not wait for a look at all its servers.
func MoveLive(r *hkctlv1.Record, previous *record.View) error {
	view, err := record.NewView(r, previous)
	if err != nil {
		return err
	}
	// A hook may need what the fleet is yet to make, such as a firewall rule.
	if was, is := previous.Spec, view.Spec; !reflect.DeepEqual(was.Firewall, is.Firewall) || !reflect.DeepEqual(was.Network, is.Network) || !reflect.DeepEqual(was.API, is.API) {
		return nil
	}
	for _, node := range record.Named(r, liveMoves(core.World{View: view})) {
		// One that is further behind, or has not joined, may be waiting for just that.
		if node.GetJoinedAt() != nil && node.GetRevision() == previous.Current().GetNumber() {
			node.Revision = view.Current().GetNumber()
		}
	}
	return nil
}
