package hetzner

import (
	"context"
	"encoding/json"
	"net/netip"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"github.com/hkctl/hkctl/lab/machine"
)

const maxBalancers = 20

type balancer struct {
	record
	balancerType *balancerType
	location     schema.Location
	algorithm    string
	public       bool
	ipv4, ipv6   address
	// kept are the Primary IPs that it was given at creation.
	kept     []*primaryIP
	private  *member
	services []service
	targets  []target
	// health holds the last result of each check; a missing one is unknown.
	health map[netip.AddrPort]bool
	pushed machine.LoadBalancer
}

type wireBalancer struct {
	schema.LoadBalancer
	Type     *balancerType `json:"load_balancer_type"`
	Services []service     `json:"services"`
	Targets  []wireTarget  `json:"targets"`
}

type createBalancerRequest struct {
	schema.LoadBalancerCreateRequest
	Services []json.RawMessage `json:"services"`
	Targets  []wireTarget      `json:"targets"`
}

func mountBalancers(r routes) {
	k := kind[*balancer, wireBalancer]{
		name:   "load_balancer",
		table:  func(p *project) *table[*balancer] { return &p.balancers },
		render: (*project).renderBalancer,
	}
	k.mount(r)
	k.mountProtection(r)
	mountReverseDNS(r, k, func(b *balancer) []address { return []address{b.ipv4, b.ipv6} })
	r["POST /load_balancers"] = withBody(createBalancer)
	r["DELETE /load_balancers/{id}"] = k.on(deleteBalancer)
	mountBalancerChange(r, k, "add_service", (*balancer).addService)
	mountBalancerChange(r, k, "update_service", (*balancer).updateService)
	mountBalancerChange(r, k, "delete_service", (*balancer).deleteService)
	mountBalancerChange(r, k, "add_target", (*balancer).addTarget)
	mountBalancerChange(r, k, "remove_target", (*balancer).removeTarget)
	mountBalancerChange(r, k, "attach_to_network", (*balancer).attach)
	mountBalancerChange(r, k, "detach_from_network", (*balancer).detach)
	mountBalancerChange(r, k, "change_algorithm", (*balancer).setAlgorithm)
	mountBalancerChange(r, k, "change_type", (*balancer).setType)
	mountBalancerChange(r, k, "enable_public_interface", func(b *balancer, _ *project, _ noBody) error { return b.setPublic(true) })
	mountBalancerChange(r, k, "disable_public_interface", func(b *balancer, _ *project, _ noBody) error { return b.setPublic(false) })
}

func mountBalancerChange[R any](r routes, k kind[*balancer, wireBalancer], name string, change func(*balancer, *project, R) error) {
	mountAction(r, k, name, func(c *call, b *balancer, req R) (reply, error) {
		if err := change(b, c.project, req); err != nil {
			return refuse(err)
		}
		return replyAction(c.start(job{command: name, locks: []resource{b}}))
	})
}

func (p *project) renderBalancer(b *balancer) wireBalancer {
	w := schema.LoadBalancer{
		ID: b.id, Name: b.name, Location: b.location, Labels: b.labels, Created: b.created, IncludedTraffic: includedTraffic,
		Protection: schema.LoadBalancerProtection{Delete: b.protected}, Algorithm: schema.LoadBalancerAlgorithm{Type: b.algorithm},
		PrivateNet: []schema.LoadBalancerPrivateNet{},
	}
	w.PublicNet.Enabled = b.public
	w.PublicNet.IPv4.IP, w.PublicNet.IPv4.DNSPtr = b.ipv4.String(), b.ipv4.reverseName()
	w.PublicNet.IPv6.IP, w.PublicNet.IPv6.DNSPtr = b.ipv6.Addr().Next().String(), b.ipv6.names[b.ipv6.Addr().Next()]
	if b.private != nil {
		w.PrivateNet = append(w.PrivateNet, schema.LoadBalancerPrivateNet{Network: b.private.network.id, IP: b.private.ip.String()})
	}
	targets := collect(b.targets, func(t target) wireTarget { return p.renderTarget(b, t) })
	return wireBalancer{w, b.balancerType, collect(b.services, itself), targets}
}

func (p *project) forwardingOf(b *balancer) machine.LoadBalancer {
	lb := machine.LoadBalancer{ID: b.id, Targets: p.targetAddresses(b), Services: collect(b.services, func(s service) machine.Service {
		return machine.Service{ListenPort: s.ListenPort, DestinationPort: s.DestinationPort, HealthPort: s.HealthCheck.Port}
	})}
	if b.public {
		lb.PublicIPv4 = b.ipv4.Addr()
	}
	if b.private != nil {
		lb.Private = []machine.Interface{b.private.asInterface()}
	}
	return lb
}

