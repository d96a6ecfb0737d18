package cloudservers

import (
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

// recordAttachments notes what a node's server was given, for the node and for its slot.
func recordAttachments(r *hkctlv1.Record, n *hkctlv1.NodeRecord, pool spec.Pool, server *hetznerdata.Server) {
	// This write lets k3s start, which must not take the last member's data for its own. A recovery sees to that itself.
	if node.IsControlPlane(n) && !node.HasJoined(n) && node.HoldOf(n) == node.NoHold && len(n.GetServer().GetVolumes()) == 0 && inheritsEtcd(pool, server) {
		node.SetInheritedEtcdAside(n)
	}
	node.SetAttachments(n, server.Server)
	node.OwnVolumes(r, n)
	if server.FloatingIP != nil {
		node.SetFloatingIP(r, node.SlotIDOf(n), server.FloatingIP)
	}
}

func inheritsEtcd(pool spec.Pool, server *hetznerdata.Server) bool {
	return slices.ContainsFunc(server.GetVolumes(), func(attached *hkctlv1.Volume) bool {
		return attached.GetInherited() && slices.ContainsFunc(pool.Volumes, func(v spec.Volume) bool {
			return v.Name == attached.GetName() && layout.Overlap(layout.K3sEtcdData, v.Mount)
		})
	})
}
