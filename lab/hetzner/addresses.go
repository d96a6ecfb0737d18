package hetzner

import (
	"encoding/binary"
	"net/netip"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
)

const (
	ipv4 = "ipv4"
	ipv6 = "ipv6"
)

// address is a public IPv4 address, or an IPv6 /64.
type address struct{ netip.Prefix }

func (a address) family() string {
	if a.Addr().Is4() {
		return ipv4
	}
	return ipv6
}

func (a address) String() string {
	if a.Addr().Is4() {
		return a.Addr().String()
	}
	return a.Prefix.String()
}

func (a address) reverseName() string { return "static." + a.Addr().String() + ".clients.invalid" }

func (a address) reverseRecords() []schema.FloatingIPDNSPtr {
	if !a.Addr().Is4() {
		return []schema.FloatingIPDNSPtr{}
	}
	return []schema.FloatingIPDNSPtr{{IP: a.String(), DNSPtr: a.reverseName()}}
}

// addressPool hands out public addresses. Like Hetzner, it reuses freed ones.
type addressPool struct {
	prefix   netip.Prefix
	taken    map[netip.Addr]bool
	lastIPv6 uint32
}

func (p *addressPool) take(family string) address {
	if family == ipv6 {
		p.lastIPv6++
		b := netip.MustParseAddr("2001:db8::").As16()
		binary.BigEndian.PutUint32(b[4:], p.lastIPv6)
		return address{netip.PrefixFrom(netip.AddrFrom16(b), 64)}
	}
	b := p.prefix.Addr().As4()
	b[2] = 1 // The first /24 is the backend's.
	ip := netip.AddrFrom4(b)
	for last := b[3]; last == 0 || last == 255 || p.taken[ip]; last = ip.As4()[3] {
		ip = ip.Next()
	}
	p.taken[ip] = true
	return address{netip.PrefixFrom(ip, 32)}
}

// checkRoom refuses an IPv4 address once the /16 is used up.
func (p *addressPool) checkRoom() error {
	if len(p.taken) >= 255*254 {
		return overLimit("primary_ip_limit")
	}
	return nil
}

func (p *addressPool) release(a address) { delete(p.taken, a.Addr()) }

func checkFamily(family string) error {
	if family != ipv4 && family != ipv6 {
		return invalid("type", "must be ipv4 or ipv6")
	}
	return nil
}

// homeOf resolves a request that names either a server or a location.
func (p *project) homeOf(serverID *int64, location string) (*server, schema.Location, error) {
	if serverID == nil {
		l, err := p.catalogue.location(location)
		return nil, l, err
	}
	s, err := p.servers.get(*serverID)
	if err != nil {
		return nil, schema.Location{}, err
	}
	return s, s.location, s.checkIdle()
}

func idOrNil(s *server) *int64 {
	if s == nil {
		return nil
	}
	return &s.id
}

// present lists the servers that are not nil, as resources.
func present(servers ...*server) []resource {
	return collect(filter(servers, func(s *server) bool { return s != nil }), func(s *server) resource { return s })
}
