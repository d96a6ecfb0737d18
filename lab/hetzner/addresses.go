package hetzner

import (
	"cmp"
	"encoding/binary"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
)

const (
	ipv4 = "ipv4"
	ipv6 = "ipv6"
)

// address is a public IPv4 address, or an IPv6 /64.
type address struct {
	netip.Prefix
	// names are the reverse DNS names that have been set.
	names map[netip.Addr]string
}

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

func (a address) reverseName() string {
	return cmp.Or(a.names[a.Addr()], "static."+a.Addr().String()+".clients.invalid")
}

func (a address) reverseRecords() []schema.FloatingIPDNSPtr {
	if a.Addr().Is4() {
		return []schema.FloatingIPDNSPtr{{IP: a.String(), DNSPtr: a.reverseName()}}
	}
	return collect(slices.SortedFunc(maps.Keys(a.names), netip.Addr.Compare), func(ip netip.Addr) schema.FloatingIPDNSPtr {
		return schema.FloatingIPDNSPtr{IP: ip.String(), DNSPtr: a.names[ip]}
	})
}

// mountReverseDNS adds the action that names one of a resource's addresses.
func mountReverseDNS[T resource, Wire any](r routes, k kind[T, Wire], addresses func(T) []address) {
	mountAction(r, k, "change_dns_ptr", func(c *call, row T, req schema.ServerActionChangeDNSPtrRequest) (reply, error) {
		ip, _ := netip.ParseAddr(req.IP) // No range holds an invalid one.
		owners := filter(addresses(row), func(a address) bool { return a.Contains(ip) })
		switch {
		case len(owners) == 0:
			return refuse(invalid("ip", "is not an address of the %s", k.name))
		case req.DNSPtr == nil:
			delete(owners[0].names, ip)
		case !hostname.MatchString(*req.DNSPtr) || !strings.Contains(*req.DNSPtr, "."):
			return refuse(invalid("dns_ptr", "must be a fully qualified domain name"))
		default:
			owners[0].names[ip] = *req.DNSPtr
		}
		return replyAction(c.start(job{command: "change_dns_ptr", locks: []resource{row}}))
	})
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
		return address{netip.PrefixFrom(netip.AddrFrom16(b), 64), map[netip.Addr]string{}}
	}
	b := p.prefix.Addr().As4()
	b[2] = 1 // The first /24 is the backend's.
	ip := netip.AddrFrom4(b)
	for last := b[3]; last == 0 || last == 255 || p.taken[ip]; last = ip.As4()[3] {
		ip = ip.Next()
	}
	p.taken[ip] = true
	return address{netip.PrefixFrom(ip, 32), map[netip.Addr]string{}}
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
