package converge

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"strconv"

	"github.com/hkctl/hkctl/agent/host"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// vlanName says whose the interface is, so that the agent never deletes another's.
func vlanName(vlan *pb.Vlan) string { return "hkctl." + strconv.FormatUint(uint64(vlan.GetId()), 10) }

// vlanItem makes a vSwitch's interface, at every boot, and privateItem then configures it. Files
// for the system would depend on whether it uses ifupdown, netplan or NetworkManager.
func (e *Engine) vlanItem(vlan *pb.Vlan) *item {
	name := vlanName(vlan)
	return &item{key: keyOf(kindVLAN, name), subject: "the VLAN interface " + name, want: "present", perBoot: true, inspect: func(context.Context) (*drift, error) {
		if _, err := e.Host.Network.Interface(name); !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		if e.public == "" {
			return nil, errBlocked
		}
		return &drift{kind: "missing", found: "was missing", fix: func(context.Context) error {
			err := e.Host.Network.AddVLAN(name, e.public, int(vlan.GetId()))
			switch {
			case errors.Is(err, fs.ErrExist):
				return fmt.Errorf("%s already has an interface for VLAN %d; take it out of the machine's network settings, since the agent makes its own", e.public, vlan.GetId())
			case errors.Is(err, errors.ErrUnsupported):
				return fmt.Errorf("the kernel lacks the module 8021q, which a vSwitch needs: %w", err)
			}
			return err
		}}, nil
	}}
}

// privatePrefix is a /32 on a cloud server, which reaches all by way of the gateway. A vSwitch's members share a link.
func privatePrefix(address netip.Addr, vlan *pb.Vlan) netip.Prefix {
	if vlan == nil {
		return hostPrefix(address)
	}
	return netip.PrefixFrom(address, int(vlan.GetPrefixLength()))
}

// findPrivate goes by the VLAN's name, or else by MAC or address.
func (e *Engine) findPrivate(want *pb.Network, address netip.Addr) (host.Interface, bool, error) {
	if vlan := want.GetVlan(); vlan != nil {
		card, err := e.Host.Network.Interface(vlanName(vlan))
		if errors.Is(err, fs.ErrNotExist) {
			err = errBlocked
		}
		return card, err == nil, err
	}
	return e.findInterface(e.private, hasMAC(want.GetPrivateMac()), hasAddress(address))
}
