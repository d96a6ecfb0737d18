// Package node owns a node's record. It alone changes one, and it answers who a
// node is, where it is in its life, whether it is well, and whether it may be disrupted.
//
// A change is decided on one version of the record and made on a later one. So a
// transition that is no longer legal does nothing, and reports false.
package node

import (
	"cmp"
	"strconv"

	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// ID is what a node's certificate calls it. Only equality has a meaning.
type ID string

// IDOf returns a node's ID, or "" while it has no machine.
func IDOf(n *hkctlv1.NodeRecord) ID {
	switch {
	case n.GetServer() == nil:
		return ""
	case IsExternal(n):
		return IDOfServer(n.GetExternal().GetId())
	}
	return IDOfServer(n.GetServer().GetId())
}

// IDOfServer returns the ID of the node on a Hetzner Cloud server.
func IDOfServer(serverID int64) ID { return ID(strconv.FormatInt(serverID, 10)) }

// IsControlPlane reports whether a node is one.
func IsControlPlane(n *hkctlv1.NodeRecord) bool {
	return n.GetRole() == hkctlv1.Role_ROLE_CONTROL_PLANE
}

// RunsK3s reports whether a node is a Kubernetes node.
func RunsK3s(n *hkctlv1.NodeRecord) bool { return n.GetRole() != hkctlv1.Role_ROLE_NAT }

// IsAutoscaled reports whether the autoscaler made the node's machine.
func IsAutoscaled(n *hkctlv1.NodeRecord) bool { return n.GetNodeGroup() != "" }

// IsStatic reports whether a node fills a slot of a pool that has a count.
func IsStatic(n *hkctlv1.NodeRecord) bool { return !IsAutoscaled(n) && !IsExternal(n) }

// RoleOf returns the role of a pool's nodes.
func RoleOf(pool spec.Pool) hkctlv1.Role {
	switch pool.Role {
	case spec.RoleControlPlane:
		return hkctlv1.Role_ROLE_CONTROL_PLANE
	case hetznerdata.RoleNAT:
		return hkctlv1.Role_ROLE_NAT
	}
	return hkctlv1.Role_ROLE_WORKER
}

// Compare puts control planes first, and prod-cp-9 before prod-cp-10.
func Compare(a, b *hkctlv1.NodeRecord) int {
	return cmp.Or(cmp.Compare(a.GetRole(), b.GetRole()), cmp.Compare(a.GetPool(), b.GetPool()),
		cmp.Compare(len(a.GetName()), len(b.GetName())), cmp.Compare(a.GetName(), b.GetName()))
}

// ControlPlanes returns the control planes that pass a test, from nodes in Compare's order.
func ControlPlanes(sorted []*hkctlv1.NodeRecord, test func(*hkctlv1.NodeRecord) bool) []*hkctlv1.NodeRecord {
	var found []*hkctlv1.NodeRecord
	for _, n := range sorted {
		if !IsControlPlane(n) {
			break
		}
		if test(n) {
			found = append(found, n)
		}
	}
	return found
}
