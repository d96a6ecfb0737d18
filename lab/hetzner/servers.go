package hetzner

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"github.com/hkctl/hkctl/lab/internal/broadcast"
	"github.com/hkctl/hkctl/lab/machine"
)

type server struct {
	record
	serverType *serverType
	location   schema.Location
	image      *image
	diskGB     int
	userData   string
	hasKeys    bool
	backups    bool
	rescue     bool
	group      *placementGroup
	ipv4, ipv6 *primaryIP
	private    []*member
	// transition is the status during an action; otherwise the machine decides.
	transition string
	// ran is set once the machine has been powered on.
	ran atomic.Bool

	// turn orders the calls to the machine, and guards pushed.
	turn turn
	// pushed is what the machine was last told; nil while there is none.
	pushed *machine.Server
}

type wireServer struct {
	schema.Server
	PublicNet  wirePublicNet `json:"public_net"`
	ServerType *serverType   `json:"server_type"`
	Image      *wireImage    `json:"image"`
}

type wirePublicNet struct {
	IPv4        *schema.ServerPublicNetIPv4 `json:"ipv4"`
	IPv6        *schema.ServerPublicNetIPv6 `json:"ipv6"`
	FloatingIPs []int64                     `json:"floating_ips"`
	Firewalls   []schema.ServerFirewall     `json:"firewalls"`
}

func serverKind() kind[*server, wireServer] {
	return kind[*server, wireServer]{
		name:   "server",
		table:  func(p *project) *table[*server] { return &p.servers },
		render: (*project).renderServer,
		keep:   func(c *call, s *server) bool { return c.wants("status", c.statusOf(s)) },
		update: func(c *call, s *server) error {
			c.pushSoon(s) // Its labels select firewalls and load balancers.
			return nil
		},
	}
}

func mountServers(r routes) {
	k := serverKind()
	k.mount(r)
	r["POST /servers"] = withBody(createServer)
	r["DELETE /servers/{id}"] = k.on(func(c *call, s *server) (reply, error) {
		if err := s.checkDeletable(); err != nil {
			return refuse(err)
		}
		return replyOK(object{"action": c.deleteServer(s)})
	})
}

func (p *project) statusOf(s *server) string {
	switch {
	case s.transition != "":
		return s.transition
	case p.machines.Running(s.id):
		return "running"
	default:
		return "off"
	}
}

func (p *project) checkOff(s *server) error {
	if p.statusOf(s) != "off" {
		return fail("server_not_stopped", "the server must be stopped first")
	}
	return nil
}

func (s *server) isPublic() bool { return s.ipv4 != nil || s.ipv6 != nil }

func (p *project) volumesOf(s *server) []*volume {
	return filter(p.volumes.rows, func(v *volume) bool { return v.server == s })
}

func (p *project) floatingIPsOf(s *server) []*floatingIP {
	return filter(p.floatingIPs.rows, func(f *floatingIP) bool { return f.server == s })
}

func (p *project) renderServer(s *server) wireServer {
	w := wireServer{ServerType: s.serverType, Server: schema.Server{
		ID: s.id, Name: s.name, Status: p.statusOf(s), Created: s.created, Location: s.location, Labels: s.labels,
		IncludedTraffic: includedTraffic, RescueEnabled: s.rescue, Locked: s.busy > 0, PrimaryDiskSize: s.diskGB,
		Protection:    schema.ServerProtection{Delete: s.protected, Rebuild: s.protected},
		Volumes:       collect(p.volumesOf(s), idOf),
		LoadBalancers: collect(filter(p.balancers.rows, func(b *balancer) bool { return b.hasTarget(s) }), idOf),
		// An address shows only once the attach action has ended.
		PrivateNet: collect(filter(s.private, func(m *member) bool { return !m.attaching }), func(m *member) schema.ServerPrivateNet {
			return schema.ServerPrivateNet{Network: m.network.id, IP: m.ip.String(), AliasIPs: collect(m.aliases, netip.Addr.String), MACAddress: m.mac()}
		}),
	}}
	w.PublicNet.FloatingIPs = collect(p.floatingIPsOf(s), idOf)
	w.PublicNet.Firewalls = collect(p.firewallsOf(s), func(f *firewall) schema.ServerFirewall {
		return schema.ServerFirewall{ID: f.id, Status: "applied"}
	})
	if s.ipv4 != nil {
		w.PublicNet.IPv4 = &schema.ServerPublicNetIPv4{ID: s.ipv4.id, IP: s.ipv4.address.String(), DNSPtr: s.ipv4.address.reverseName()}
	}
	if s.ipv6 != nil {
		w.PublicNet.IPv6 = &schema.ServerPublicNetIPv6{ID: s.ipv6.id, IP: s.ipv6.address.String()}
		for _, record := range s.ipv6.address.reverseRecords() {
			w.PublicNet.IPv6.DNSPtr = append(w.PublicNet.IPv6.DNSPtr, schema.ServerPublicNetIPv6DNSPtr(record))
		}
	}
	if _, exists := p.images.byID[s.image.id]; exists {
		w.Image = new(p.renderImage(s.image))
	}
	if s.backups {
		w.BackupWindow = new("22-02")
	}
	if s.group != nil {
		w.PlacementGroup = new(p.renderGroup(s.group))
	}
	return w
}

