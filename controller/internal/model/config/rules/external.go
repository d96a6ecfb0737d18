package rules

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/firewall"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// Hetzner's limits for a vSwitch.
const (
	firstVLAN, lastVLAN = 4000, 4091
	vSwitchZone         = "eu-central"
)

const vSwitchPath = "network.vswitch"

// externalPool refuses what only a server at Hetzner Cloud can have.
func (c *checker) externalPool(path string, p *spec.Pool) {
	if strings.HasPrefix(path, "control_planes") {
		c.report(finding.FileConflict, path+".external", "control planes cannot be external: hkctl must be able to fence and replace them").
			fix("Remove `external`, or move the pool to `workers`.")
		return
	}
	const (
		ordered   = "hkctl does not order its machines"
		installed = "hkctl does not install its machines"
		cloudOnly = "Hetzner Cloud offers that only for its own servers"
	)
	for _, setting := range []struct {
		key   string
		given bool
		why   string
	}{
		{"type", p.Type != "", ordered}, {"location", p.Location != "", ordered}, {"locations", len(p.Locations) > 0, ordered},
		{"fallback", len(p.Fallback) > 0, ordered}, {"autoscale", p.Autoscaled(), ordered},
		{"count", p.Count != 0, "it has as many machines as join by `hkctl node invite`"},
		{"os", p.OS != "", installed}, {"image", p.Image != "", installed},
		{"public_ipv4", p.PublicIPv4 == spec.Off, "its machines keep the addresses that they have"},
		{"public_ipv6", p.PublicIPv6 == spec.Off, "its machines keep the addresses that they have"},
		{"placement_group", p.PlacementGroup == spec.Off, cloudOnly}, {"volumes", len(p.Volumes) > 0, cloudOnly},
		{"floating_ip", p.FloatingIP, cloudOnly}, {"floating_ips", len(p.FloatingIPs) > 0, cloudOnly},
		{"backups", p.Backups, cloudOnly}, {"delete_protection", p.DeleteProtection, cloudOnly}, {"server_labels", len(p.ServerLabels) > 0, cloudOnly},
	} {
		if setting.given {
			c.report(finding.FileConflict, path+"."+setting.key, "pool %s is external, so it cannot have %s: %s", quote(p.Name), setting.key, setting.why).
				fix("Remove `", setting.key, "`.")
		}
	}
}

// externalNetwork checks that an external machine could reach the controller and the other nodes.
func (c *checker) externalNetwork() {
	i := slices.IndexFunc(c.Workers, func(p spec.Pool) bool { return p.External })
	if i < 0 {
		return
	}
	at, name, n := index("workers", i)+".external", quote(c.Workers[i].Name), c.Network
	if n.Private.On() && n.VSwitch == nil {
		c.report(finding.FileConflict, at, "pool %s is external, and its machines could not reach the private network without a vSwitch", name).
			fix("For Hetzner's dedicated servers, add `vswitch: {id: ID, vlan: VLAN}` under `network`. For any other machine, the cluster needs `network.private: false`.").
			uses("network.private", vSwitchPath)
	}
	if n.NativeRouting {
		c.report(finding.FileConflict, "network.native_routing", "native routing cannot reach the pods of pool %s: Hetzner's network routes only to cloud servers", name).
			fix("Remove `native_routing`, so that Cilium uses a tunnel.")
	}
	for j, p := range c.ControlPlanes {
		if p.PublicIPv4 == spec.Off && n.Private.On() {
			c.report(finding.FileConflict, index("control_planes", j)+".public_ipv4", "the machines of pool %s dial the control planes' public addresses, and pool %s has none", name, quote(p.Name)).
				fix("Remove `public_ipv4`. To keep the API closed, write `firewall.api_sources: []`.")
		}
	}
	if firewall.RestrictsOutbound(c.Cluster) {
		c.report(finding.FileRisk, "firewall.restrict_outbound", "outbound traffic of pool %s is not restricted, since Hetzner's cloud firewall covers only cloud servers", name).
			fix("Restrict it in the machines' own firewall, such as Robot's.")
	}
}

func (c *checker) robot() {
	if c.Robot == nil {
		return
	}
	if c.Robot.User.IsZero() || c.Robot.Password.IsZero() {
		c.report(finding.FileValue, "robot", "robot needs both a user and a password").fix("Write `user: {env: ROBOT_USER}` and `password: {env: ROBOT_PASSWORD}`.").uses("robot.user", "robot.password")
	} else if len(c.ExternalPools()) == 0 {
		c.report(finding.FileRisk, "robot", "no pool is external, so Robot's credentials are stored in the cluster for nothing").
			fix("Remove `robot`, or add a worker pool with `external: true`.")
	}
}

func (c *checker) vSwitch() {
	n, v := c.Network, c.Network.VSwitch
	if v == nil || !n.Private.On() {
		return
	}
	if v.ID < 1 {
		c.report(finding.FileValue, vSwitchPath+".id", "%d is not the ID of a vSwitch", v.ID).fix("Robot shows it on the vSwitch's page.")
	}
	if v.VLAN < firstVLAN || v.VLAN > lastVLAN {
		c.report(finding.FileValue, vSwitchPath+".vlan", "vlan is %d, and a vSwitch's is from %d to %d", v.VLAN, firstVLAN, lastVLAN).fix("Robot shows it on the vSwitch's page.")
	}
	if zone := ZoneOf(c.HomeLocation()); zone != "" && zone != vSwitchZone {
		c.report(finding.FileConflict, vSwitchPath, "a vSwitch can join only a network in %s, and the first control plane's %s is in %s", vSwitchZone, c.HomeLocation(), zone).
			fix("Use fsn1, nbg1 or hel1, or set `network.private: false` and remove `vswitch`.")
	}
	const at = vSwitchPath + ".subnet"
	if c.reported(cidrPath) || !c.usable(at, v.Subnet, 9, 29) {
		return
	}
	fix := "Set `" + at + "` to a free part of `network.cidr`."
	if !within(v.Subnet, n.CIDR) {
		c.report(finding.FileRange, at, "the vSwitch's subnet %s is not inside cidr %s", v.Subnet, n.CIDR).fix(fix).uses(cidrPath)
		return
	}
	servers := n.CloudSubnet()
	if n.Existing != "" && servers == n.CIDR {
		servers = netip.Prefix{} // Only Hetzner knows that network's subnets.
	}
	for _, other := range []struct {
		what string
		r    netip.Prefix
	}{{"the servers' subnet", servers}, {"pod_cidr", n.PodCIDR}, {"service_cidr", n.ServiceCIDR}, {"the network's gateway", netip.PrefixFrom(n.CIDR.Addr().Next(), 32)}} {
		if v.Subnet.Overlaps(other.r) {
			c.report(finding.FileRange, at, "the vSwitch's subnet %s overlaps %s %s", v.Subnet, other.what, other.r).fix(fix).uses(cidrPath, subnetPath)
			return
		}
	}
}

func (c *checker) reported(path string) bool {
	return slices.ContainsFunc(c.problems, func(p *Problem) bool { return p.Finding.GetPath() == path })
}
