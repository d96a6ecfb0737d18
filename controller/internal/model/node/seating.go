package node

import (
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Seating is which slots the pools fill once an apply is done.
type Seating struct {
	Filled map[SlotID]bool
	// Vacant has, by pool, those that get a node that is yet to be named, in order.
	Vacant map[string][]SlotID
}

// SeatingOf takes the names of the nodes that go with no replacement of their own.
func SeatingOf(r *hkctlv1.Record, cluster *spec.Cluster, removed map[string]bool) Seating {
	s := Seating{Filled: map[SlotID]bool{}, Vacant: map[string][]SlotID{}}
	stays := func(n *hkctlv1.NodeRecord) bool { return !IsLeaving(n) && IsStatic(n) && !removed[n.GetName()] }
	have := map[string]int{}
	for _, n := range r.GetNodes() {
		if stays(n) {
			s.Filled[SlotIDOf(n)] = true
			have[n.GetPool()]++
		}
	}
	vacancies := VacanciesOf(r, stays)
	for _, pool := range hetznerdata.Pools(cluster) {
		for i := have[pool.Name]; i < pool.Count && !pool.Autoscaled(); i++ {
			id := vacancies.Next(pool.Name)
			s.Filled[id], s.Vacant[pool.Name] = true, append(s.Vacant[pool.Name], id)
		}
	}
	return s
}

// Reseat records which slots an apply gives up, so that no replacement takes one of those in place of its own.
func Reseat(r *hkctlv1.Record, seating Seating) {
	occupied := map[SlotID]bool{}
	for _, n := range r.GetNodes() {
		occupied[SlotIDOf(n)] = true
		SetGivenUp(r, SlotIDOf(n), !seating.Filled[SlotIDOf(n)])
	}
	for _, slot := range SortedSlots(r) {
		if id := IDOfSlot(slot); !occupied[id] {
			SetGivenUp(r, id, !seating.Filled[id] && !ownsNothing(slot))
		}
	}
}
