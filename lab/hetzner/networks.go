package hetzner

import (
	"context"
	"net/netip"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"github.com/hkctl/hkctl/lab/machine"
)

const (
	maxSubnets = 50
	maxRoutes  = 100
	// publicGateway is reserved in every private network.
	publicGateway = "172.31.1.1"
)

type network struct {
	record
	prefix        netip.Prefix
	subnets       []subnet
	routes        []machine.Route
	members       []*member
	exposesRoutes bool
	pushed        machine.Network
}

type subnet struct {
	prefix     netip.Prefix
	kind, zone string
	vSwitch    int64
}

func (n *network) gateway() netip.Addr { return n.prefix.Addr().Next() }

func mountNetworks(r routes) {
	k := kind[*network, schema.Network]{
		name:   "network",
		table:  func(p *project) *table[*network] { return &p.networks },
		render: (*project).renderNetwork,
	}
	k.mount(r)
	k.mountProtection(r)
	r["POST /networks"] = withBody(createNetwork)
	r["DELETE /networks/{id}"] = k.on(deleteNetwork)
	r["GET /networks/{id}/members"] = k.on(func(c *call, n *network) (reply, error) {
		members := filter(collect(n.members, (*member).render), func(m schema.NetworkMember) bool {
			return c.wants("type", m.Type) && c.wants("status", m.Status) && c.wants("subnet", m.Subnet)
		})
		return page(c, "members", members, itself)
	})
	mountNetworkChange(r, k, "add_subnet", (*network).addSubnet)
	mountNetworkChange(r, k, "delete_subnet", (*network).deleteSubnet)
	mountNetworkChange(r, k, "add_route", (*network).addRoute)
	mountNetworkChange(r, k, "delete_route", (*network).deleteRoute)
	mountNetworkChange(r, k, "change_ip_range", (*network).grow)
}

func mountNetworkChange[R any](r routes, k kind[*network, schema.Network], name string, change func(*network, *project, R) error) {
	mountAction(r, k, name, func(c *call, n *network, req R) (reply, error) {
		if err := change(n, c.project, req); err != nil {
			return refuse(err)
		}
		return replyAction(c.start(job{command: name, locks: []resource{n}}))
	})
}

func (*project) renderNetwork(n *network) schema.Network {
	ids := func(kind string) []int64 {
		return collect(filter(n.members, func(m *member) bool { return m.owner.base().kind == kind }), func(m *member) int64 { return idOf(m.owner) })
	}
	return schema.Network{
		ID: n.id, Name: n.name, Created: n.created, IPRange: n.prefix.String(), Labels: n.labels,
		Protection: schema.NetworkProtection{Delete: n.protected}, ExposeRoutesToVSwitch: n.exposesRoutes,
		Servers: ids("server"), LoadBalancers: ids("load_balancer"),
		Subnets: collect(n.subnets, func(s subnet) schema.NetworkSubnet {
			gateway := n.gateway()
			if s.vSwitch != 0 {
				gateway = s.prefix.Addr().Next()
			}
			return schema.NetworkSubnet{Type: s.kind, IPRange: s.prefix.String(), NetworkZone: s.zone, Gateway: gateway.String(), VSwitchID: s.vSwitch}
		}),
		Routes: collect(n.routes, func(r machine.Route) schema.NetworkRoute {
			return schema.NetworkRoute{Destination: r.Destination.String(), Gateway: r.Gateway.String()}
		}),
	}
}

func createNetwork(c *call, req schema.NetworkCreateRequest) (reply, error) {
	prefix, err := parseNetworkRange(req.IPRange)
	if err := firstOf(c.networks.checkNew(req.Name, req.Labels), err, c.faults.checkQuota("network", len(c.networks.rows))); err != nil {
		return refuse(err)
	}
	n := &network{prefix: prefix, exposesRoutes: req.ExposeRoutesToVSwitch}
	for _, s := range req.Subnets {
		if err := n.addSubnet(c.project, s); err != nil {
			return refuse(err)
		}
	}
	for _, r := range req.Routes {
		if err := n.addRoute(c.project, r); err != nil {
			return refuse(err)
		}
	}
	c.networks.insert(n, c.newID(), req.Name, req.Labels)
	return replyCreated(object{"network": c.renderNetwork(n)})
}

func deleteNetwork(c *call, n *network) (reply, error) {
	if err := n.checkDeletable(); err != nil {
		return refuse(err)
	}
	var detached []*server
	for _, m := range slices.Clone(n.members) {
		switch owner := m.owner.(type) {
		case *server:
			owner.leave(m)
			detached = append(detached, owner)
		case *balancer:
			owner.private = nil
		}
	}
	c.networks.remove(n)
	c.background(func(ctx context.Context) {
		// The reply has no action that could report a failure.
		_ = c.push(ctx, detached...)
		_ = c.fabric.do(ctx, func() error {
			if n.pushed.ID == 0 {
				return nil
			}
			return c.machines.DeleteNetwork(ctx, n.id)
		})
	})
	return replyEmpty()
}

func parseRange(field, text string) (netip.Prefix, error) {
	p, err := netip.ParsePrefix(text)
	if err != nil || p != p.Masked() {
		return p, invalid(field, "%q is not the start of a CIDR block", text)
	}
	return p, nil
}

func within(inner, outer netip.Prefix) bool {
	return outer.Bits() <= inner.Bits() && outer.Contains(inner.Addr())
}

func isPrivate(p netip.Prefix) bool {
	return slices.ContainsFunc([]string{"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"}, func(block string) bool {
		return within(p, netip.MustParsePrefix(block))
	})
}

func parseNetworkRange(text string) (netip.Prefix, error) {
	p, err := parseRange("ip_range", text)
	if err == nil && (!isPrivate(p) || p.Bits() > 24) {
		err = invalid("ip_range", "must be a private IPv4 range of /24 or larger")
	}
	return p, err
}

