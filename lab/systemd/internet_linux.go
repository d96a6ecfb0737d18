package systemd

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/hkctl/hkctl/lab/machine"
)

const (
	// publicRange is set aside for testing (RFC 2544), so no real host has one of its addresses.
	publicRange = "198.18.0.0/16"
	// servicesAddress has the lab's services and its resolver.
	servicesAddress = "198.18.0.1"
	// operatorAddress is where machines see the user's command connect from.
	operatorAddress = "198.18.0.2"
	// hetznerResolver is answered here too, for nodes that are told of it by its real address.
	hetznerResolver = "185.12.64.1"
	// publicGateway is the one that every Hetzner server uses.
	publicGateway = "172.31.1.1"
)

// internet is the lab's own namespace. It routes between the machines' public interfaces, and
// holds the lab's services and the user's command. It has no link to the host.
type internet struct {
	ns        *netns
	resolvers []net.PacketConn
}

func newInternet() (*internet, error) {
	ns, err := newRouter(servicesAddress, operatorAddress, publicGateway, hetznerResolver)
	if err != nil {
		return nil, err
	}
	i := &internet{ns: ns}
	for _, address := range []string{servicesAddress, hetznerResolver} {
		var resolver net.PacketConn
		if err := ns.do(func() (err error) {
			resolver, err = net.ListenPacket("udp", address+":53")
			return err
		}); err != nil {
			i.close()
			return nil, err
		}
		i.resolvers = append(i.resolvers, resolver)
		go serveDNS(resolver)
	}
	return i, nil
}

func (i *internet) close() {
	for _, resolver := range i.resolvers {
		resolver.Close()
	}
	i.ns.evict()
	i.ns.close()
}

// newRouter makes a namespace that owns some addresses and forwards between its links. Like
// Hetzner, it drops a packet whose source address is not routed to the sender.
func newRouter(addresses ...string) (*netns, error) {
	ns, err := newNetns()
	if err != nil {
		return nil, err
	}
	commands := []string{"link set lo up"}
	for _, address := range addresses {
		commands = append(commands, "address add "+address+"/32 dev lo")
	}
	if err := errors.Join(ns.ip(commands...), ns.sysctl("ipv4/ip_forward=1", "ipv4/conf/all/rp_filter=1", "ipv4/conf/default/rp_filter=1",
		"ipv4/conf/all/send_redirects=0", "ipv4/conf/default/send_redirects=0", "ipv6/conf/default/disable_ipv6=1")); err != nil {
		ns.close()
		return nil, err
	}
	return ns, nil
}

// publicLink is what a running machine has on the internet. The zero value is no link.
type publicLink struct {
	address  netip.Addr
	floating []netip.Addr
	filter   string
}

// wirePublic makes the public interface, its firewall and its floating IPs match the server.
func (g *guest) wirePublic() error {
	link, s, internet := &g.boot.public, g.server, g.lab.internet.ns
	if link.address != s.PublicIPv4 {
		if err := g.unplugPublic(); err != nil {
			return err
		}
	}
	if !s.PublicIPv4.IsValid() {
		return nil
	}
	if filter := filterScript(g.key, s.Firewall, g.trouble.publicDrops()); filter != link.filter {
		if err := internet.nft(filter); err != nil {
			return err
		}
		link.filter = filter
	}
	if !link.address.IsValid() {
		if err := g.plugPublic(); err != nil {
			return err
		}
	}
	for _, ip := range link.floating {
		if !slices.Contains(s.FloatingIPs, ip) {
			_ = internet.ip(fmt.Sprintf("route del %s dev %s", ip, g.key)) // It may have moved to another machine already.
		}
	}
	for _, ip := range s.FloatingIPs {
		if !slices.Contains(link.floating, ip) {
			if err := internet.ip(fmt.Sprintf("route replace %s via %s dev %s src %s", ip, s.PublicIPv4, g.key, operatorAddress)); err != nil {
				return err
			}
		}
	}
	link.floating = slices.Clone(s.FloatingIPs)
	return nil
}

func (g *guest) plugPublic() error {
	s := g.server
	card, gateway := s.PublicInterface(), s.PublicGateway()
	if err := g.lab.internet.ns.ip(
		addCable(g.key, g.boot.ns, card, s.PublicMAC, 1500),
		"link set "+g.key+" up",
		fmt.Sprintf("route replace %s dev %s src %s", s.PublicIPv4, g.key, operatorAddress),
	); err != nil {
		return err
	}
	g.boot.public.address = s.PublicIPv4
	return g.boot.ns.ip(
		fmt.Sprintf("address add %s/32 dev %s", s.PublicIPv4, card),
		"link set "+card+" up",
		fmt.Sprintf("route add %s dev %s scope link", gateway, card),
		fmt.Sprintf("route add default via %s dev %s", gateway, card),
	)
}

func (g *guest) unplugPublic() error {
	if !g.boot.public.address.IsValid() {
		return nil
	}
	g.boot.public = publicLink{}
	return unplug(g.lab.internet.ns, g.key)
}

// addCable is the ip command that joins a router's link to an interface of a machine.
func addCable(link string, machine *netns, name, mac string, mtu int) string {
	if mac != "" {
		mac = " address " + mac
	}
	return fmt.Sprintf("link add %s mtu %d type veth peer name %s%s mtu %d netns %s", link, mtu, name, mac, mtu, machine.path())
}

// unplug removes a router's link to a machine, and the filter on it.
func unplug(router *netns, link string) error {
	_ = router.ip("link del " + link) // The machine may have deleted its own end, and so this one.
	return router.nft(filterScript(link, machine.Firewall{}, drops{}))
}

// wire makes a running machine's interfaces match its server.
func (g *guest) wire() error { return errors.Join(g.wirePublic(), g.wirePrivate()) }

func (g *guest) unwire() error {
	err := g.unplugPublic()
	for id := range g.boot.private {
		err = errors.Join(err, g.unplugPrivate(id))
	}
	return err
}
