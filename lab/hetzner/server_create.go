package hetzner

import (
	"context"
	"crypto/rand"
	"slices"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"github.com/hkctl/hkctl/lab/machine"
)

const maxUserDataBytes = 32 << 10

type createServerRequest struct {
	schema.ServerCreateRequest
	SSHKeys   []schema.IDOrName `json:"ssh_keys"`
	Location  *schema.IDOrName  `json:"location"`
	PublicNet struct {
		EnableIPv4 *bool `json:"enable_ipv4"`
		EnableIPv6 *bool `json:"enable_ipv6"`
		IPv4       int64 `json:"ipv4"`
		IPv6       int64 `json:"ipv6"`
	} `json:"public_net"`
}

func (r createServerRequest) wantsIPv4() bool { return valueOr(r.PublicNet.EnableIPv4, true) }
func (r createServerRequest) wantsIPv6() bool { return valueOr(r.PublicNet.EnableIPv6, true) }
func (r createServerRequest) starts() bool    { return valueOr(r.StartAfterCreate, true) }

// order is a create request that has been checked. Nothing changes until every
// part of it has passed.
type order struct {
	server     *server
	firewalls  []*firewall
	volumes    []*volume
	ipv4, ipv6 *primaryIP
}

func createServer(c *call, req createServerRequest) (reply, error) {
	o := &order{server: &server{userData: req.UserData, hasKeys: len(req.SSHKeys) > 0, transition: "initializing", turn: newTurn()}}
	if err := firstOf(c.servers.checkNew(req.Name, req.Labels), checkUserData(req.UserData)); err != nil {
		return refuse(err)
	}
	for _, check := range []func(*call, createServerRequest) error{o.checkHardware, o.checkNetworks, o.checkFirewalls, o.checkAttachments, o.checkCapacity} {
		if err := check(c, req); err != nil {
			return refuse(err)
		}
	}
	s := c.servers.insert(o.server, c.newID(), req.Name, req.Labels)
	c.stats.ServersCreated++
	if req.wantsIPv4() {
		c.givePrimaryIP(s, o.ipv4, ipv4)
	}
	if req.wantsIPv6() {
		c.givePrimaryIP(s, o.ipv6, ipv6)
	}
	for _, m := range s.private {
		m.join(s)
	}
	for _, f := range o.firewalls {
		f.servers[s.id] = true
	}
	for _, v := range o.volumes {
		v.server = s
	}
	first, next := c.startCreation(s, req.starts())
	return replyCreated(object{"server": c.renderServer(s), "action": first, "next_actions": next, "root_password": s.rootPassword()})
}

func (p *project) startCreation(s *server, starts bool) (first *action, next []*action) {
	previous, instant := newOutcome(), new(time.Duration(0))
	first = p.start(job{
		command: "create_server", locks: []resource{s}, delay: &p.options.Delays.Create, outcome: previous,
		work: func(ctx context.Context) error { return p.makeMachine(ctx, s) },
		finish: func(err error) {
			s.transition = ""
			if starts && err == nil {
				s.transition = "starting"
			}
		},
	})
	next = []*action{}
	for _, m := range s.private {
		attached := newOutcome()
		next = append(next, p.start(job{
			command: "attach_to_network", locks: []resource{s}, touches: []resource{m.network},
			delay: instant, after: previous, outcome: attached, finish: func(error) { m.attaching = false },
		}))
		previous = attached
	}
	if starts {
		staysOff := p.faults.staysOff.take(s.name)
		next = append(next, p.start(job{
			command: "start_server", locks: []resource{s}, delay: instant, after: previous,
			work: func(ctx context.Context) error {
				if staysOff {
					return nil
				}
				return p.power(ctx, s, machine.PowerOn)
			},
			finish: func(error) { s.transition = "" },
		}))
	}
	return first, next
}

// rootPassword is what Hetzner makes, and e-mails, for a server with no SSH key.
func (s *server) rootPassword() *string {
	if s.hasKeys {
		return nil
	}
	return new(rand.Text())
}

