package node

import (
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// An early node is a server that hkctl ordered beside the first control plane. It waits outside the
// record's nodes, where nothing can reach or harm it, until its pool admits it or gives it back.

// Lacking returns the nodes that the pools will lack once a first control plane holds the record, with their
// names and slots. It edits the record, which may be a backup's, and gives the control plane its slot.
func Lacking(r *hkctlv1.Record, cluster *spec.Cluster, first *hkctlv1.NodeRecord, survivors []*hetznerdata.Server) []*hkctlv1.NodeRecord {
	for _, n := range r.GetNodes() {
		CancelRemoval(n)
		if !IsExternal(n) && !slices.ContainsFunc(survivors, func(s *hetznerdata.Server) bool { return s.GetId() == n.GetServer().GetId() }) {
			Lose(n)
		}
	}
	// It may not have its private address yet, and the slots must be the same in every run.
	own := proto.CloneOf(first)
	own.Server.PrivateIp = ""
	StandIn(r, own, 0)
	first.Slot = r.GetNodes()[own.GetName()].GetSlot()
	ForgetAbsent(r, HasMachine)
	TakeBack(r, cluster, survivors, 0, time.Time{})
	for _, short := range Shortfalls(r, cluster) {
		for range short.Missing {
			Order(r, short.Pool, 0, time.Time{})
		}
	}
	AssignSlots(r, nil)
	return slices.DeleteFunc(slices.SortedFunc(maps.Values(r.GetNodes()), Compare), HasMachine)
}

// Early describes one of Lacking's nodes for a claim. The server is nil if its order brought no reply.
func Early(lacking *hkctlv1.NodeRecord, server *hkctlv1.Server, tokenHash []byte) *hkctlv1.NodeRecord {
	return &hkctlv1.NodeRecord{Name: lacking.GetName(), Pool: lacking.GetPool(), Role: lacking.GetRole(), Slot: lacking.GetSlot(), Server: server, TokenHashes: [][]byte{tokenHash}}
}

// Unwanted describes a server that can never join, for a claim.
func Unwanted(server *hetznerdata.Server) *hkctlv1.NodeRecord {
	return &hkctlv1.NodeRecord{Name: server.Name, Pool: server.Labels[hetznerdata.LabelPool], Server: server.Server}
}

// IsEarly reports whether a name is that of an early node.
func IsEarly(r *hkctlv1.Record, name string) bool {
	return slices.ContainsFunc(r.GetEarlyNodes(), func(n *hkctlv1.NodeRecord) bool { return n.GetName() == name })
}

// CarryEarly gives a backup's record the early nodes of the one that it replaces. One whose name it has given already cannot join.
func CarryEarly(r *hkctlv1.Record, early []*hkctlv1.NodeRecord) {
	r.EarlyNodes = nil
	for _, n := range early {
		n = proto.CloneOf(n)
		if number, _ := spec.ServerNumber(r.GetName(), n.GetPool(), n.GetName()); number <= int(r.GetLastIndex()[n.GetPool()]) {
			n.TokenHashes = nil
		}
		r.EarlyNodes = append(r.EarlyNodes, n)
	}
}

// Expect makes a node's time to dial and to enrol count from now. A server that hkctl made may have waited days for its controller.
func Expect(n *hkctlv1.NodeRecord, now time.Time, enrolWithin time.Duration) {
	n.RequestedAt = timestamppb.New(now)
	Approve(n, now.Add(enrolWithin))
}

// AdmitEarly makes an early node one of its pool's.
func AdmitEarly(r *hkctlv1.Record, name string, revision uint64, now time.Time, enrolWithin time.Duration) bool {
	i := slices.IndexFunc(r.GetEarlyNodes(), func(n *hkctlv1.NodeRecord) bool { return n.GetName() == name })
	if i < 0 {
		return false
	}
	n, entry := proto.CloneOf(r.GetEarlyNodes()[i]), adopt
	if n.GetServer() == nil {
		entry = order
	}
	return entry.apply(r.GetNodes()[name], true, func() {
		n.Revision = revision
		Expect(n, now, enrolWithin)
		insert(r, n)
		ReserveName(r, n.GetPool(), name)
		SetGivenUp(r, SlotIDOf(n), false)
		DropEarly(r, name)
	})
}

// DropEarly forgets an early node.
func DropEarly(r *hkctlv1.Record, name string) {
	r.EarlyNodes = slices.DeleteFunc(r.EarlyNodes, func(n *hkctlv1.NodeRecord) bool { return n.GetName() == name })
}

// InSlotOf gives a node that OnServer described the slot that Lacking gave its name. Planned may be nil.
func InSlotOf(planned, n *hkctlv1.NodeRecord) *hkctlv1.NodeRecord {
	n.Slot = planned.GetSlot()
	return n
}
