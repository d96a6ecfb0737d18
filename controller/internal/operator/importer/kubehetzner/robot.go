package kubehetzner

import (
	"encoding/binary"
	"math/bits"
	"net/netip"
	"reflect"
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/draft"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/setting"
)

// defaultVLAN is the one that Robot proposes for a first vSwitch.
const defaultVLAN = 4000

func (c *converter) robot() {
	// kube-hetzner ignores the switch unless it has both credentials.
	user, password := c.In.Get("robot_user"), c.In.Get("robot_password")
	given := func(v setting.Value) bool { return v.Set() || !v.Known() }
	if c.In.Get("enable_robot_ccm", "robot_ccm_enabled").Bool(false) && given(user) && given(password) {
		c.SetRobot(user, password)
	} else {
		c.Remember(password, "robot_password")
	}
	id, nodes := c.In.Get("vswitch_id"), c.In.Get("extra_robot_nodes")
	if !id.Set() {
		if c.Robot != nil || nodes.Set() {
			nodes.Skip()
			id.Note(finding.ImportChoose, "there is no vswitch_id, so the file has no pool for Robot servers").
				Fix = "Add `network.vswitch`, and a worker pool with `external: true`."
		}
		return
	}
	c.Network.VSwitch = &spec.VSwitch{ID: id.Int(0), Subnet: c.vSwitchSubnet()}
	pools := c.robotPools(nodes)
	if c.Network.VSwitch.VLAN == 0 {
		c.Network.VSwitch.VLAN = defaultVLAN
		id.Note(finding.ImportChoose, "the configuration does not name the vSwitch's VLAN, so network.vswitch.vlan is %d", defaultVLAN).Fix = "Check it on the vSwitch's page in Robot."
	}
	// A vSwitch alone may lead to servers that are no nodes.
	if len(pools) == 0 && c.Robot != nil {
		pools = []spec.Pool{{Name: "robot"}}
	}
	for _, p := range pools {
		c.AddExternal(id, p)
	}
}

// robotPools makes a pool of each set of nodes with the same labels and taints, and takes their VLAN.
func (c *converter) robotPools(nodes setting.Value) (pools []spec.Pool) {
	for _, node := range nodes.Items() {
		node = node.As("robot_node")
		if vlan := node.Get("vlan_id").Int(0); c.Network.VSwitch.VLAN == 0 {
			c.Network.VSwitch.VLAN = vlan
		}
		p := spec.Pool{Name: "robot"}
		draft.Labels(node.Get("labels"), &p)
		draft.Taints(node.Get("taints"), &p)
		if !slices.ContainsFunc(pools, func(other spec.Pool) bool { return reflect.DeepEqual(other, p) }) {
			pools = append(pools, p)
		}
	}
	return pools
}

// vSwitchSubnet is Terraform's cidrsubnet, as the module calls it. It is unset, for hkctl's default, where the servers' subnet needs that range.
func (c *converter) vSwitchSubnet() netip.Prefix {
	index := c.In.Get("vswitch_subnet_index")
	count, number, whole := c.In.Get("subnet_count", "subnet_amount").Int(256), index.Int(201), c.Network.CIDR
	length := whole.Bits() + bits.Len(uint(count-1))
	if whole.Addr().Is4() && 0 <= number && number < count && length <= 29 {
		first := binary.BigEndian.Uint32(whole.Masked().Addr().AsSlice()) + uint32(number)<<(32-length)
		address, _ := netip.AddrFromSlice(binary.BigEndian.AppendUint32(nil, first))
		filled := c.Clone()
		filled.Defaults()
		if subnet := netip.PrefixFrom(address, length); c.Network.Existing != "" || !subnet.Overlaps(filled.Network.CloudSubnet()) {
			return subnet
		}
	}
	index.Note(finding.ImportMended, "subnet %d of the network is not free for the vSwitch, which gets the last /24", number)
	return netip.Prefix{}
}
