package hetzner

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"github.com/hkctl/hkctl/lab/internal/broadcast"
)

// healthInterval is far shorter than Hetzner's, so that rehearsals are quick.
const healthInterval = time.Second

// target is one server, a dedicated server's address, or else every server that a selector matches.
type target struct {
	ip       netip.Addr
	server   *server
	selector selector
	private  bool
}

type wireTarget struct {
	Type          string                                  `json:"type"`
	Server        *schema.LoadBalancerTargetServer        `json:"server,omitempty"`
	LabelSelector *schema.LoadBalancerTargetLabelSelector `json:"label_selector,omitempty"`
	IP            *schema.LoadBalancerTargetIP            `json:"ip,omitempty"`
	UsePrivateIP  bool                                    `json:"use_private_ip"`
	Health        []targetHealth                          `json:"health_status,omitempty"`
	Targets       []wireTarget                            `json:"targets,omitempty"`
}

type targetHealth struct {
	ListenPort uint16 `json:"listen_port"`
	Status     string `json:"status"`
}

func (t target) covers(s *server) bool {
	return t.server == s || t.server == nil && !t.ip.IsValid() && t.selector.matches(s.labels)
}

func (b *balancer) hasTarget(s *server) bool {
	return slices.ContainsFunc(b.targets, func(t target) bool { return t.covers(s) })
}

func (b *balancer) targetIndex(t target) int {
	return slices.IndexFunc(b.targets, func(other target) bool {
		return other.server == t.server && other.ip == t.ip && other.selector.text == t.selector.text
	})
}

func (p *project) countTargets(b *balancer) int {
	return len(filter(p.servers.rows, b.hasTarget)) + len(filter(b.targets, func(t target) bool { return t.ip.IsValid() }))
}

func (p *project) parseTarget(w wireTarget) (t target, err error) {
	t.private = w.UsePrivateIP
	switch {
	case w.Type == "server" && w.Server != nil:
		t.server, err = p.servers.get(w.Server.ID)
	case w.Type == "label_selector" && w.LabelSelector != nil && w.LabelSelector.Selector != "":
		t.selector, err = parseSelector(w.LabelSelector.Selector)
	case w.Type == "ip" && w.IP != nil:
		if t.ip, err = netip.ParseAddr(w.IP.IP); err != nil {
			err = invalid("ip", "must be an IP address")
		}
	default:
		err = invalid("type", "must be server, label_selector or ip, with its object")
	}
	return t, err
}

func (b *balancer) addTarget(p *project, w wireTarget) error {
	t, err := p.parseTarget(w)
	switch {
	case err != nil:
		return err
	case b.targetIndex(t) >= 0:
		return fail("target_already_defined", "the target is already defined")
	case t.private && b.private == nil:
		return notInNetwork()
	case t.server != nil:
		if err := b.checkServerTarget(p, t); err != nil {
			return err
		}
	case t.ip.IsValid():
		if err := b.checkIPTarget(p, t.ip); err != nil {
			return err
		}
	}
	b.targets = append(b.targets, t)
	return nil
}

func (b *balancer) checkIPTarget(p *project, ip netip.Addr) error {
	onVSwitch := b.private != nil && b.private.network.vSwitchSubnet().Contains(ip)
	switch {
	case !onVSwitch && (p.options.Dedicated == nil || !p.options.Dedicated(ip)):
		return fail("ip_not_owned", "only the owner's dedicated servers can be IP targets")
	case b.location.NetworkZone != "eu-central":
		return invalid("ip", "only a Load Balancer in eu-central can have IP targets")
	case p.countTargets(b) >= b.balancerType.MaxTargets:
		return fail("max_targets_reached", "the Load Balancer has its %d targets", b.balancerType.MaxTargets)
	}
	return nil
}

