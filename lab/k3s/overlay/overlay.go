//go:build linux

// Package overlay carries pod traffic between nodes over VXLAN, in place of
// flannel and of the CNIs that the lab has no image for.
package overlay

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"syscall"

	"github.com/vishvananda/netlink"

	"github.com/hkctl/hkctl/lab/k3s/pki"
	"github.com/hkctl/hkctl/lab/k3s/proc"
)

const (
	device   = "flannel.1"
	overhead = 50 // VXLAN's headers.
)

// Endpoint is one node: its pods, and the address that reaches it.
type Endpoint struct {
	Pods    netip.Prefix
	Address netip.Addr
}

func (e Endpoint) gateway() net.IP { return e.Pods.Addr().AsSlice() }

// mac follows from the pod range, so nodes need not exchange it.
func (e Endpoint) mac() net.HardwareAddr { return append(net.HardwareAddr{0x0e, 0x6b}, e.gateway()...) }

// Network is this node's end of the overlay.
type Network struct{ index int }

// Start makes the device, or keeps the one from an earlier start, and then
// writes the CNI configuration, which lets the node become Ready.
func Start(ctx context.Context, self Endpoint, under *net.Interface, port int, clusterCIDR, cniFile string) (*Network, error) {
	mtu := under.MTU - overhead
	link, err := netlink.LinkByName(device)
	if old, ok := link.(*netlink.Vxlan); ok && (old.VtepDevIndex != under.Index || old.Port != port || old.HardwareAddr.String() != self.mac().String()) {
		if err := netlink.LinkDel(old); err != nil {
			return nil, fmt.Errorf("delete stale %s: %w", device, err)
		}
		link = nil
	}
	if err != nil || link == nil {
		attrs := netlink.NewLinkAttrs()
		attrs.Name, attrs.MTU, attrs.HardwareAddr = device, mtu, self.mac()
		link = &netlink.Vxlan{LinkAttrs: attrs, VxlanId: 1, Port: port, VtepDevIndex: under.Index, SrcAddr: self.Address.AsSlice()}
		if err := netlink.LinkAdd(link); err != nil {
			return nil, fmt.Errorf("create %s: %w", device, err)
		}
	}
	address := &netlink.Addr{IPNet: &net.IPNet{IP: self.gateway(), Mask: net.CIDRMask(32, 32)}}
	if err := errors.Join(
		netlink.AddrReplace(link, address),
		netlink.LinkSetUp(link),
		os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0o644),
		masquerade(ctx, clusterCIDR),
	); err != nil {
		return nil, fmt.Errorf("set up %s: %w", device, err)
	}
	return &Network{link.Attrs().Index}, pki.WriteFile(cniFile, fmt.Appendf(nil, `{
  "cniVersion": "1.0.0",
  "name": "cbr0",
  "plugins": [
    {"type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "forceAddress": true, "hairpinMode": true, "mtu": %d,
     "ipam": {"type": "host-local", "subnet": %q, "dataDir": "/run/k3s/cni"}},
    {"type": "portmap", "capabilities": {"portMappings": true}}
  ]
}
`, mtu, self.Pods))
}

func masquerade(ctx context.Context, clusterCIDR string) error {
	rule := func(verb string) error {
		return proc.Command(ctx, "iptables", "-w", "-t", "nat", verb, "POSTROUTING", "-s", clusterCIDR, "!", "-d", clusterCIDR,
			"-m", "comment", "--comment", "flanneld masq", "-j", "MASQUERADE")
	}
	if rule("-C") == nil {
		return nil
	}
	return rule("-A")
}

// Reach routes a peer's pods to it, replacing any earlier owner of that range.
func (n *Network) Reach(peer Endpoint) error {
	return errors.Join(
		netlink.NeighSet(&netlink.Neigh{
			LinkIndex: n.index, State: netlink.NUD_PERMANENT, IP: peer.gateway(), HardwareAddr: peer.mac(),
		}),
		netlink.NeighSet(&netlink.Neigh{
			LinkIndex: n.index, State: netlink.NUD_PERMANENT, Family: syscall.AF_BRIDGE, Flags: netlink.NTF_SELF,
			IP: peer.Address.AsSlice(), HardwareAddr: peer.mac(),
		}),
		netlink.RouteReplace(&netlink.Route{
			LinkIndex: n.index, Gw: peer.gateway(), Flags: int(netlink.FLAG_ONLINK),
			Dst: &net.IPNet{IP: peer.gateway(), Mask: net.CIDRMask(peer.Pods.Bits(), 32)},
		}),
	)
}

// RouteServices lets the host dial a Service address. A real server's default
// route does that, and a lab machine may have none.
func RouteServices(serviceIP string, under *net.Interface) error {
	ip := net.ParseIP(serviceIP).To4()
	if _, err := netlink.RouteGet(ip); err == nil {
		return nil
	}
	return netlink.RouteReplace(&netlink.Route{LinkIndex: under.Index, Dst: &net.IPNet{IP: ip, Mask: net.CIDRMask(32, 32)}})
}

// DefaultInterface returns the interface of the default route.
func DefaultInterface() (*net.Interface, error) {
	routes, err := netlink.RouteList(nil, netlink.FAMILY_V4)
	if err != nil {
		return nil, err
	}
	for _, route := range routes {
		if route.LinkIndex != 0 && (route.Dst == nil || route.Dst.IP.IsUnspecified()) {
			return net.InterfaceByIndex(route.LinkIndex)
		}
	}
	return nil, errors.New(`no default routes found in "/proc/net/route" or "/proc/net/ipv6_route"`)
}