func createBalancer(c *call, req createBalancerRequest) (reply, error) {
	if len(c.balancers.rows) >= maxBalancers {
		return refuse(overLimit("load_balancer_limit"))
	}
	b := &balancer{public: true, algorithm: "round_robin"}
	quota := firstOf(c.addresses.checkRoom(), c.faults.checkQuota("load_balancer", len(c.balancers.rows)))
	if err := firstOf(c.balancers.checkNew(req.Name, req.Labels), b.locate(c.project, req), quota); err != nil {
		return refuse(err)
	}
	if err := b.configure(c.project, req); err != nil {
		if b.private != nil {
			b.private.leave()
		}
		return refuse(err)
	}
	c.balancers.insert(b, c.newID(), req.Name, req.Labels)
	b.ipv4, b.ipv6 = b.addressOf(c.project, ipv4), b.addressOf(c.project, ipv6)
	c.background(func(ctx context.Context) { c.watchHealth(ctx, b) })
	a := c.start(job{command: "create_load_balancer", locks: []resource{b}})
	return replyCreated(object{"load_balancer": c.renderBalancer(b), "action": a})
}

func (b *balancer) locate(p *project, req createBalancerRequest) (err error) {
	switch {
	case (req.Location == nil) == (req.NetworkZone == nil):
		return invalid("location", "give either location or network_zone")
	case req.Location != nil:
		b.location, err = p.catalogue.location(*req.Location)
	default:
		b.location, err = p.catalogue.firstIn(*req.NetworkZone)
	}
	if err != nil || req.PublicNet == nil {
		return err
	}
	v4, v4Err := p.freePrimaryIP(req.PublicNet.IPv4, ipv4, b.location)
	v6, v6Err := p.freePrimaryIP(req.PublicNet.IPv6, ipv6, b.location)
	b.kept = filter([]*primaryIP{v4, v6}, func(ip *primaryIP) bool { return ip != nil })
	return firstOf(v4Err, v6Err)
}

func (b *balancer) addressOf(p *project, family string) address {
	for _, ip := range b.kept {
		if ip.address.family() == family {
			ip.holder = b
			return ip.address
		}
	}
	return p.addresses.take(family)
}

func (b *balancer) configure(p *project, req createBalancerRequest) error {
	if err := b.setType(p, schema.LoadBalancerActionChangeTypeRequest{LoadBalancerType: req.LoadBalancerType}); err != nil {
		return err
	}
	var errs []error
	if req.Algorithm != nil {
		errs = append(errs, b.setAlgorithm(p, schema.LoadBalancerAlgorithm(*req.Algorithm)))
	}
	if req.Network != nil {
		errs = append(errs, b.attach(p, attachRequest{Network: *req.Network}))
	}
	for _, s := range req.Services {
		errs = append(errs, b.addService(p, s))
	}
	for _, t := range req.Targets {
		errs = append(errs, b.addTarget(p, t))
	}
	return firstOf(append(errs, b.setPublic(valueOr(req.PublicInterface, true)))...)
}

func deleteBalancer(c *call, b *balancer) (reply, error) {
	if err := b.checkDeletable(); err != nil {
		return refuse(err)
	}
	c.balancers.remove(b)
	if b.private != nil {
		b.private.leave()
	}
	return replyAction(c.start(job{
		command: "delete_load_balancer", locks: []resource{b},
		work: func(ctx context.Context) error {
			return c.fabric.do(ctx, func() error { return c.machines.DeleteLoadBalancer(ctx, b.id) })
		},
		finish: func(error) {
			if !slices.ContainsFunc(b.kept, func(ip *primaryIP) bool { return ip.address.Prefix == b.ipv4.Prefix }) {
				c.addresses.release(b.ipv4)
			}
			for _, ip := range b.kept {
				c.releasePrimaryIP(ip)
			}
		},
	}))
}

func (b *balancer) setType(p *project, req schema.LoadBalancerActionChangeTypeRequest) error {
	t, err := p.catalogue.balancerType(textOf(req.LoadBalancerType))
	if err != nil {
		return err
	}
	if len(b.services) > t.MaxServices || p.countTargets(b) > t.MaxTargets {
		return fail("invalid_load_balancer_type", "%s is too small for the services and targets", t.Name)
	}
	b.balancerType = t
	return nil
}

func (b *balancer) setAlgorithm(_ *project, req schema.LoadBalancerAlgorithm) error {
	if req.Type != "round_robin" && req.Type != "least_connections" {
		return invalid("type", "must be round_robin or least_connections")
	}
	b.algorithm = req.Type
	return nil
}

func notInNetwork() error {
	return fail("load_balancer_not_attached_to_network", "the Load Balancer is not attached to a network")
}

func (b *balancer) setPublic(public bool) error {
	if !public && b.private == nil {
		return notInNetwork()
	}
	if !public && slices.ContainsFunc(b.targets, func(t target) bool { return !t.private }) {
		return fail("targets_without_use_private_ip", "the Load Balancer has targets that use their public IP")
	}
	b.public = public
	return nil
}

func (b *balancer) attach(p *project, req attachRequest) error {
	if b.private != nil {
		return fail("load_balancer_already_attached", "the Load Balancer is already attached to a network")
	}
	n, err := p.networks.get(req.Network)
	if err != nil {
		return err
	}
	m, err := n.place(b.location, req.placement)
	if err != nil {
		return err
	}
	m.join(b)
	m.attaching, b.private = false, m
	return nil
}

func (b *balancer) detach(_ *project, req schema.LoadBalancerActionDetachFromNetworkRequest) error {
	if b.private == nil || b.private.network.id != req.Network {
		return notInNetwork()
	}
	b.private.leave()
	b.private = nil
	return nil
}
