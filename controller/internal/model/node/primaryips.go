package node

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// A server must have its public addresses before its first boot, which configures them for good. So a replacement
// whose predecessor still has them is parked: created off and with none, which secures its place at Hetzner.

// IsParked reports whether a node's server is, or is to be, off until its slot's public addresses are free.
func IsParked(n *hkctlv1.NodeRecord) bool {
	return n.GetParking() != hkctlv1.Parking_PARKING_UNSPECIFIED
}

// IsSecured reports whether Hetzner is known to have made a parked server.
func IsSecured(n *hkctlv1.NodeRecord) bool {
	return n.GetParking() == hkctlv1.Parking_PARKING_SECURED && HasMachine(n)
}

// Park comes before the order of a server that is to stay off.
func Park(n *hkctlv1.NodeRecord) {
	if n != nil && n.GetServer() == nil {
		n.Parking = hkctlv1.Parking_PARKING_ORDERED
	}
}

// Secure records that a parked server was made.
func Secure(n *hkctlv1.NodeRecord) {
	if IsParked(n) {
		n.Parking = hkctlv1.Parking_PARKING_SECURED
	}
}

// Unpark records that a server has its addresses. Its time to boot and to enrol counts from now.
func Unpark(n *hkctlv1.NodeRecord, now time.Time, enrolWithin time.Duration) {
	if !IsParked(n) {
		return
	}
	n.Parking, n.RequestedAt = hkctlv1.Parking_PARKING_UNSPECIFIED, timestamppb.New(now)
	if !HasEnrolled(n) {
		Approve(n, now.Add(enrolWithin))
	}
}

// PrimaryIPsOf returns the public addresses that a slot keeps.
func PrimaryIPsOf(slot *hkctlv1.Slot) []*hkctlv1.SlotAddress {
	return slices.DeleteFunc([]*hkctlv1.SlotAddress{slot.GetPrimaryIpv4(), slot.GetPrimaryIpv6()}, func(a *hkctlv1.SlotAddress) bool { return a == nil })
}

// RecordedPrimaryIPs returns those of all slots, and those that the user set to outlive their servers.
func RecordedPrimaryIPs(r *hkctlv1.Record) []*hkctlv1.SlotAddress {
	all := slices.Clone(r.GetOutlivingIps())
	for _, slot := range SortedSlots(r) {
		all = append(all, PrimaryIPsOf(slot)...)
	}
	return all
}

// OwnPrimaryIPs gives a slot the public addresses of its server, which no other slot has from then on. Nil leaves that kind as it is.
func OwnPrimaryIPs(r *hkctlv1.Record, id SlotID, ipv4, ipv6 *hkctlv1.SlotAddress) {
	dropPrimaryIPs(r, func(a *hkctlv1.SlotAddress) bool { return a.GetId() == ipv4.GetId() || a.GetId() == ipv6.GetId() })
	editSlot(r, id, func(slot *hkctlv1.Slot) {
		if ipv4 != nil {
			slot.PrimaryIpv4 = proto.CloneOf(ipv4)
		}
		if ipv6 != nil {
			slot.PrimaryIpv6 = proto.CloneOf(ipv6)
		}
	})
	if ipv4.GetBorrowed() {
		NoteOutliving(r, ipv4)
	}
}

// DisownPrimaryIPs leaves a slot with no public address.
func DisownPrimaryIPs(r *hkctlv1.Record, id SlotID) {
	editSlot(r, id, func(slot *hkctlv1.Slot) { slot.PrimaryIpv4, slot.PrimaryIpv6 = nil, nil })
}

// NoteOutliving remembers an address of the user's that a node has had, since it bills on without its server. Nil is none.
func NoteOutliving(r *hkctlv1.Record, ip *hkctlv1.SlotAddress) {
	if ip != nil && !slices.ContainsFunc(r.OutlivingIps, func(a *hkctlv1.SlotAddress) bool { return a.GetId() == ip.GetId() }) {
		r.OutlivingIps = append(r.OutlivingIps, proto.CloneOf(ip))
	}
}

// ForgetPrimaryIPs takes addresses out of the record, by ID.
func ForgetPrimaryIPs(r *hkctlv1.Record, gone map[int64]bool) {
	isGone := func(a *hkctlv1.SlotAddress) bool { return gone[a.GetId()] }
	r.OutlivingIps = slices.DeleteFunc(r.OutlivingIps, isGone)
	dropPrimaryIPs(r, isGone)
}

func dropPrimaryIPs(r *hkctlv1.Record, match func(*hkctlv1.SlotAddress) bool) {
	for _, slot := range SortedSlots(r) {
		if !slices.ContainsFunc(PrimaryIPsOf(slot), match) {
			continue
		}
		editSlot(r, IDOfSlot(slot), func(slot *hkctlv1.Slot) {
			if match(slot.GetPrimaryIpv4()) {
				slot.PrimaryIpv4 = nil
			}
			if match(slot.GetPrimaryIpv6()) {
				slot.PrimaryIpv6 = nil
			}
		})
	}
}
