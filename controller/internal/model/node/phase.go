package node

import (
	"bytes"
	"time"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Phase is where a node is in its life. It follows from the stored fields, and from no observation.
type Phase string

// The phases, in their usual order.
const (
	// Absent is the phase of a name that the record lacks.
	Absent Phase = "absent"
	// Ordered has no machine yet.
	Ordered Phase = "ordered"
	// Booting has a machine whose agent has not enrolled.
	Booting Phase = "booting"
	// Joining has enrolled, and has not been Ready.
	Joining Phase = "joining"
	// InService has been Ready.
	InService Phase = "in-service"
	// Held is a control plane whose k3s stays stopped until a recovery has dealt with its etcd data.
	Held Phase = "held"
	// Lost has lost its machine. It keeps its place in its pool until its replacement is allowed.
	Lost Phase = "lost"
	// Retiring is on its way out, and no longer counts towards its pool.
	Retiring Phase = "retiring"
	// Stopped is retiring, and its k3s stays stopped.
	Stopped Phase = "stopped"
	// Deleted is retiring, and its machine is gone.
	Deleted Phase = "deleted"
)

// PhaseOf returns a node's phase. The node may be nil, here and in every question below.
func PhaseOf(n *hkctlv1.NodeRecord) Phase {
	switch {
	case n == nil:
		return Absent
	case IsGone(n) && IsLeaving(n):
		return Deleted
	case IsGone(n):
		return Lost
	case IsLeaving(n) && HoldOf(n) != NoHold:
		return Stopped
	case IsLeaving(n):
		return Retiring
	case HoldOf(n) != NoHold:
		return Held
	case n.GetServer() == nil:
		return Ordered
	case HasJoined(n):
		return InService
	case HasEnrolled(n):
		return Joining
	}
	return Booting
}

// Hold is why a node's k3s stays stopped.
type Hold string

// These are stored, and agents show them after "waiting for", so their words never change.
const (
	NoHold          Hold = ""
	HoldForRecovery Hold = "etcd to be restored"
	HoldForRemoval  Hold = "its removal"
)

// HoldOf returns why a node's k3s stays stopped.
func HoldOf(n *hkctlv1.NodeRecord) Hold { return Hold(n.GetHold()) }

// HasMachine reports whether a node's machine was made, and is not known to be gone.
func HasMachine(n *hkctlv1.NodeRecord) bool { return n.GetServer() != nil && !IsGone(n) }

// IsGone reports whether a node's machine is known to exist no longer.
func IsGone(n *hkctlv1.NodeRecord) bool { return n.GetGone() }

// IsLeaving reports whether a node's removal has begun.
func IsLeaving(n *hkctlv1.NodeRecord) bool { return n.GetRetiring() }

// HasEnrolled reports whether a node's key is recorded.
func HasEnrolled(n *hkctlv1.NodeRecord) bool { return n.GetEnrolment() != nil }

// HasKey reports whether a key, given by its hash, is the recorded one, and counts.
func HasKey(n *hkctlv1.NodeRecord, keyHash []byte) bool {
	return HasEnrolled(n) && !IsUnconfirmed(n) && bytes.Equal(n.GetEnrolment().GetKeyHash(), keyHash)
}

// AwaitsKey reports whether a node may have enrolled after the backup that the record came from.
func AwaitsKey(n *hkctlv1.NodeRecord) bool { return n.GetReadmit() && !HasEnrolled(n) }

// HasJoined reports whether a node has ever been Ready in the present etcd.
func HasJoined(n *hkctlv1.NodeRecord) bool { return n.GetJoinedAt() != nil }

// JoinedAfter reports whether a node has joined, and did so after a time.
func JoinedAfter(n *hkctlv1.NodeRecord, t time.Time) bool {
	return HasJoined(n) && JoinedAt(n).After(t)
}

// JoinedAt returns when a node that has joined did so.
func JoinedAt(n *hkctlv1.NodeRecord) time.Time { return n.GetJoinedAt().AsTime() }

// HasVoted reports whether a control plane's k3s came up before it had joined, so that etcd's quorum may rest on it.
func HasVoted(n *hkctlv1.NodeRecord) bool { return n.GetVoting() }

// IsDetached reports whether a node's k3s is given no server to join.
func IsDetached(n *hkctlv1.NodeRecord) bool { return n.GetDetached() }

// DeadSince returns when a node was found dead, and whether it was.
func DeadSince(n *hkctlv1.NodeRecord) (time.Time, bool) {
	return n.GetDeadSince().AsTime(), n.GetDeadSince() != nil
}
