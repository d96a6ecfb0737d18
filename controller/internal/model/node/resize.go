package node

import (
	"slices"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// PlanResize records the types that a node's server may be given in place, best first. None calls a resize off.
func PlanResize(n *hkctlv1.NodeRecord, types []string) {
	if n != nil {
		n.ResizeTo = slices.Clone(types)
	}
}

// AwaitsResize reports whether a node's server has none of the types that were planned for it.
func AwaitsResize(n *hkctlv1.NodeRecord) bool {
	return len(n.GetResizeTo()) > 0 && HasMachine(n) && !slices.Contains(n.GetResizeTo(), n.GetServer().GetType())
}