func (b *balancer) checkServerTarget(p *project, t target) error {
	_, reachable := b.addressOfTarget(t.server, t.private)
	switch {
	case t.server.location.NetworkZone != b.location.NetworkZone:
		return invalid("server", "is in another network zone")
	case !reachable && t.private:
		return fail("server_not_attached_to_network", "the server is not in the Load Balancer's network")
	case !reachable:
		return fail("missing_ipv4", "the server has no public IPv4 address")
	case p.countTargets(b) >= b.balancerType.MaxTargets:
		return fail("max_targets_reached", "the Load Balancer has its %d targets", b.balancerType.MaxTargets)
	}
	return nil
}

func (b *balancer) removeTarget(p *project, w wireTarget) error {
	t, err := p.parseTarget(w)
	if err != nil {
		return err
	}
	i := b.targetIndex(t)
	if i < 0 {
		return fail("not_found", "target not found")
	}
	b.targets = slices.Delete(b.targets, i, i+1)
	return nil
}

func (b *balancer) addressOfTarget(s *server, private bool) (netip.Addr, bool) {
	if !private && s.ipv4 != nil {
		return s.ipv4.address.Addr(), true
	}
	if private && b.private != nil {
		if m, err := memberIn(s.private, b.private.network.id); err == nil {
			return m.ip, true
		}
	}
	return netip.Addr{}, false
}

// targetAddresses lists where traffic goes. Matches beyond the type's limit get none.
func (p *project) targetAddresses(b *balancer) []netip.Addr {
	var all []netip.Addr
	for _, t := range b.targets {
		if t.ip.IsValid() {
			all = append(all, t.ip)
		}
		for _, s := range filter(p.servers.rows, t.covers) {
			if ip, ok := b.addressOfTarget(s, t.private); ok && len(all) < b.balancerType.MaxTargets && !slices.Contains(all, ip) {
				all = append(all, ip)
			}
		}
	}
	return all
}

func (p *project) renderTarget(b *balancer, t target) wireTarget {
	if t.ip.IsValid() {
		return wireTarget{Type: "ip", IP: &schema.LoadBalancerTargetIP{IP: t.ip.String()}, Health: b.healthOf(t.ip)}
	}
	if t.server == nil {
		return wireTarget{
			Type: "label_selector", UsePrivateIP: t.private, LabelSelector: &schema.LoadBalancerTargetLabelSelector{Selector: t.selector.text},
			Targets: collect(filter(p.servers.rows, t.covers), func(s *server) wireTarget {
				return p.renderTarget(b, target{server: s, private: t.private})
			}),
		}
	}
	ip, _ := b.addressOfTarget(t.server, t.private)
	return wireTarget{Type: "server", UsePrivateIP: t.private, Server: &schema.LoadBalancerTargetServer{ID: t.server.id}, Health: b.healthOf(ip)}
}

func (b *balancer) healthOf(ip netip.Addr) []targetHealth {
	return collect(b.services, func(s service) targetHealth {
		switch healthy, known := b.health[netip.AddrPortFrom(ip, s.HealthCheck.Port)]; {
		case healthy:
			return targetHealth{s.ListenPort, "healthy"}
		case known:
			return targetHealth{s.ListenPort, "unhealthy"}
		default:
			return targetHealth{s.ListenPort, "unknown"}
		}
	})
}

// watchHealth checks a load balancer's targets for as long as it exists.
func (p *project) watchHealth(ctx context.Context, b *balancer) {
	for exists := true; exists && broadcast.Sleep(ctx, healthInterval); {
		var checks []netip.AddrPort
		p.locked(func() {
			if _, exists = p.balancers.byID[b.id]; !exists {
				return
			}
			for _, ip := range b.pushed.Targets {
				for _, s := range b.pushed.Services {
					checks = append(checks, netip.AddrPortFrom(ip, s.HealthPort))
				}
			}
		})
		passed := make([]bool, len(checks))
		var probes sync.WaitGroup
		for i, check := range checks {
			probes.Go(func() { passed[i] = p.machines.Healthy(ctx, b.id, check) })
		}
		probes.Wait()
		health := map[netip.AddrPort]bool{}
		for i, check := range checks {
			health[check] = passed[i]
		}
		p.locked(func() { b.health = health })
	}
}
