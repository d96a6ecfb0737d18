package converge

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/hkctl/hkctl/agent/host"
	"github.com/hkctl/hkctl/agent/internal/fault"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// addRoute first makes the gateway a neighbour, since Hetzner gives a guest a /32.
func (e *Engine) addRoute(route host.Route) error {
	err := e.Host.Network.AddRoute(host.Route{To: hostPrefix(route.Gateway), Interface: route.Interface})
	if err == nil {
		err = e.Host.Network.AddRoute(route)
	}
	if err != nil {
		return fmt.Errorf("add a route to %s via %s on %s: %w", route.To, route.Gateway, route.Interface, err)
	}
	return nil
}

func isDefault(route host.Route) bool { return route.To.Bits() == 0 }

func (e *Engine) inspectDefaultRoute(card, via string) (*drift, error) {
	gateway, err := netip.ParseAddr(via)
	if err != nil {
		return nil, err
	}
	routes, err := e.Host.Network.Routes()
	if err != nil || slices.ContainsFunc(routes, func(r host.Route) bool { return isDefault(r) && r.Gateway == gateway }) {
		return nil, err
	}
	if card == "" {
		return nil, errBlocked
	}
	route := host.Route{To: netip.PrefixFrom(netip.IPv4Unspecified(), 0), Gateway: gateway, Interface: card}
	return &drift{kind: "missing", found: "was missing", undo: via, fix: func(context.Context) error { return e.addRoute(route) }}, nil
}

func (e *Engine) removeDefaultRoute(via string) error {
	routes, err := e.Host.Network.Routes()
	for _, route := range routes {
		if isDefault(route) && route.Gateway.String() == via {
			return e.Host.Network.RemoveRoute(route)
		}
	}
	return err
}

// joinRoute is the default route of a private-only server that has no desired state yet.
func (e *Engine) joinRoute() *item {
	return &item{key: keyOf(kindNetwork, "join"), subject: "the default route", inspect: func(context.Context) (*drift, error) {
		join := e.join.Load()
		if join == nil || join.Gateway == "" {
			return nil, nil
		}
		card, found, err := e.findInterface("", func(card host.Interface) bool {
			return !card.Virtual && slices.ContainsFunc(card.Addresses, func(a netip.Prefix) bool { return a.Addr().Is4() && a.Addr().IsPrivate() })
		})
		if err == nil && !found {
			err = &fault.Error{Cause: pb.Cause_CAUSE_NO_PRIVATE_INTERFACE, Subject: join.Gateway, Err: errors.New("no interface has a private address yet")}
		}
		if err != nil {
			return nil, err
		}
		return e.inspectDefaultRoute(card.Name, join.Gateway)
	}}
}

// defaultInterface returns the interface that the kernel's default route leaves by.
func (e *Engine) defaultInterface() (host.Interface, bool, error) {
	routes, err := e.Host.Network.Routes()
	defaults := slices.DeleteFunc(routes, func(r host.Route) bool { return !isDefault(r) })
	if err != nil || len(defaults) == 0 {
		return host.Interface{}, false, err
	}
	card, err := e.Host.Network.Interface(slices.MinFunc(defaults, func(a, b host.Route) int { return a.Metric - b.Metric }).Interface)
	return card, err == nil, err
}
