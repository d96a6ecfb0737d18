package bootstrap

import (
	"cmp"
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/firewall"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// The reply to an order has a server's public address, but its private one comes only once the server is made.

// dialsPublic reports whether every server can reach the first control plane's public address.
func dialsPublic(c *spec.Cluster) bool {
	private := func(p spec.Pool) bool { return p.Count > 0 && !p.PublicIPv4.On() }
	return !c.Network.Private.On() || firewall.AdmitsAll(c.Firewall.ControllerSources) && !slices.ContainsFunc(c.Pools(), private)
}

// chosenAddress returns a private address for the first control plane if others must know one beforehand, or "".
// It is the subnet's last, since Hetzner gives the others the first free ones. Someone else's network may have no such address to spare.
func chosenAddress(c *spec.Cluster) string {
	servers := 0
	for _, pool := range hetznerdata.Pools(c) {
		servers += pool.Count
	}
	if servers < 2 || dialsPublic(c) || !hetznerdata.OwnsNetwork(c) {
		return ""
	}
	subnet := c.Network.CloudSubnet().Masked()
	last := subnet.Addr().As4()
	binary.BigEndian.PutUint32(last[:], binary.BigEndian.Uint32(last[:])+1<<(32-subnet.Bits())-2)
	return netip.AddrFrom4(last).String()
}

// addressOf returns where the other servers find the first control plane, or "" while that is unknown.
func (r *run) addressOf(first *hetznerapi.Server) string {
	switch {
	case dialsPublic(r.Cluster):
		return first.GetPublicIpv4()
	case first.Status == hetznerdata.StatusRunning:
		return first.GetPrivateIp()
	case len(r.privateIPs) > 0 && r.chosen == "":
		return "" // A restore may yet move it to a lost control plane's.
	}
	return cmp.Or(first.GetPrivateIp(), r.chosen)
}

// canJoin reports whether a server's user data leads to the first control plane, with a token that this run knows.
func (r *run) canJoin(server, first *hetznerapi.Server) bool {
	label := server.Labels[hetznerdata.LabelWave]
	return label == r.wave.name.Dialling(r.addressOf(first)) || label == r.wave.name.Dialling(first.GetPrivateIp())
}
