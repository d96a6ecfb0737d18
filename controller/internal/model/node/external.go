package node

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/controller/internal/model/loss"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// maxRemnants bounds the record.
const maxRemnants = 32

// IsExternal reports whether a node's machine joined by invitation, and so is no server at Hetzner Cloud.
// Workflows do not ask this, but what follows from it.
func IsExternal(n *hkctlv1.NodeRecord) bool { return n.GetExternal() != nil }

// IsReplaceable reports whether another machine can be ordered in the place of a node's.
func IsReplaceable(n *hkctlv1.NodeRecord) bool { return !IsExternal(n) }

// ReturnsUnasked reports whether a controller that is restored onto a new server takes the node back with no approval.
func ReturnsUnasked(n *hkctlv1.NodeRecord) bool { return !IsExternal(n) }

// IsUnconfirmed reports whether a node's key counts only after an operator's approval.
func IsUnconfirmed(n *hkctlv1.NodeRecord) bool { return n.GetExternal().GetUnconfirmed() }

// CheckRelease returns nil if giving up a node's machine was approved.
func CheckRelease(n *hkctlv1.NodeRecord, approval loss.Approval) error {
	if IsExternal(n) {
		return approval.Check(loss.ExternalNode(n.GetExternal().GetId()), "remove k3s from "+n.GetName())
	}
	return approval.Check(loss.Server(n.GetServer().GetId()), "delete the server of "+n.GetName())
}

// Admit adds the node of an invitation, with its machine and its key. It is always a worker.
func Admit(r *hkctlv1.Record, invitation *hkctlv1.Invitation, machine *hkctlv1.ExternalMachine, server *hkctlv1.Server, keyHash []byte, now time.Time) bool {
	name := invitation.GetNode()
	return admit.apply(r.GetNodes()[name], true, func() {
		current := r.GetRevisions()[len(r.GetRevisions())-1]
		insert(r, &hkctlv1.NodeRecord{
			Name: name, Pool: invitation.GetPool(), Role: hkctlv1.Role_ROLE_WORKER, Revision: current.GetNumber(), RequestedAt: timestamppb.New(now),
			TokenHashes: [][]byte{invitation.GetTokenHash()}, External: machine, Server: server,
			Enrolment: &hkctlv1.Enrolment{KeyHash: keyHash, Time: timestamppb.New(now)},
		})
		// The name may have been that of a node which this revision removed.
		current.DeletableNodes = slices.DeleteFunc(current.DeletableNodes, func(other string) bool { return other == name })
		dropRemnant(r, server) // Its agent has checked that it is clean.
	})
}

// Abandon records that an external node is gone, although its machine may still have k3s and the cluster's secrets.
func Abandon(r *hkctlv1.Record, name, reason string, now time.Time) bool {
	n := r.GetNodes()[name]
	if !IsExternal(n) || !Lose(n) {
		return false
	}
	remnant := &hkctlv1.Remnant{Node: name, Address: n.GetServer().GetPublicIpv4(), Reason: reason, Time: timestamppb.New(now)}
	dropRemnant(r, n.GetServer())
	r.Remnants = append(r.Remnants[max(len(r.Remnants)-maxRemnants+1, 0):], remnant)
	return true
}

func dropRemnant(r *hkctlv1.Record, at *hkctlv1.Server) {
	r.Remnants = slices.DeleteFunc(r.Remnants, func(remnant *hkctlv1.Remnant) bool { return remnant.GetAddress() == at.GetPublicIpv4() })
}

// Distrust is for a record that came from a backup. Hetzner can say that a server was deleted
// since, but nobody can say whether an external node was removed, or an invitation used.
func Distrust(r *hkctlv1.Record) {
	r.Invitations = nil
	for _, n := range r.GetNodes() {
		if IsExternal(n) {
			n.External.Unconfirmed = true
		}
	}
}