func checkUserData(data string) error {
	if len(data) > maxUserDataBytes {
		return invalid("user_data", "length must be between 0 and %d", maxUserDataBytes)
	}
	return nil
}

func (o *order) checkHardware(c *call, req createServerRequest) (err error) {
	s := o.server
	if s.serverType, err = c.catalogue.serverType(textOf(req.ServerType)); err != nil {
		return err
	}
	location := s.serverType.Locations[0].Name
	if req.Location != nil {
		location = textOf(*req.Location)
	} else if i := slices.IndexFunc(s.serverType.Locations, func(l schema.ServerTypeLocation) bool { return l.Available }); i >= 0 {
		location = s.serverType.Locations[i].Name
	}
	if s.location, err = c.catalogue.location(location); err != nil {
		return err
	}
	s.diskGB = s.serverType.Disk
	s.image, err = c.imageFor(req.Image, s.serverType, s.diskGB)
	return err
}

func (o *order) checkNetworks(c *call, req createServerRequest) (err error) {
	s := o.server
	for _, id := range req.Networks {
		n, err := c.networks.get(id)
		if err != nil {
			return err
		}
		if err := s.checkMayJoin(n); err != nil {
			return err
		}
		m, err := n.place(s.location, placement{})
		if err != nil {
			return err
		}
		s.private = append(s.private, m)
	}
	if req.starts() && !req.wantsIPv4() && !req.wantsIPv6() && len(s.private) == 0 {
		return invalid("public_net", "a server needs a public or a private network to start")
	}
	if o.ipv4, err = c.freePrimaryIP(req.PublicNet.IPv4, ipv4, s.location); err != nil {
		return err
	}
	o.ipv6, err = c.freePrimaryIP(req.PublicNet.IPv6, ipv6, s.location)
	return err
}

func (o *order) checkFirewalls(c *call, req createServerRequest) error {
	for _, ref := range req.Firewalls {
		f, err := c.firewalls.get(ref.Firewall)
		if err != nil {
			return err
		}
		if !req.wantsIPv4() && !req.wantsIPv6() {
			return privateOnly()
		}
		o.firewalls = append(o.firewalls, f)
	}
	applied := filter(c.firewalls.rows, func(f *firewall) bool {
		return slices.Contains(o.firewalls, f) || f.selects(valueOr(req.Labels, nil))
	})
	if len(applied) > maxFirewallsPerServer {
		return overLimit("firewalls_per_server_limit")
	}
	return nil
}

func (o *order) checkAttachments(c *call, req createServerRequest) (err error) {
	for _, ref := range req.SSHKeys {
		if _, ok := c.keys.lookup(textOf(ref)); !ok {
			return invalid("ssh_keys", "SSH key %s not found", textOf(ref))
		}
	}
	if len(req.Volumes) > maxVolumesPerServer {
		return overLimit("volumes_per_server_limit")
	}
	for _, id := range req.Volumes {
		v, err := c.volumes.get(id)
		if err != nil {
			return err
		}
		if err := firstOf(v.checkIdle(), c.checkAttachable(v, o.server)); err != nil {
			return err
		}
		o.volumes = append(o.volumes, v)
	}
	if req.PlacementGroup != 0 {
		o.server.group, err = c.groupWithRoom(req.PlacementGroup)
	}
	return err
}

func (o *order) checkCapacity(c *call, req createServerRequest) error {
	s := o.server
	if err := firstOf(s.serverType.checkOrder(s.location.Name), c.faults.checkQuota("server", len(c.servers.rows))); err != nil {
		return err
	}
	if slices.Contains(c.faults.hiddenShortages, s.serverType.offerIn(s.location.Name)) {
		return soldOut()
	}
	if req.wantsIPv4() && o.ipv4 == nil {
		return c.checkPrimaryIPQuota()
	}
	return nil
}
