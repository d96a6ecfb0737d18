package hetzner

import (
	"context"
	"crypto/rand"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"github.com/hkctl/hkctl/lab/machine"
)

func mountServerActions(r routes) {
	k := serverKind()
	for _, op := range []machine.PowerOp{machine.PowerOn, machine.PowerOff, machine.Shutdown, machine.Reboot, machine.Reset} {
		mountAction(r, k, string(op), func(c *call, s *server, _ noBody) (reply, error) {
			if op == machine.PowerOn && !s.isPublic() && len(s.private) == 0 {
				return refuse(fail("service_error", "a server needs a public or a private network to start"))
			}
			return replyAction(c.pressButton(s, op))
		})
	}
	setting := func(name string, set func(*server)) {
		mountAction(r, k, name, func(c *call, s *server, _ noBody) (reply, error) {
			set(s)
			return replyAction(c.start(job{command: name, locks: []resource{s}}))
		})
	}
	setting("enable_backup", func(s *server) { s.backups = true })
	setting("disable_backup", func(s *server) { s.backups = false })
	setting("disable_rescue", func(s *server) { s.rescue = false })
	setting("remove_from_placement_group", func(s *server) { s.group = nil })
	mountAction(r, k, "enable_rescue", func(c *call, s *server, _ noBody) (reply, error) {
		s.rescue = true
		return replyCreated(object{"action": c.start(job{command: "enable_rescue", locks: []resource{s}}), "root_password": rand.Text()})
	})
	mountAction(r, k, "reset_password", func(c *call, s *server, _ noBody) (reply, error) {
		return replyCreated(object{"action": c.start(job{command: "reset_password", locks: []resource{s}}), "root_password": rand.Text()})
	})
	mountAction(r, k, "request_console", func(c *call, s *server, _ noBody) (reply, error) {
		a := c.start(job{command: "request_console", touches: []resource{s}})
		return replyCreated(object{"action": a, "wss_url": "wss://console.invalid/?server=" + s.name, "password": rand.Text()})
	})
	mountReverseDNS(r, k, func(s *server) []address {
		held := filter([]*primaryIP{s.ipv4, s.ipv6}, func(ip *primaryIP) bool { return ip != nil })
		return collect(held, func(ip *primaryIP) address { return ip.address })
	})
	mountAction(r, k, "change_protection", protectServer)
	mountAction(r, k, "change_type", changeServerType)
	mountAction(r, k, "rebuild", rebuildServer)
	mountAction(r, k, "create_image", createImage)
	mountAction(r, k, "add_to_placement_group", addToGroup)
	mountAction(r, k, "attach_to_network", attachServer)
	mountAction(r, k, "detach_from_network", detachServer)
	mountAction(r, k, "change_alias_ips", changeAliases)
}

func (p *project) pressButton(s *server, op machine.PowerOp) *action {
	command := string(op) + "_server"
	switch op {
	case machine.PowerOn:
		command, s.transition = "start_server", "starting"
	case machine.PowerOff:
		command, s.transition = "stop_server", "stopping"
	}
	return p.start(job{
		command: command, locks: []resource{s},
		work:   func(ctx context.Context) error { return p.power(ctx, s, op) },
		finish: func(error) { s.transition = "" },
	})
}

func protectServer(c *call, s *server, req schema.ServerActionChangeProtectionRequest) (reply, error) {
	if valueOr(req.Delete, s.protected) != valueOr(req.Rebuild, s.protected) {
		return refuse(invalid("delete", "delete and rebuild must have the same value"))
	}
	s.protected = valueOr(req.Delete, s.protected)
	return replyAction(c.start(job{command: "change_protection", locks: []resource{s}}))
}

