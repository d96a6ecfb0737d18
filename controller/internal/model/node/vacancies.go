package node

import (
	"cmp"
	"maps"
	"slices"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Vacancies hands out the slots that new nodes fill.
type Vacancies struct {
	// waiting has, by pool, the slots that exist and lack a node, in the order in which they are filled.
	waiting map[string][]SlotID
	exists  map[SlotID]bool
	// last is the highest number up to which a pool's slots are known to exist.
	last map[string]uint32
}

// VacanciesOf takes every slot as vacant that has no node which stays. A slot whose node is being replaced
// comes before one that a shrink gave up, and that before a new one.
func VacanciesOf(r *hkctlv1.Record, stays func(*hkctlv1.NodeRecord) bool) *Vacancies {
	v := &Vacancies{waiting: map[string][]SlotID{}, exists: map[SlotID]bool{}, last: map[string]uint32{}}
	filled, turn := map[SlotID]bool{}, map[SlotID]int{}
	for _, n := range r.GetNodes() {
		if id := SlotIDOf(n); id.Number != 0 {
			v.exists[id], filled[id] = true, filled[id] || stays(n)
		}
	}
	for _, slot := range r.GetSlots() {
		id := IDOfSlot(slot)
		v.exists[id], turn[id] = true, slices.Index([]bool{!slot.GetGivenUp(), !ownsNothing(slot), true}, true)
	}
	for _, id := range slices.SortedFunc(maps.Keys(v.exists), func(a, b SlotID) int { return cmp.Or(turn[a]-turn[b], cmp.Compare(a.Number, b.Number)) }) {
		if !filled[id] {
			v.waiting[id.Pool] = append(v.waiting[id.Pool], id)
		}
	}
	return v
}

// Next takes the slot of a pool's next node.
func (v *Vacancies) Next(pool string) SlotID {
	waiting := v.waiting[pool]
	if len(waiting) == 0 {
		return v.fresh(pool)
	}
	v.waiting[pool] = waiting[1:]
	return waiting[0]
}

// fresh takes a slot that has no node and owns nothing.
func (v *Vacancies) fresh(pool string) SlotID {
	for v.last[pool]++; v.exists[SlotID{pool, v.last[pool]}]; {
		v.last[pool]++
	}
	return SlotID{pool, v.last[pool]}
}

// Unslotted returns the static nodes that need a slot, from nodes in Compare's order. Among them is a
// replacement whose predecessor stays after all, unless one of the two is to be deleted.
func Unslotted(sorted []*hkctlv1.NodeRecord, deletable []string) (nodes []*hkctlv1.NodeRecord) {
	filled, goes := map[SlotID]bool{}, map[string]bool{}
	for _, name := range deletable {
		goes[name] = true
	}
	for _, n := range sorted {
		switch id := SlotIDOf(n); {
		case !IsStatic(n):
		case id.Number == 0:
			nodes = append(nodes, n)
		case IsLeaving(n) || IsGone(n) || goes[n.GetName()]:
		case filled[id]:
			nodes = append(nodes, n)
		default:
			filled[id] = true
		}
	}
	return nodes
}

// AssignSlots gives a slot to each node that Unslotted names. One that is yet to be ordered takes a
// vacancy. One that has a server, as in a cluster from before slots, founds a slot with what it has.
func AssignSlots(r *hkctlv1.Record, deletable []string) {
	unslotted := Unslotted(slices.SortedFunc(maps.Values(r.GetNodes()), Compare), deletable)
	if len(unslotted) == 0 {
		return
	}
	stays := func(n *hkctlv1.NodeRecord) bool { return !IsLeaving(n) }
	vacancies := VacanciesOf(r, stays)
	for _, n := range unslotted {
		if n.GetServer() == nil {
			continue
		}
		if n.Slot = 0; HoldOf(n) == HoldForRecovery && !HasJoined(n) && len(n.GetServer().GetVolumes()) == 0 {
			n.Slot = lostSlot(r, n)
		}
		if n.Slot == 0 {
			n.Slot = vacancies.fresh(n.GetPool()).Number
		}
		OwnVolumes(r, n)
		for _, address := range n.GetServer().GetFloatingIps() {
			SetFloatingIP(r, SlotIDOf(n), &hkctlv1.SlotAddress{Address: address, Location: n.GetServer().GetLocation()})
		}
	}
	vacancies = VacanciesOf(r, stays)
	for _, n := range unslotted {
		if n.GetServer() == nil {
			n.Slot = vacancies.Next(n.GetPool()).Number
			SetGivenUp(r, SlotIDOf(n), false)
		}
	}
}

// lostSlot returns the slot that a control plane takes when a restore has made it for those that were lost, or 0.
func lostSlot(r *hkctlv1.Record, n *hkctlv1.NodeRecord) uint32 {
	holders := Holders(slices.Collect(maps.Values(r.GetNodes())))
	for _, slot := range SortedSlots(r) {
		near := len(slot.GetVolumes()) == 0 || slot.GetLocation() == n.GetServer().GetLocation()
		if slot.GetPool() == n.GetPool() && !slot.GetGivenUp() && holders[IDOfSlot(slot)] == nil && near {
			return slot.GetNumber()
		}
	}
	return 0
}

// SetGivenUp records whether a slot's pool has shrunk by it.
func SetGivenUp(r *hkctlv1.Record, id SlotID, givenUp bool) {
	editSlot(r, id, func(slot *hkctlv1.Slot) { slot.GivenUp = givenUp })
}
