package cloudservers

import (
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// hasMoved reports whether a node that must keep its private address has another at Hetzner.
func hasMoved(view *record.View, n *hkctlv1.NodeRecord, listed *hetznerdata.Server) bool {
	now := listed.AddressIn(view.GetInfrastructure().GetNetworkId())
	return node.HasFixedAddress(n) && now != "" && now != n.GetServer().GetPrivateIp()
}

func moved(view *record.View, listed map[int64]*hetznerdata.Server) (findings finding.List) {
	for _, n := range view.ControlPlanes() {
		if server := listed[n.GetServer().GetId()]; server != nil && !node.IsLeaving(n) && hasMoved(view, n, server) {
			f := finding.NodeAddressMoved.Newf("%s has the private address %s at Hetzner, and the cluster knows it as %s",
				n.GetName(), server.AddressIn(view.GetInfrastructure().GetNetworkId()), n.GetServer().GetPrivateIp())
			f.Node = n.GetName()
			findings = append(findings, f)
		}
	}
	return findings
}
