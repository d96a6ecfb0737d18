package systemd

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"github.com/hkctl/hkctl/lab/machine"
)

const privateMTU = 1450

// network is a private network: a router in a namespace of its own, so that networks with the
// same range stay apart. As at Hetzner, members share no link; everything goes by the gateway.
type network struct {
	ns *netns

	mu      sync.Mutex
	spec    machine.Network
	members map[string][]netip.Addr // By link; a member's own address comes first.
}

// SetNetwork implements [machine.Machines].
func (b *Backend) SetNetwork(_ context.Context, spec machine.Network) error {
	n, err := b.network(spec.ID)
	if err != nil {
		ns, err := newRouter(spec.Gateway().String())
		if err != nil {
			return err
		}
		n = &network{ns: ns, members: map[string][]netip.Addr{}}
		b.mu.Lock()
		b.networks[spec.ID] = n
		b.mu.Unlock()
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.spec = spec
	return n.ns.ip(append([]string{"route flush proto static"}, n.routes()...)...)
}

// DeleteNetwork implements [machine.Machines].
func (b *Backend) DeleteNetwork(_ context.Context, id int64) error {
	if n, ok := take(b, b.networks, id); ok {
		n.ns.close()
	}
	return nil
}

func (b *Backend) network(id int64) (*network, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if n, ok := b.networks[id]; ok {
		return n, nil
	}
	return nil, fmt.Errorf("no network has ID %d", id)
}

// routes returns the ip commands for those of the network's routes whose gateway is plugged in.
func (n *network) routes() []string {
	var commands []string
	for _, r := range n.spec.Routes {
		for link, addresses := range n.members {
			if slices.Contains(addresses, r.Gateway) {
				commands = append(commands, fmt.Sprintf("route replace %s via %s dev %s onlink proto static", r.Destination, addresses[0], link))
			}
		}
	}
	return commands
}

// join plugs a machine in, and returns the network as it is now.
func (n *network) join(link string, to *netns, name string, nic machine.Interface) (machine.Network, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	commands := []string{addCable(link, to, name, nic.MAC, privateMTU), "link set " + link + " up"}
	n.members[link] = nil
	return n.spec, n.ns.ip(commands...)
}

// assign routes a member's address and aliases to it.
func (n *network) assign(link string, nic machine.Interface) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	addresses := append([]netip.Addr{nic.IP}, nic.Aliases...)
	if slices.Equal(addresses, n.members[link]) {
		return nil
	}
	n.members[link] = addresses
	commands := []string{"route flush dev " + link}
	for _, ip := range addresses {
		commands = append(commands, fmt.Sprintf("route replace %s dev %s", ip, link))
	}
	return n.ns.ip(append(commands, n.routes()...)...)
}

func (n *network) leave(link string) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.members, link)
	return unplug(n.ns, link)
}

// privateLink is a running machine's interface on one private network.
type privateLink struct {
	network *network
	name    string
	address netip.Addr
	filter  string
	// lease holds the commands that DHCP would run, until they have been run.
	lease []string
}

// wirePrivate makes the private interfaces match the server.
func (g *guest) wirePrivate() error {
	wanted := g.server.Private
	if g.trouble.noInterface {
		wanted = nil
	}
	for id, link := range g.boot.private {
		if !slices.ContainsFunc(wanted, func(nic machine.Interface) bool { return nic.NetworkID == id && nic.IP == link.address }) {
			if err := g.unplugPrivate(id); err != nil {
				return err
			}
		}
	}
	var err error
	for _, nic := range wanted {
		err = errors.Join(err, g.plugPrivate(nic))
	}
	return err
}

func (g *guest) plugPrivate(nic machine.Interface) error {
	link := g.boot.private[nic.NetworkID]
	if link == nil {
		n, err := g.lab.network(nic.NetworkID)
		if err != nil {
			return err
		}
		link = &privateLink{network: n, name: g.freeSlot(), address: nic.IP, filter: filterScript(g.key, machine.Firewall{}, drops{})}
		g.boot.private[nic.NetworkID] = link
		spec, err := n.join(g.key, g.boot.ns, link.name, nic)
		if err != nil {
			return err
		}
		// Hetzner's DHCP gives a /32 and the network's range, and no default route.
		link.lease = []string{
			fmt.Sprintf("address replace %s/32 dev %s", nic.IP, link.name),
			"link set " + link.name + " up",
			fmt.Sprintf("route replace %s dev %s scope link", spec.Gateway(), link.name),
			fmt.Sprintf("route replace %s via %s dev %s", spec.Range, spec.Gateway(), link.name),
		}
	}
	if filter := filterScript(g.key, machine.Firewall{}, g.trouble.privateDrops()); filter != link.filter {
		if err := link.network.ns.nft(filter); err != nil {
			return err
		}
		link.filter = filter
	}
	if err := link.network.assign(g.key, nic); err != nil {
		return err
	}
	if link.lease == nil || g.trouble.noLease {
		return nil
	}
	lease := link.lease
	link.lease = nil
	return g.boot.ns.ip(lease...)
}

// freeSlot names a new interface as Hetzner's current server types do: enp7s0, then enp8s0.
func (g *guest) freeSlot() string {
	for slot := 7; ; slot++ {
		name, taken := fmt.Sprintf("enp%ds0", slot), false
		for _, link := range g.boot.private {
			taken = taken || link.name == name
		}
		if !taken {
			return name
		}
	}
}

func (g *guest) unplugPrivate(networkID int64) error {
	link := g.boot.private[networkID]
	delete(g.boot.private, networkID)
	return link.network.leave(g.key)
}
