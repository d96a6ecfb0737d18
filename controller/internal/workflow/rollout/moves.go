package rollout

import (
	"reflect"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/nodespec"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/taskqueue"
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
	clusterstate.World
	known map[moverKey]movement
}

func newMover(w clusterstate.World) mover { return mover{w, map[moverKey]movement{}} }

type moverKey struct {
	pool string
	from uint64
}

func (m mover) of(n *hkctlv1.NodeRecord) movement {
	if n.GetRevision() == m.Current().GetNumber() || node.IsLeaving(n) || node.IsGone(n) {
		return stays
	}
	if !node.HasJoined(n) && n.GetRevision() == m.JoiningRevision(n) {
		return stays
	}
	key := moverKey{n.GetPool(), n.GetRevision()}
	move, known := m.known[key]
	if !known {
		from, fromSpec := m.Revision(n.GetRevision())
		was, _ := hetznerdata.Pool(fromSpec, n.GetPool())
		pool, kept := hetznerdata.Pool(m.Spec, n.GetPool())
		switch {
		case !kept || fromSpec.BaseOf(was) != m.Spec.BaseOf(pool):
			move = stays // It is replaced instead.
		case nodespec.RecordedRestartKey(m.View, from.GetNumber(), pool.Name) != nodespec.RecordedRestartKey(m.View, m.Current().GetNumber(), pool.Name):
			move = movesByRestart
		default:
			move = movesLive
		}
		m.known[key] = move
	}
	if move == movesByRestart && m.MissesRotation(n) {
		return m.ofAbsentee()
	}
	if move == movesByRestart && m.IsNewcomer(n) {
		return m.ofNewcomer(n)
	}
	// A control plane that joins again after a restore must not get a change that has failed.
	if move != movesByRestart || node.HasJoined(n) || node.IsControlPlane(n) && m.GetRollout().GetHalt() != nil {
		return move
	}
	// A node that never joined has no pod to disturb, unless it is Ready and only the record lags.
	switch m.Health(n) {
	case node.Down:
		return movesLive
	case node.Unknown:
		return stays
	}
	return move
}

// ofAbsentee moves a worker that misses a rotation once every control plane has restarted, so that it cannot return to one with the old secrets.
func (m mover) ofAbsentee() movement {
	for _, member := range m.Members() {
		if member.GetRevision() != m.Current().GetNumber() || taskqueue.Running(m.Record, member.GetName()) != nil {
			return stays
		}
	}
	return movesLive
}

// ofNewcomer says how a control plane that may vote, and has not joined, takes a change that restarts k3s.
func (m mover) ofNewcomer(n *hkctlv1.NodeRecord) movement {
	switch agent := m.Agents[n.GetName()]; {
	case !agent.Connected || agent.Health == nil:
		return stays // Until it is known whether its k3s runs.
	case !m.K3sUp(n.GetName(), m.Now) && agent.K3s().GetRecentRestarts() > 0 && m.GetRollout().GetHalt() == nil:
		return movesLive // It is down anyway, and the change may be the cure.
	default:
		return movesByRestart
	}
}

// liveMoves returns the nodes that can take the current revision at once.
func liveMoves(w clusterstate.World) []string {
	var names []string
	moves := newMover(w)
	for _, node := range w.SortedNodes() {
		if moves.of(node) == movesLive && taskqueue.Running(w.Record, node.GetName()) == nil {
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
	// A hook may need what is yet to be made at Hetzner, such as a firewall rule.
	if was, is := previous.Spec, view.Spec; !reflect.DeepEqual(was.Firewall, is.Firewall) || !reflect.DeepEqual(was.Network, is.Network) || !reflect.DeepEqual(was.API, is.API) {
		return nil
	}
	for _, name := range liveMoves(clusterstate.NewWorld(view, observed.Snapshot{}, time.Now(), "", nil)) {
		n := r.GetNodes()[name]
		// One that is further behind, or has not joined, may be waiting for just that.
		if node.HasJoined(n) && n.GetRevision() == previous.Current().GetNumber() {
			node.Pin(n, view.Current().GetNumber())
		}
	}
	return nil
}
