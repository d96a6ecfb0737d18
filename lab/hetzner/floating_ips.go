package hetzner

import (
	"fmt"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
)

type floatingIP struct {
	record
	address     address
	home        schema.Location
	description *string
	server      *server
}

func mountFloatingIPs(r routes) {
	k := kind[*floatingIP, schema.FloatingIP]{
		name:   "floating_ip",
		table:  func(p *project) *table[*floatingIP] { return &p.floatingIPs },
		render: (*project).renderFloatingIP,
		update: func(c *call, f *floatingIP) error {
			return c.decode(&struct {
				Description **string `json:"description"`
			}{&f.description})
		},
	}
	k.mount(r)
	k.mountProtection(r)
	mountReverseDNS(r, k, func(f *floatingIP) []address { return []address{f.address} })
	r["POST /floating_ips"] = withBody(createFloatingIP)
	r["DELETE /floating_ips/{id}"] = k.on(func(c *call, f *floatingIP) (reply, error) {
		if err := f.checkDeletable(); err != nil {
			return refuse(err)
		}
		if f.server != nil {
			return refuse(fail("must_be_unassigned", "the Floating IP must be unassigned first"))
		}
		c.floatingIPs.remove(f)
		c.addresses.release(f.address)
		return replyEmpty()
	})
	mountAction(r, k, "assign", func(c *call, f *floatingIP, req schema.FloatingIPActionAssignRequest) (reply, error) {
		s, _, err := c.homeOf(&req.Server, "")
		if err != nil {
			return refuse(err)
		}
		if err := checkRoutable(f.home, f.address.family(), s); err != nil {
			return refuse(err)
		}
		return replyAction(c.moveFloatingIP("assign_floating_ip", f, s))
	})
	mountAction(r, k, "unassign", func(c *call, f *floatingIP, _ noBody) (reply, error) {
		return replyAction(c.moveFloatingIP("unassign_floating_ip", f, nil))
	})
}

func (*project) renderFloatingIP(f *floatingIP) schema.FloatingIP {
	return schema.FloatingIP{
		ID: f.id, Name: f.name, Description: f.description, Created: f.created, Labels: f.labels,
		IP: f.address.String(), Type: f.address.family(), DNSPtr: f.address.reverseRecords(),
		Server: idOrNil(f.server), HomeLocation: f.home, Protection: schema.FloatingIPProtection{Delete: f.protected},
	}
}

func checkRoutable(home schema.Location, family string, s *server) error {
	if s.location.NetworkZone != home.NetworkZone {
		return invalid("server", "is in another network zone")
	}
	if *s.slotFor(family) == nil {
		return invalid("server", "has no Primary IP of type %s", family)
	}
	return nil
}

func createFloatingIP(c *call, req schema.FloatingIPCreateRequest) (reply, error) {
	id := c.newID()
	name := valueOr(req.Name, fmt.Sprintf("floating_ip-%d", id))
	s, home, err := c.homeOf(req.Server, valueOr(req.HomeLocation, ""))
	if err == nil && s != nil {
		err = checkRoutable(home, req.Type, s)
	}
	quota := firstOf(c.addresses.checkRoom(), c.faults.checkQuota("floating_ip", len(c.floatingIPs.rows)))
	if err := firstOf(c.floatingIPs.checkNew(name, req.Labels), checkFamily(req.Type), err, quota); err != nil {
		return refuse(err)
	}
	f := c.floatingIPs.insert(&floatingIP{address: c.addresses.take(req.Type), home: home, description: req.Description}, id, name, req.Labels)
	body := object{}
	if s != nil {
		body["action"] = c.moveFloatingIP("assign_floating_ip", f, s)
	}
	body["floating_ip"] = c.renderFloatingIP(f)
	return replyCreated(body)
}

func (p *project) moveFloatingIP(command string, f *floatingIP, to *server) *action {
	from := f.server
	f.server = to
	return p.start(job{command: command, locks: []resource{f}, touches: present(from, to)})
}
