package plan

import (
	"net/netip"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/firewall"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

func vSwitchOf(c *spec.Cluster) spec.VSwitch {
	if c == nil || c.Network.VSwitch == nil {
		return spec.VSwitch{}
	}
	return *c.Network.VSwitch
}

// networkGrows reports whether the network is extended to make room for a vSwitch.
func (p *planner) networkGrows() bool {
	return p.old != nil && p.wanted.Network.VSwitch != nil && hetznerdata.OwnsNetwork(p.wanted) && hetznerdata.Grows(p.old.Network.CIDR, p.wanted.Network.CIDR)
}

func (p *planner) vSwitch() {
	if p.networkGrows() {
		p.add(live, "network", p.wanted.Name, "extend it to %s; Hetzner cannot shrink it again", p.wanted.Network.CIDR)
	}
	was, now := vSwitchOf(p.old), vSwitchOf(p.wanted)
	if !hetznerdata.OwnsNetwork(p.wanted) || was.ID == now.ID && was.Subnet == now.Subnet {
		return
	}
	if was.ID != 0 {
		p.add(live, "subnet", was.Subnet.String(), "remove it, which parts vSwitch %d from the network", was.ID)
	}
	if now.ID != 0 {
		p.add(create, "subnet", now.Subnet.String(), "joins vSwitch %d to the network; the link between nodes has an MTU of %d", now.ID, spec.VSwitchMTU)
	}
}

// refuseStranding refuses what would cut an external node off from the controller or from the other nodes.
func (p *planner) refuseStranding() {
	was, now := vSwitchOf(p.old), vSwitchOf(p.wanted)
	moves := was.ID != now.ID || was.Subnet != now.Subnet
	for _, n := range p.nodes {
		if !node.IsExternal(n) || !node.HasMachine(n) {
			continue
		}
		if moves {
			moves = false
			p.object("network.vswitch", finding.SettingFixed.Newf("the vSwitch and its subnet cannot change while %s has its address there", n.GetName())).Fix =
				"Take the external nodes out first, with `hkctl node remove`."
		}
		if address, err := netip.ParseAddr(n.GetServer().GetPublicIpv4()); err == nil && !firewall.AdmitsController(p.wanted, address) {
			const path = "firewall.controller_sources"
			p.object(path, finding.FirewallLockout.Newf("%s leaves out %s, from which %s dials the controller", path, address, n.GetName())).Fix =
				"Add " + address.String() + "/32 to `" + path + "`."
		}
	}
}