func changeServerType(c *call, s *server, req schema.ServerActionChangeTypeRequest) (reply, error) {
	t, err := c.catalogue.serverType(textOf(req.ServerType))
	if err != nil {
		return refuse(err)
	}
	if t.Architecture != s.serverType.Architecture || t.Disk < s.diskGB {
		return refuse(fail("invalid_server_type", "server type %s does not fit the server's architecture or disk", t.Name))
	}
	if err := firstOf(c.checkOff(s), t.checkOrder(s.location.Name)); err != nil {
		return refuse(err)
	}
	if slices.Contains(c.faults.hiddenShortages, t.offerIn(s.location.Name)) {
		return refuse(soldOut())
	}
	s.serverType, s.transition = t, "migrating"
	if req.UpgradeDisk {
		s.diskGB = t.Disk
	}
	return replyAction(c.start(job{
		command: "change_server_type", locks: []resource{s},
		work: func(ctx context.Context) error {
			if err := c.push(ctx, s); err != nil {
				return err
			}
			return c.power(ctx, s, machine.PowerOn) // Hetzner starts the server afterwards.
		},
		finish: func(error) { s.transition = "" },
	}))
}

func rebuildServer(c *call, s *server, req schema.ServerActionRebuildRequest) (reply, error) {
	if s.protected {
		return refuse(fail("protected", "server rebuild is protected"))
	}
	i, err := c.imageFor(req.Image, s.serverType, s.diskGB)
	if err := firstOf(err, checkUserData(valueOr(req.UserData, ""))); err != nil {
		return refuse(err)
	}
	s.image, s.userData, s.transition = i, valueOr(req.UserData, s.userData), "rebuilding"
	a := c.start(job{
		command: "rebuild_server", locks: []resource{s}, delay: &c.options.Delays.Create,
		work: func(ctx context.Context) error {
			if err := c.dropMachine(ctx, s); err != nil {
				return err
			}
			if err := c.makeMachine(ctx, s); err != nil {
				return err
			}
			return c.power(ctx, s, machine.PowerOn)
		},
		finish: func(error) { s.transition = "" },
	})
	return replyCreated(object{"action": a, "root_password": s.rootPassword()})
}

func addToGroup(c *call, s *server, req schema.ServerActionAddToPlacementGroupRequest) (reply, error) {
	g, err := c.groupWithRoom(req.PlacementGroup)
	if err := firstOf(err, c.checkOff(s)); err != nil {
		return refuse(err)
	}
	if s.group != nil {
		return refuse(fail("service_error", "the server is already in a placement group"))
	}
	s.group = g
	return replyAction(c.start(job{command: "add_to_placement_group", locks: []resource{s}}))
}

func attachServer(c *call, s *server, req attachRequest) (reply, error) {
	n, err := c.networks.get(req.Network)
	if err != nil {
		return refuse(err)
	}
	m, err := n.place(s.location, req.placement)
	if err := firstOf(s.checkMayJoin(n), err); err != nil {
		return refuse(err)
	}
	m.join(s)
	s.private = append(s.private, m)
	return replyAction(c.start(job{
		command: "attach_to_network", locks: []resource{s}, touches: []resource{n},
		finish: func(err error) {
			m.attaching = false
			if err != nil {
				s.leave(m)
			}
		},
	}))
}

func detachServer(c *call, s *server, req schema.ServerActionDetachFromNetworkRequest) (reply, error) {
	m, err := memberIn(s.private, req.Network)
	if err != nil {
		return refuse(err)
	}
	s.leave(m)
	return replyAction(c.start(job{command: "detach_from_network", locks: []resource{s}, touches: []resource{m.network}}))
}

func changeAliases(c *call, s *server, req schema.ServerActionChangeAliasIPsRequest) (reply, error) {
	m, err := memberIn(s.private, req.Network)
	if err != nil {
		return refuse(err)
	}
	aliases, err := m.network.checkAliases(m, req.AliasIPs)
	if err != nil {
		return refuse(err)
	}
	m.aliases = aliases
	return replyAction(c.start(job{command: "change_alias_ips", locks: []resource{s}, touches: []resource{m.network}}))
}

func (s *server) leave(m *member) {
	m.leave()
	s.private = slices.DeleteFunc(s.private, func(other *member) bool { return other == m })
}

func (s *server) checkMayJoin(n *network) error {
	for _, m := range s.private {
		if m.network == n {
			return fail("server_already_attached", "the server is already attached to the network")
		}
		if m.network.prefix.Overlaps(n.prefix) {
			return fail("networks_overlap", "the network overlaps with one of the server's networks")
		}
	}
	if len(s.private) >= maxNetworksPerServer {
		return overLimit("networks_per_server_limit")
	}
	return nil
}
