package hetzner

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"github.com/hkctl/hkctl/lab/machine"
)

const (
	maxNetworkMembers    = 100
	maxNetworksPerServer = 3
	maxAliases           = 5
)

// member is a server's or a load balancer's place in a network.
type member struct {
	network   *network
	owner     resource
	subnet    netip.Prefix
	ip        netip.Addr
	aliases   []netip.Addr
	attaching bool
}

// placement is what a caller may choose when attaching to a network.
type placement struct {
	IP      string   `json:"ip"`
	IPRange string   `json:"ip_range"`
	Aliases []string `json:"alias_ips"`
}

type attachRequest struct {
	Network int64 `json:"network"`
	placement
}

// place finds room for a new member, without taking it.
func (n *network) place(location schema.Location, want placement) (*member, error) {
	if len(n.members) >= maxNetworkMembers {
		return nil, overLimit("servers_per_network_limit")
	}
	subnets := filter(n.subnets, func(s subnet) bool { return s.zone == location.NetworkZone && s.kind != "vswitch" })
	if want.IPRange != "" {
		subnets = filter(subnets, func(s subnet) bool { return s.prefix.String() == want.IPRange })
		if len(subnets) == 0 {
			return nil, invalid("ip_range", "is not a subnet of the network")
		}
	}
	for _, s := range subnets {
		if ip, ok := n.freeAddress(s.prefix, want.IP); ok {
			m := &member{network: n, subnet: s.prefix, ip: ip, attaching: true}
			var err error
			m.aliases, err = n.checkAliases(m, want.Aliases)
			return m, err
		}
	}
	if want.IP != "" {
		return nil, fail("ip_not_available", "the IP %s is not available", want.IP)
	}
	return nil, fail("no_subnet_available", "no subnet or IP is available in network zone %s", location.NetworkZone)
}

func (n *network) freeAddress(subnet netip.Prefix, want string) (netip.Addr, bool) {
	if want != "" {
		ip, err := netip.ParseAddr(want)
		return ip, err == nil && n.isFree(subnet, ip)
	}
	for ip := subnet.Addr(); subnet.Contains(ip); ip = ip.Next() {
		if n.isFree(subnet, ip) {
			return ip, true
		}
	}
	return netip.Addr{}, false
}

func (n *network) isFree(subnet netip.Prefix, ip netip.Addr) bool {
	reserved := ip == subnet.Addr() || ip == lastOf(subnet) || ip == n.gateway() || ip == netip.MustParseAddr(publicGateway)
	return subnet.Contains(ip) && !reserved &&
		!slices.ContainsFunc(n.members, func(m *member) bool { return m.ip == ip || slices.Contains(m.aliases, ip) })
}

func (n *network) checkAliases(m *member, texts []string) ([]netip.Addr, error) {
	if len(texts) > maxAliases {
		return nil, invalid("alias_ips", "at most %d are allowed", maxAliases)
	}
	var aliases []netip.Addr
	for _, text := range texts {
		ip, err := netip.ParseAddr(text)
		if err != nil || ip == m.ip || !n.isFree(m.subnet, ip) && !slices.Contains(m.aliases, ip) {
			return nil, fail("ip_not_available", "the IP %s is not available", text)
		}
		aliases = append(aliases, ip)
	}
	return aliases, nil
}

func lastOf(p netip.Prefix) netip.Addr {
	b := p.Addr().As4()
	binary.BigEndian.PutUint32(b[:], binary.BigEndian.Uint32(b[:])|(1<<(32-p.Bits())-1))
	return netip.AddrFrom4(b)
}

func memberIn(members []*member, networkID int64) (*member, error) {
	for _, m := range members {
		if m.network.id == networkID {
			return m, nil
		}
	}
	return nil, fail("server_not_attached_to_network", "not attached to network %d", networkID)
}

func (m *member) join(owner resource) {
	m.owner = owner
	m.network.members = append(m.network.members, m)
}

func (m *member) leave() {
	m.network.members = slices.DeleteFunc(m.network.members, func(other *member) bool { return other == m })
}

func (m *member) mac() string {
	b := m.ip.As4()
	return fmt.Sprintf("86:%02x:%02x:%02x:%02x:%02x", byte(m.network.id>>8), byte(m.network.id), b[1], b[2], b[3])
}

func (m *member) asInterface() machine.Interface {
	return machine.Interface{NetworkID: m.network.id, IP: m.ip, Aliases: m.aliases, MAC: m.mac()}
}

func (m *member) render() schema.NetworkMember {
	status := "ok"
	if m.attaching {
		status = "attaching"
	}
	return schema.NetworkMember{
		Type: m.owner.base().kind, ID: idOf(m.owner), IP: m.ip.String(), Status: status,
		AliasIPs: collect(m.aliases, netip.Addr.String), Subnet: m.subnet.String(),
	}
}
