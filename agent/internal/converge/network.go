package converge

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hkctl/hkctl/agent/host"
	"github.com/hkctl/hkctl/agent/internal/fault"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

// lateAfter is how long the private interface may be missing before its arrival is worth an event.
const lateAfter = 3 * time.Second

func (e *Engine) networkItems() []*item {
	want := e.desired.GetNetwork()
	var items []*item
	vlan := want.GetVlan()
	if vlan != nil {
		items = append(items, e.publicItem(want.GetPublicAddress()), e.vlanItem(vlan))
	}
	if want.GetPrivateAddress() != "" {
		items = append(items, e.privateItem(want))
	}
	if want.GetPrivateAddress() != "" && !e.desired.GetExternal() {
		items = append(items, e.metadataItem())
	}
	flannelOnPublic := want.GetFlannelInterface() && want.GetPrivateAddress() == ""
	guardsPublic := want.GetFirewall() != nil && !want.GetFirewall().GetOnPrivateInterface()
	if vlan == nil && (flannelOnPublic || guardsPublic || len(want.GetFloatingIps()) > 0) {
		items = append(items, e.publicItem(want.GetPublicAddress()))
	}
	if want.GetDefaultRouteViaGateway() {
		items = append(items, &item{key: keyOf(kindRoute, ""), subject: "the default route", want: want.GetPrivateGateway(), perBoot: true, inspect: func(context.Context) (*drift, error) {
			return e.inspectDefaultRoute(e.private, want.GetPrivateGateway())
		}})
	}
	if want.GetFlannelInterface() {
		name := layout.K3sFlannelDropIn
		items = append(items, &item{key: keyOf(kindFile, name), subject: name, path: name, want: strconv.FormatBool(flannelOnPublic), inspect: func(ctx context.Context) (*drift, error) {
			card := e.private
			if flannelOnPublic {
				card = e.public
			}
			if card == "" {
				return nil, errBlocked
			}
			return e.inspectFile(ctx, name, []byte("flannel-iface: "+strconv.Quote(card)+"\n"), 0o600)
		}})
	}
	for _, address := range want.GetFloatingIps() {
		items = append(items, e.floatingItem(address))
	}
	return slices.Concat(items, e.ruleItems(want), e.resolverItems(want.GetDnsServers()))
}

// findInterface tries the last name first, since a node has an interface for every pod.
func (e *Engine) findInterface(last string, tests ...func(host.Interface) bool) (host.Interface, bool, error) {
	if last != "" {
		if card, err := e.Host.Network.Interface(last); err == nil && slices.ContainsFunc(tests, func(is func(host.Interface) bool) bool { return is(card) }) {
			return card, true, nil
		}
	}
	cards, err := e.Host.Network.Interfaces()
	if err != nil {
		return host.Interface{}, false, fmt.Errorf("list the interfaces: %w", err)
	}
	for _, is := range tests {
		if i := slices.IndexFunc(cards, is); i >= 0 {
			return cards[i], true, nil
		}
	}
	return host.Interface{}, false, nil
}

func hasMAC(mac string) func(host.Interface) bool {
	return func(card host.Interface) bool { return card.MAC != "" && strings.EqualFold(card.MAC, mac) }
}

func hasAddress(address netip.Addr) func(host.Interface) bool {
	return func(card host.Interface) bool {
		return slices.ContainsFunc(card.Addresses, func(a netip.Prefix) bool { return a.Addr() == address })
	}
}

func hostPrefix(address netip.Addr) netip.Prefix { return netip.PrefixFrom(address, address.BitLen()) }

