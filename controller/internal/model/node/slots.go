package node

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// SlotID names a place in a static pool. A node and its replacement share one.
type SlotID struct {
	Pool string
	// Number starts at 1.
	Number uint32
}

// String is also the slot's key in the record.
func (id SlotID) String() string { return id.Pool + "/" + strconv.Itoa(int(id.Number)) }

// SlotIDOf returns the slot that a node fills. Its number is 0 if the node has none.
func SlotIDOf(n *hkctlv1.NodeRecord) SlotID { return SlotID{n.GetPool(), n.GetSlot()} }

// IDOfSlot returns a recorded slot's ID.
func IDOfSlot(slot *hkctlv1.Slot) SlotID { return SlotID{slot.GetPool(), slot.GetNumber()} }

// SlotOf returns what a node's slot owns, which is nil if that is nothing.
func SlotOf(r *hkctlv1.Record, n *hkctlv1.NodeRecord) *hkctlv1.Slot {
	return r.GetSlots()[SlotIDOf(n).String()]
}

// SortedSlots returns the recorded slots, by pool and number.
func SortedSlots(r *hkctlv1.Record) []*hkctlv1.Slot {
	return slices.SortedFunc(maps.Values(r.GetSlots()), func(a, b *hkctlv1.Slot) int {
		return cmp.Or(cmp.Compare(a.GetPool(), b.GetPool()), cmp.Compare(a.GetNumber(), b.GetNumber()))
	})
}

// Holders returns the node whose server has the use of what each slot owns: the oldest that still has one.
func Holders(nodes []*hkctlv1.NodeRecord) map[SlotID]*hkctlv1.NodeRecord {
	holders := map[SlotID]*hkctlv1.NodeRecord{}
	for _, n := range nodes {
		if id := SlotIDOf(n); id.Number != 0 && HasMachine(n) && (holders[id] == nil || IsOlder(n, holders[id])) {
			holders[id] = n
		}
	}
	return holders
}

// Sharers returns the replacements whose predecessor stays after all.
func Sharers(nodes []*hkctlv1.NodeRecord) (sharers []*hkctlv1.NodeRecord) {
	holders := Holders(nodes)
	for _, n := range nodes {
		if holder := holders[SlotIDOf(n)]; holder != nil && IsOlder(holder, n) && !IsLeaving(holder) && !IsLeaving(n) {
			sharers = append(sharers, n)
		}
	}
	return sharers
}

// IsOlder reports whether one node of a static pool was named before another.
func IsOlder(a, b *hkctlv1.NodeRecord) bool {
	return cmp.Or(cmp.Compare(len(a.GetName()), len(b.GetName())), cmp.Compare(a.GetName(), b.GetName())) < 0
}

// editSlot changes a slot, which the record may lack so far.
func editSlot(r *hkctlv1.Record, id SlotID, edit func(*hkctlv1.Slot)) {
	if id.Number == 0 {
		return
	}
	slot := cmp.Or(r.GetSlots()[id.String()], &hkctlv1.Slot{Pool: id.Pool, Number: id.Number})
	if edit(slot); !slot.GetGivenUp() && ownsNothing(slot) {
		delete(r.Slots, id.String())
		return
	}
	if r.Slots == nil {
		r.Slots = map[string]*hkctlv1.Slot{}
	}
	r.Slots[id.String()] = slot
}

func ownsNothing(slot *hkctlv1.Slot) bool {
	return len(slot.GetVolumes()) == 0 && slot.GetFloatingIp() == nil && slot.GetPrimaryIpv4() == nil && slot.GetPrimaryIpv6() == nil
}

// SetFloatingIP records a slot's floating IP, which no other slot has from then on. Nil is none.
func SetFloatingIP(r *hkctlv1.Record, id SlotID, ip *hkctlv1.SlotAddress) {
	if proto.Equal(r.GetSlots()[id.String()].GetFloatingIp(), ip) {
		return
	}
	for _, other := range r.GetSlots() {
		if ip != nil && other.GetFloatingIp().GetAddress() == ip.GetAddress() {
			other.FloatingIp = nil
		}
	}
	editSlot(r, id, func(slot *hkctlv1.Slot) { slot.FloatingIp = proto.CloneOf(ip) })
}

// OwnVolumes gives a node's slot the volumes that are attached to its server, in place of any of their names in that location.
func OwnVolumes(r *hkctlv1.Record, n *hkctlv1.NodeRecord) {
	location := n.GetServer().GetLocation()
	for _, attached := range n.GetServer().GetVolumes() {
		owned := &hkctlv1.Volume{Id: attached.GetId(), Name: attached.GetName(), SizeGb: attached.GetSizeGb(), Location: location}
		if SlotVolume(SlotOf(r, n), owned.GetName(), location).GetId() != owned.GetId() {
			disown(r, owned.GetId()) // A restored record may have it in another slot.
		}
		editSlot(r, SlotIDOf(n), func(slot *hkctlv1.Slot) {
			slot.Location = location
			if i := slices.Index(slot.Volumes, SlotVolume(slot, owned.GetName(), location)); i >= 0 {
				slot.Volumes[i] = owned
			} else {
				slot.Volumes = append(slot.Volumes, owned)
			}
		})
	}
}

func disown(r *hkctlv1.Record, volumeID int64) {
	for _, slot := range r.GetSlots() {
		slot.Volumes = slices.DeleteFunc(slot.Volumes, func(v *hkctlv1.Volume) bool { return v.GetId() == volumeID })
	}
}

// ForgetDeleted takes from the slots the volumes and floating IPs that no longer exist, by ID.
// An address of the user's stays, since the file still asks for it.
func ForgetDeleted(r *hkctlv1.Record, volumes, floatingIPs map[int64]bool) {
	for _, recorded := range SortedSlots(r) {
		editSlot(r, IDOfSlot(recorded), func(slot *hkctlv1.Slot) {
			slot.Volumes = slices.DeleteFunc(slot.Volumes, func(v *hkctlv1.Volume) bool { return volumes[v.GetId()] })
			if ip := slot.GetFloatingIp(); floatingIPs[ip.GetId()] && !ip.GetBorrowed() {
				slot.FloatingIp = nil
			}
		})
	}
}

// SlotVolume returns a slot's volume of a name in a location, or nil.
func SlotVolume(slot *hkctlv1.Slot, name, location string) *hkctlv1.Volume {
	for _, volume := range slot.GetVolumes() {
		if volume.GetName() == name && volume.GetLocation() == location {
			return volume
		}
	}
	return nil
}