func (p *project) machineOf(s *server) machine.Server {
	m := machine.Server{
		ID: s.id, Name: s.name, Arch: s.serverType.arch(), Location: s.location.Name, UserData: s.userData,
		Cores: s.serverType.Cores, MemoryGB: int(s.serverType.Memory), DiskGB: s.diskGB,
		Image:     machine.Image{ID: s.image.id, OS: s.image.os, Baked: s.image.baked},
		PublicMAC: fmt.Sprintf("96:00:01:%02x:%02x:%02x", byte(s.id>>16), byte(s.id>>8), byte(s.id)),
		Private:   collect(s.private, (*member).asInterface),
		Firewall:  p.filterOf(s),
		Volumes: collect(p.volumesOf(s), func(v *volume) machine.Volume {
			return machine.Volume{ID: v.id, SizeGB: v.sizeGB, Device: v.device(), Format: valueOr(v.format, "")}
		}),
	}
	if s.ipv4 != nil {
		m.PublicIPv4 = s.ipv4.address.Addr()
		// A reused address keeps its MAC, so that no neighbour's cache goes stale.
		b := m.PublicIPv4.As4()
		m.PublicMAC = fmt.Sprintf("96:00:00:%02x:%02x:%02x", b[1], b[2], b[3])
	}
	if s.ipv6 != nil {
		m.PublicIPv6 = s.ipv6.address.Prefix
	}
	for _, f := range p.floatingIPsOf(s) {
		if f.address.Addr().Is4() {
			m.FloatingIPs = append(m.FloatingIPs, f.address.Addr())
		}
	}
	return m
}

func (p *project) deleteServer(s *server) *action {
	s.transition = "deleting"
	return p.start(job{
		command: "delete_server", locks: []resource{s},
		work: func(ctx context.Context) error { return p.dropMachine(ctx, s) },
		finish: func(err error) {
			s.transition = ""
			if err == nil {
				p.forgetServer(s)
			}
		},
	})
}

// forgetServer removes a server and frees what it held.
func (p *project) forgetServer(s *server) {
	p.servers.remove(s)
	for _, m := range s.private {
		m.leave()
	}
	for _, ip := range []*primaryIP{s.ipv4, s.ipv6} {
		p.releasePrimaryIP(ip)
	}
	if p.faults.slowDetach.take(s.name) {
		p.background(func(ctx context.Context) {
			broadcast.Sleep(ctx, slowDetach) // Only the API's closing cuts it short.
			p.locked(func() { p.detachFrom(s) })
		})
	} else {
		p.detachFrom(s)
	}
	for _, f := range p.firewalls.rows {
		delete(f.servers, s.id)
	}
	for _, b := range p.balancers.rows {
		b.targets = slices.DeleteFunc(b.targets, func(t target) bool { return t.server == s })
	}
	p.pushSoon()
}

// slowDetach stands for the time between a server's leaving the account and the end of its deletion.
const slowDetach = 30 * time.Second

func (p *project) detachFrom(s *server) {
	for _, v := range p.volumesOf(s) {
		v.server = nil
	}
	for _, f := range p.floatingIPsOf(s) {
		f.server = nil
	}
}