func (e *Engine) privateItem(want *pb.Network) *item {
	mtu := int(want.GetPrivateMtu())
	it := &item{
		key: keyOf(kindNetwork, "private"), subject: "the private interface", perBoot: true,
		want: fingerprint(want.GetPrivateAddress(), want.GetPrivateMac(), want.GetPrivateRange(), want.GetPrivateGateway(), strconv.Itoa(mtu)),
	}
	if vlan := want.GetVlan(); vlan != nil {
		it.want = fingerprint(it.want, vlanName(vlan))
	}
	it.inspect = func(context.Context) (*drift, error) {
		address, err := netip.ParseAddr(want.GetPrivateAddress())
		if err != nil {
			return nil, err
		}
		// With no range or gateway there is no route to keep.
		network, _ := netip.ParsePrefix(want.GetPrivateRange())
		gateway, _ := netip.ParseAddr(want.GetPrivateGateway())
		card, found, err := e.findPrivate(want, address)
		if e.private = card.Name; err != nil {
			return nil, err
		}
		if !found {
			e.waitingFor = "waiting for the private interface"
			return nil, &fault.Error{
				Cause: pb.Cause_CAUSE_NO_PRIVATE_INTERFACE, Subject: address.String(),
				Err: fmt.Errorf("no interface has the address %s or the MAC %s", address, want.GetPrivateMac()),
			}
		}
		routes, err := e.Host.Network.Routes()
		if err != nil {
			return nil, err
		}
		routed := !network.IsValid() || !gateway.IsValid() || reaches(card, routes, network)
		d := &drift{fix: func(context.Context) error {
			err := errors.Join(e.Host.Network.SetUp(card.Name, mtu), e.Host.Network.AddAddress(card.Name, privatePrefix(address, want.GetVlan())))
			if err == nil && !routed {
				err = e.addRoute(host.Route{To: network.Masked(), Gateway: gateway, Interface: card.Name})
			}
			return err
		}}
		switch t := e.tracks[it.key]; {
		case t.problem.GetCause() == pb.Cause_CAUSE_NO_PRIVATE_INTERFACE:
			t.retryAt = time.Time{}
			d.kind, d.found, d.late = "late", fmt.Sprintf("(%s) came %v late", card.Name, time.Since(t.failingSince).Round(time.Second)), time.Since(t.failingSince) > lateAfter
		case !card.Up:
			d.kind, d.found = "down", "("+card.Name+") was down"
		case !hasAddress(address)(card):
			d.kind, d.found = "address", fmt.Sprintf("(%s) did not have %s", card.Name, address)
		case !routed:
			d.kind, d.found = "route", fmt.Sprintf("(%s) had no route to %s", card.Name, network)
		case mtu != 0 && card.MTU != mtu:
			d.kind, d.found = "mtu", fmt.Sprintf("(%s) had an MTU of %d, not %d", card.Name, card.MTU, mtu)
		default:
			return nil, nil
		}
		if card.Up && hasAddress(address)(card) && routed {
			// The address may have a wider prefix, which must not get a twin.
			d.fix = func(context.Context) error { return e.Host.Network.SetUp(card.Name, mtu) }
		}
		return d, nil
	}
	return it
}

// reaches reports whether an interface leads to all of a network, other than by a default route.
func reaches(card host.Interface, routes []host.Route, network netip.Prefix) bool {
	covers := func(p netip.Prefix) bool {
		return p.Bits() > 0 && p.Bits() <= network.Bits() && p.Contains(network.Addr())
	}
	return slices.ContainsFunc(card.Addresses, covers) ||
		slices.ContainsFunc(routes, func(r host.Route) bool { return r.Interface == card.Name && covers(r.To) })
}

func (e *Engine) publicItem(text string) *item {
	return &item{key: keyOf(kindNetwork, "public"), subject: "the public interface", inspect: func(context.Context) (*drift, error) {
		address, err := netip.ParseAddr(text)
		if err != nil {
			return nil, fmt.Errorf("the node has no public address: %w", err)
		}
		card, found, err := e.findInterface(e.public, hasAddress(address))
		if err == nil && !found && e.desired.GetExternal() {
			card, found, err = e.defaultInterface() // Behind NAT, the public address is the router's.
		}
		if e.public = card.Name; err == nil && !found {
			err = fmt.Errorf("no interface has the address %s", address)
		}
		return nil, err
	}}
}