func (n *network) grow(_ *project, req schema.NetworkActionChangeIPRangeRequest) error {
	p, err := parseNetworkRange(req.IPRange)
	if err != nil {
		return err
	}
	if p.Addr() != n.prefix.Addr() || p.Bits() > n.prefix.Bits() {
		return invalid("ip_range", "a network can only be extended")
	}
	n.prefix = p
	return nil
}

func (n *network) addSubnet(c *project, req schema.NetworkSubnet) error {
	if req.IPRange == "" {
		req.IPRange = n.nextFreeSubnet().String()
	}
	p, err := parseRange("ip_range", req.IPRange)
	_, zoneErr := c.catalogue.firstIn(req.NetworkZone)
	switch {
	case err != nil || zoneErr != nil:
		return firstOf(err, zoneErr)
	case !slices.Contains([]string{"cloud", "server", "vswitch"}, req.Type):
		return invalid("type", "must be cloud, server or vswitch")
	case !within(p, n.prefix) || p.Bits() > 30:
		return invalid("ip_range", "must be /30 or larger and inside the network's range")
	case n.inUse(p):
		return invalid("ip_range", "overlaps with another subnet or a route")
	case len(n.subnets) > 0 && n.subnets[0].zone != req.NetworkZone:
		return invalid("network_zone", "all subnets must be in one network zone")
	case len(n.subnets) >= maxSubnets:
		return overLimit("subnets_per_network_limit")
	}
	added := subnet{prefix: p, kind: req.Type, zone: req.NetworkZone}
	if req.Type == "vswitch" {
		if err := n.checkVSwitch(c, req); err != nil {
			return err
		}
		added.vSwitch = req.VSwitchID
	}
	n.subnets = append(n.subnets, added)
	return nil
}

// checkVSwitch takes any ID for one of the account's, so that a user's own file can be rehearsed.
func (n *network) checkVSwitch(p *project, req schema.NetworkSubnet) error {
	uses := func(other *network) bool {
		return slices.ContainsFunc(other.subnets, func(s subnet) bool { return s.vSwitch == req.VSwitchID })
	}
	switch {
	case req.VSwitchID < 1:
		return invalid("vswitch_id", "is required for a subnet of type vswitch")
	case req.NetworkZone != "eu-central":
		return invalid("network_zone", "a vSwitch can be coupled only in eu-central")
	case slices.ContainsFunc(p.networks.rows, uses):
		return fail("vswitch_id_already_used", "the vSwitch is already registered in a network")
	case n.vSwitchSubnet().IsValid():
		return invalid("type", "a network can have only one subnet of type vswitch")
	}
	return nil
}

func (n *network) vSwitchSubnet() netip.Prefix {
	if i := slices.IndexFunc(n.subnets, func(s subnet) bool { return s.vSwitch != 0 }); i >= 0 {
		return n.subnets[i].prefix
	}
	return netip.Prefix{}
}

// inUse reports whether a subnet, or a route other than the default, overlaps p.
func (n *network) inUse(p netip.Prefix) bool {
	return slices.ContainsFunc(n.subnets, func(s subnet) bool { return s.prefix.Overlaps(p) }) ||
		slices.ContainsFunc(n.routes, func(r machine.Route) bool { return r.Destination.Bits() > 0 && r.Destination.Overlaps(p) })
}

func (n *network) nextFreeSubnet() netip.Prefix {
	p := netip.PrefixFrom(n.prefix.Addr(), 24)
	for n.prefix.Contains(p.Addr()) && n.inUse(p) {
		p = netip.PrefixFrom(lastOf(p).Next(), 24)
	}
	return p
}

func (n *network) deleteSubnet(_ *project, req schema.NetworkActionDeleteSubnetRequest) error {
	i := slices.IndexFunc(n.subnets, func(s subnet) bool { return s.prefix.String() == req.IPRange })
	if i < 0 {
		return fail("not_found", "subnet not found")
	}
	if slices.ContainsFunc(n.members, func(m *member) bool { return m.subnet == n.subnets[i].prefix }) {
		return fail("service_error", "cannot remove subnet because servers are attached to it")
	}
	n.subnets = slices.Delete(n.subnets, i, i+1)
	return nil
}

func (n *network) addRoute(_ *project, req schema.NetworkRoute) error {
	to, err := parseRange("destination", req.Destination)
	via, _ := netip.ParseAddr(req.Gateway)
	isDefault := req.Destination == "0.0.0.0/0"
	switch {
	case err != nil:
		return err
	case !isDefault && !isPrivate(to):
		return invalid("destination", "must be a private IPv4 range or 0.0.0.0/0")
	case !isDefault && (n.inUse(to) || to.Contains(n.gateway())),
		slices.ContainsFunc(n.routes, func(r machine.Route) bool { return r.Destination == to }):
		return invalid("destination", "overlaps with a subnet, the gateway or another route")
	case !n.prefix.Contains(via) || via == n.gateway() || req.Gateway == publicGateway:
		return invalid("gateway", "must be an address of the network other than its first")
	case len(n.routes) >= maxRoutes:
		return overLimit("routes_per_network_limit")
	}
	n.routes = append(n.routes, machine.Route{Destination: to, Gateway: via})
	return nil
}

func (n *network) deleteRoute(_ *project, req schema.NetworkRoute) error {
	i := slices.IndexFunc(n.routes, func(r machine.Route) bool {
		return r.Destination.String() == req.Destination && r.Gateway.String() == req.Gateway
	})
	if i < 0 {
		return fail("not_found", "route not found")
	}
	n.routes = slices.Delete(n.routes, i, i+1)
	return nil
}
