package hetzner

import (
	"fmt"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
)

type primaryIP struct {
	record
	address    address
	location   schema.Location
	autoDelete bool
	// holder is a server, a load balancer or nil.
	holder resource
}

func mountPrimaryIPs(r routes) {
	k := kind[*primaryIP, schema.PrimaryIP]{
		name:   "primary_ip",
		table:  func(p *project) *table[*primaryIP] { return &p.primaryIPs },
		render: (*project).renderPrimaryIP,
		keep:   func(c *call, ip *primaryIP) bool { return c.wants("ip", ip.address.String()) },
		update: func(c *call, ip *primaryIP) error {
			var req schema.PrimaryIPUpdateRequest
			err := c.decode(&req)
			ip.autoDelete = valueOr(req.AutoDelete, ip.autoDelete)
			return err
		},
	}
	k.mount(r)
	k.mountProtection(r)
	mountReverseDNS(r, k, func(ip *primaryIP) []address { return []address{ip.address} })
	r["POST /primary_ips"] = withBody(createPrimaryIP)
	r["DELETE /primary_ips/{id}"] = k.on(func(c *call, ip *primaryIP) (reply, error) {
		if err := ip.checkDeletable(); err != nil {
			return refuse(err)
		}
		if ip.holder != nil {
			return refuse(fail("must_be_unassigned", "the Primary IP must be unassigned first"))
		}
		c.dropPrimaryIP(ip)
		return replyEmpty()
	})
	mountAction(r, k, "assign", assignPrimaryIP)
	mountAction(r, k, "unassign", unassignPrimaryIP)
}

func (*project) renderPrimaryIP(ip *primaryIP) schema.PrimaryIP {
	w := schema.PrimaryIP{
		ID: ip.id, IP: ip.address.String(), Labels: ip.labels, Name: ip.name, Type: ip.address.family(), Created: ip.created,
		Protection: schema.PrimaryIPProtection{Delete: ip.protected}, AssigneeType: "unassigned", AutoDelete: ip.autoDelete, Location: ip.location,
		DNSPtr: collect(ip.address.reverseRecords(), func(r schema.FloatingIPDNSPtr) schema.PrimaryIPDNSPTR {
			return schema.PrimaryIPDNSPTR{IP: r.IP, DNSPtr: r.DNSPtr}
		}),
	}
	if ip.holder != nil {
		w.AssigneeID, w.AssigneeType = &ip.holder.base().id, ip.holder.base().kind
	}
	return w
}

func (p *project) checkPrimaryIPQuota() error {
	return firstOf(p.addresses.checkRoom(), p.faults.checkQuota("primary_ip", len(p.addresses.taken)))
}

func createPrimaryIP(c *call, req schema.PrimaryIPCreateRequest) (reply, error) {
	s, location, err := c.homeOf(req.AssigneeID, req.Location)
	if err := firstOf(c.primaryIPs.checkNew(req.Name, req.Labels), checkFamily(req.Type), err, c.checkPrimaryIPQuota()); err != nil {
		return refuse(err)
	}
	if s != nil {
		if err := c.checkTakesAddress(s, req.Type); err != nil {
			return refuse(err)
		}
	}
	ip := &primaryIP{address: c.addresses.take(req.Type), location: location, autoDelete: valueOr(req.AutoDelete, false)}
	c.primaryIPs.insert(ip, c.newID(), req.Name, req.Labels)
	body := object{}
	if s != nil {
		c.givePrimaryIP(s, ip, req.Type)
		body["action"] = c.start(job{command: "create_primary_ip", locks: []resource{ip, s}})
	}
	body["primary_ip"] = c.renderPrimaryIP(ip)
	return replyCreated(body)
}

func (s *server) slotFor(family string) **primaryIP {
	if family == ipv4 {
		return &s.ipv4
	}
	return &s.ipv6
}

func (p *project) checkTakesAddress(s *server, family string) error {
	if *s.slotFor(family) != nil {
		return fail("server_has_"+family, "the server already has an %s address", family)
	}
	return firstOf(s.checkIdle(), p.checkOff(s))
}

// freePrimaryIP checks an address that is to be assigned. ID 0 asks for none.
func (p *project) freePrimaryIP(id int64, family string, location schema.Location) (*primaryIP, error) {
	if id == 0 {
		return nil, nil
	}
	ip, err := p.primaryIPs.get(id)
	switch {
	case err != nil:
		return nil, err
	case ip.holder != nil:
		return nil, fail("primary_ip_assigned", "the Primary IP is already assigned")
	case ip.address.family() != family:
		return nil, fail("primary_ip_version_mismatch", "the Primary IP is not an %s address", family)
	case ip.location.ID != location.ID:
		return nil, fail("primary_ip_datacenter_mismatch", "the Primary IP is in %s", ip.location.Name)
	}
	return ip, nil
}

// givePrimaryIP assigns ip, or a new address that goes when the server does.
func (p *project) givePrimaryIP(s *server, ip *primaryIP, family string) {
	if ip == nil {
		id := p.newID()
		ip = &primaryIP{address: p.addresses.take(family), location: s.location, autoDelete: true}
		p.primaryIPs.insert(ip, id, fmt.Sprintf("primary_ip-%d", id), nil)
	}
	ip.holder, *s.slotFor(family) = s, ip
}

// releasePrimaryIP frees the address, if any, of a holder that is gone.
func (p *project) releasePrimaryIP(ip *primaryIP) {
	if ip == nil {
		return
	}
	ip.holder = nil
	if ip.autoDelete && !ip.protected {
		p.dropPrimaryIP(ip)
	}
}

func (p *project) dropPrimaryIP(ip *primaryIP) {
	p.primaryIPs.remove(ip)
	p.addresses.release(ip.address)
}

func assignPrimaryIP(c *call, ip *primaryIP, req schema.PrimaryIPActionAssignRequest) (reply, error) {
	s, err := c.servers.get(req.AssigneeID)
	if err != nil {
		return refuse(err)
	}
	family := ip.address.family()
	_, err = c.freePrimaryIP(ip.id, family, s.location)
	if err := firstOf(err, c.checkTakesAddress(s, family)); err != nil {
		return refuse(err)
	}
	c.givePrimaryIP(s, ip, family)
	return replyAction(c.start(job{command: "assign_primary_ip", locks: []resource{ip, s}}))
}

func unassignPrimaryIP(c *call, ip *primaryIP, _ noBody) (reply, error) {
	s, ok := ip.holder.(*server)
	if !ok {
		return refuse(fail("service_error", "the Primary IP is not assigned to a server"))
	}
	if err := firstOf(s.checkIdle(), c.checkOff(s)); err != nil {
		return refuse(err)
	}
	ip.holder, *s.slotFor(ip.address.family()) = nil, nil
	return replyAction(c.start(job{command: "unassign_primary_ip", locks: []resource{ip, s}}))
}
