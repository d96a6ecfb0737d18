package node

import (
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

type transition string

const (
	order         transition = "order"
	adopt         transition = "adopt"
	admit         transition = "admit"
	place         transition = "place"
	enrol         transition = "enrol"
	join          transition = "join"
	readmit       transition = "readmit"
	hold          transition = "hold"
	leaveEtcd     transition = "leave etcd"
	release       transition = "release"
	lose          transition = "lose"
	retire        transition = "retire"
	cancelRemoval transition = "cancel removal"
	stop          transition = "stop"
	forget        transition = "forget"
)

// moves gives, for each phase in which a transition is legal, the phases that it can lead to.
type moves map[Phase][]Phase

// legal lists every transition. Nothing else changes a node's phase.
var legal = map[transition]moves{
	order:         {Absent: {Ordered}},
	adopt:         {Absent: {Booting}},
	admit:         {Absent: {Joining}},
	place:         {Ordered: {Booting}, Held: {Held}, Retiring: {Retiring}, Stopped: {Stopped}},
	enrol:         {Booting: {Joining}, Joining: {Joining}, InService: {InService}, Held: {Held}, Retiring: {Retiring}, Stopped: {Stopped}},
	join:          {Joining: {InService}, Retiring: {Retiring}},
	readmit:       {Booting: {InService}, InService: {InService}, Retiring: {Retiring}},
	hold:          {Ordered: {Held}, Booting: {Held}, Joining: {Held}, InService: {Held}, Held: {Held}, Retiring: {Stopped}, Stopped: {Stopped}},
	leaveEtcd:     {Held: {Held}, Stopped: {Stopped}},
	release:       {Held: {Ordered, Booting, Joining, InService}, Stopped: {Stopped}},
	lose:          {Booting: {Lost}, Joining: {Lost}, InService: {Lost}, Held: {Lost}, Retiring: {Deleted}, Stopped: {Deleted}},
	retire:        {Ordered: {Retiring}, Booting: {Retiring}, Joining: {Retiring}, InService: {Retiring}, Held: {Stopped}, Lost: {Deleted}},
	cancelRemoval: {Retiring: {Ordered, Booting, Joining, InService}, Stopped: {Held}},
	stop:          {Retiring: {Stopped}, Stopped: {Stopped}},
	forget:        {Ordered: {Absent}, Held: {Absent}, Retiring: {Absent}, Stopped: {Absent}, Lost: {Absent}, Deleted: {Absent}},
}

// apply makes the edit if the transition is legal in the node's phase, and its own condition holds.
func (t transition) apply(n *hkctlv1.NodeRecord, condition bool, edit func()) bool {
	if _, allowed := legal[t][PhaseOf(n)]; !allowed || !condition {
		return false
	}
	edit()
	return true
}

// Order adds a pool's next node, before its machine is asked for.
func Order(r *hkctlv1.Record, pool spec.Pool, revision uint64, now time.Time) bool {
	number := r.GetLastIndex()[pool.Name] + 1
	name := spec.ServerName(r.GetName(), pool.Name, int(number))
	ReserveName(r, pool.Name, name)
	return order.apply(r.GetNodes()[name], true, func() {
		insert(r, &hkctlv1.NodeRecord{Name: name, Pool: pool.Name, Role: RoleOf(pool), Revision: revision, RequestedAt: timestamppb.New(now)})
	})
}

// OnServer describes a node whose server was made without the controller, for Adopt.
func OnServer(server *hetznerdata.Server, pool spec.Pool, tokenHashes ...[]byte) *hkctlv1.NodeRecord {
	return &hkctlv1.NodeRecord{Name: server.Name, Pool: pool.Name, Role: RoleOf(pool), NodeGroup: server.NodeGroup(), Server: server.Server, TokenHashes: tokenHashes}
}

// Adopt adds a node that OnServer described.
func Adopt(r *hkctlv1.Record, found *hkctlv1.NodeRecord, revision uint64) bool {
	return adopt.apply(r.GetNodes()[found.GetName()], PhaseOf(found) == Booting, func() {
		n := proto.CloneOf(found)
		n.Revision, n.RequestedAt = revision, n.GetServer().GetCreatedAt()
		insert(r, n)
		ReserveName(r, n.GetPool(), n.GetName())
	})
}

func insert(r *hkctlv1.Record, n *hkctlv1.NodeRecord) {
	if r.Nodes == nil {
		r.Nodes = map[string]*hkctlv1.NodeRecord{}
	}
	r.Nodes[n.GetName()] = n
}

// ReserveName keeps a pool from ever giving a name again.
func ReserveName(r *hkctlv1.Record, pool, name string) {
	number, numbered := spec.ServerNumber(r.GetName(), pool, name)
	if !numbered {
		return
	}
	if r.LastIndex == nil {
		r.LastIndex = map[string]uint32{}
	}
	r.LastIndex[pool] = max(r.GetLastIndex()[pool], uint32(number))
}

// Place records the machine of a node that has none.
func Place(n *hkctlv1.NodeRecord, server *hkctlv1.Server) bool {
	return place.apply(n, n.GetServer() == nil, func() { n.Server = proto.CloneOf(server) })
}

// Enrol records a node's key, in place of any other, and uses up its approval.
func Enrol(n *hkctlv1.NodeRecord, keyHash []byte, now time.Time) bool {
	return enrol.apply(n, HasMachine(n), func() {
		n.Enrolment, n.ApprovedUntil, n.Readmit = &hkctlv1.Enrolment{KeyHash: keyHash, Time: timestamppb.New(now)}, nil, false
	})
}

// Join records that a node is Ready for the first time.
func Join(n *hkctlv1.NodeRecord, now time.Time) bool {
	return join.apply(n, HasEnrolled(n) && !HasJoined(n), func() {
		n.JoinedAt = timestamppb.New(now)
		DropOperations(n, inheritedEtcd) // The data is its own from now on.
	})
}

// Readmit lets a node's certificate vouch for the key that a restored record lacks. The
// node is taken as joined, so that its k3s is not stopped while it waits for a server.
func Readmit(n *hkctlv1.NodeRecord, now time.Time) bool {
	return readmit.apply(n, HasMachine(n) && !HasEnrolled(n) && !IsControlPlane(n), func() {
		n.Readmit, n.RequestedAt, n.JoinedAt = true, timestamppb.New(now), timestamppb.New(now)
	})
}

// HoldK3s keeps a control plane's k3s stopped for a recovery.
func HoldK3s(n *hkctlv1.NodeRecord) bool {
	return hold.apply(n, IsControlPlane(n), func() { n.Hold, n.Detached = string(HoldForRecovery), false })
}

// LeaveEtcd records that a held control plane is no member of the etcd that a recovery made.
func LeaveEtcd(n *hkctlv1.NodeRecord) bool {
	return leaveEtcd.apply(n, true, func() { n.JoinedAt, n.Voting = nil, false })
}

// Release ends a recovery's hold. A node that is leaving stays stopped.
func Release(n *hkctlv1.NodeRecord) bool {
	return release.apply(n, HoldOf(n) == HoldForRecovery, func() {
		if n.Hold = string(NoHold); IsLeaving(n) {
			n.Hold = string(HoldForRemoval)
		}
	})
}

// Lose records that a node's machine is known to be gone.
func Lose(n *hkctlv1.NodeRecord) bool {
	return lose.apply(n, HasMachine(n), func() { n.Gone = true })
}

// Retire begins a node's removal.
func Retire(n *hkctlv1.NodeRecord) bool {
	return retire.apply(n, true, func() { n.Retiring = true })
}

// CancelRemoval keeps a node, unless its k3s was stopped for the removal: it may have left etcd by then.
func CancelRemoval(n *hkctlv1.NodeRecord) bool {
	return cancelRemoval.apply(n, HoldOf(n) != HoldForRemoval, func() { n.Retiring = false })
}

// Stop keeps a leaving node's k3s stopped.
func Stop(n *hkctlv1.NodeRecord) bool {
	return stop.apply(n, true, func() { n.Hold = string(HoldForRemoval) })
}

// Forget takes a node out of the record, unless it still has a machine.
func Forget(r *hkctlv1.Record, name string) bool {
	n := r.GetNodes()[name]
	return forget.apply(n, !HasMachine(n), func() { delete(r.Nodes, name) })
}
