package linux

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"strings"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/hkctl/hkctl/agent/host"
)

type network struct{ commands host.Commands }

// dump repeats a listing that the kernel interrupted, as it does while pods come and go.
func dump[T any](list func() ([]T, error)) (found []T, err error) {
	for range 5 {
		if found, err = list(); !errors.Is(err, netlink.ErrDumpInterrupted) {
			break
		}
	}
	return found, err
}

func findLink(name string) (netlink.Link, error) {
	link, err := netlink.LinkByName(name)
	if _, missing := errors.AsType[netlink.LinkNotFoundError](err); missing {
		err = fmt.Errorf("interface %s: %w", name, fs.ErrNotExist)
	}
	return link, err
}

func describe(links ...netlink.Link) ([]host.Interface, error) {
	addresses, err := dump(func() ([]netlink.Addr, error) { return netlink.AddrList(nil, netlink.FAMILY_ALL) })
	cards := make([]host.Interface, len(links))
	for i, link := range links {
		attrs := link.Attrs()
		cards[i] = host.Interface{
			Name: attrs.Name, MAC: attrs.HardwareAddr.String(), Up: attrs.Flags&net.FlagUp != 0, MTU: attrs.MTU,
			// A veth with an address and no bridge is a container's own card.
			Virtual: attrs.Flags&net.FlagLoopback != 0 || attrs.MasterIndex != 0 || link.Type() != "device" && link.Type() != "veth",
		}
		for _, address := range addresses {
			if address.LinkIndex == attrs.Index {
				cards[i].Addresses = append(cards[i].Addresses, toPrefix(address.IPNet))
			}
		}
	}
	return cards, err
}

func toPrefix(network *net.IPNet) netip.Prefix {
	if network == nil {
		return netip.PrefixFrom(netip.IPv4Unspecified(), 0)
	}
	address, _ := netip.AddrFromSlice(network.IP)
	bits, _ := network.Mask.Size()
	return netip.PrefixFrom(address.Unmap(), bits)
}

func toIPNet(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())}
}

func (network) Interfaces() ([]host.Interface, error) {
	links, err := dump(netlink.LinkList)
	if err != nil {
		return nil, err
	}
	return describe(links...)
}

func (network) Interface(name string) (host.Interface, error) {
	link, err := findLink(name)
	if err != nil {
		return host.Interface{}, err
	}
	cards, err := describe(link)
	return cards[0], err
}

// change applies a change to an interface, and accepts the error that means that it was so already.
func change(name string, already error, apply func(netlink.Link) error) error {
	link, err := findLink(name)
	if err != nil {
		return err
	}
	if err = apply(link); err != nil && !errors.Is(err, already) {
		return fmt.Errorf("configure %s: %w", name, err)
	}
	return nil
}

func (network) SetUp(name string, mtu int) error {
	return change(name, nil, func(link netlink.Link) error {
		if mtu != 0 && mtu != link.Attrs().MTU {
			if err := netlink.LinkSetMTU(link, mtu); err != nil {
				return err
			}
		}
		return netlink.LinkSetUp(link)
	})
}

func (network) AddVLAN(name, parent string, id int) error {
	return change(parent, nil, func(link netlink.Link) error {
		attrs := netlink.NewLinkAttrs()
		attrs.Name, attrs.ParentIndex = name, link.Attrs().Index
		return netlink.LinkAdd(&netlink.Vlan{LinkAttrs: attrs, VlanId: id})
	})
}

func (network) DeleteInterface(name string) error {
	if err := change(name, unix.ENODEV, netlink.LinkDel); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (network) AddAddress(name string, address netip.Prefix) error {
	return change(name, unix.EEXIST, func(link netlink.Link) error { return netlink.AddrAdd(link, &netlink.Addr{IPNet: toIPNet(address)}) })
}

func (network) RemoveAddress(name string, address netip.Prefix) error {
	return change(name, unix.EADDRNOTAVAIL, func(link netlink.Link) error { return netlink.AddrDel(link, &netlink.Addr{IPNet: toIPNet(address)}) })
}

func (network) Routes() ([]host.Route, error) {
	listed, err := dump(func() ([]netlink.Route, error) { return netlink.RouteList(nil, netlink.FAMILY_V4) })
	if err != nil {
		return nil, err
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(socket)
	routes := make([]host.Route, len(listed))
	for i, route := range listed {
		gateway, _ := netip.AddrFromSlice(route.Gw)
		routes[i] = host.Route{To: toPrefix(route.Dst), Gateway: gateway.Unmap(), Interface: linkName(socket, route.LinkIndex), Metric: route.Priority}
	}
	return routes, nil
}

// linkName costs one system call, where netlink would describe the whole link.
func linkName(socket, index int) string {
	request, _ := unix.NewIfreq("")
	request.SetUint32(uint32(index))
	if unix.IoctlIfreq(socket, unix.SIOCGIFNAME, request) != nil {
		return ""
	}
	return request.Name()
}

func toRoute(link netlink.Link, route host.Route) *netlink.Route {
	converted := &netlink.Route{LinkIndex: link.Attrs().Index, Dst: toIPNet(route.To), Gw: route.Gateway.AsSlice(), Priority: route.Metric}
	if !route.Gateway.IsValid() {
		converted.Scope = netlink.SCOPE_LINK
	}
	return converted
}

func (network) AddRoute(route host.Route) error {
	return change(route.Interface, nil, func(link netlink.Link) error { return netlink.RouteReplace(toRoute(link, route)) })
}

func (network) RemoveRoute(route host.Route) error {
	return change(route.Interface, unix.ESRCH, func(link netlink.Link) error { return netlink.RouteDel(toRoute(link, route)) })
}

func (n network) LoadRules(ctx context.Context, script string) error {
	var output bytes.Buffer
	status, err := n.commands.Run(ctx, host.Command{Argv: []string{"nft", "--file", "-"}, Stdin: strings.NewReader(script), Stderr: &output})
	if err == nil && status != 0 {
		err = fmt.Errorf("nft exited with status %d: %.1000s", status, bytes.TrimSpace(output.Bytes()))
	}
	return err
}

func (network) CountRules(table string) (int, error) {
	rules, err := dump(func() ([][]byte, error) {
		request := nl.NewNetlinkRequest(unix.NFNL_SUBSYS_NFTABLES<<8|unix.NFT_MSG_GETRULE, unix.NLM_F_DUMP)
		request.AddData(&nl.Nfgenmsg{NfgenFamily: unix.NFPROTO_INET, Version: nl.NFNETLINK_V0})
		request.AddData(nl.NewRtAttr(unix.NFTA_RULE_TABLE, nl.ZeroTerminated(table)))
		return request.Execute(unix.NETLINK_NETFILTER, 0)
	})
	if errors.Is(err, unix.ENOENT) {
		return 0, nil
	}
	return len(rules), err
}
