// Package vnet is the network between sim machines. It lives in memory, gives
// each connection the source address that Hetzner would, and honours firewalls
// and partitions. It never dials a real address.
package vnet

import (
	"context"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/hkctl/hkctl/lab/internal/broadcast"
	"github.com/hkctl/hkctl/lab/machine"
)

// Options configures a Network.
type Options struct {
	// PublicRange is a /16 of loopback addresses.
	PublicRange netip.Prefix
	// RealPorts are the ports that, on a public address, also get a real
	// listener, so that other processes reach them as the Operator.
	RealPorts []uint16
	// OnLocalhost puts the services on 127.0.0.1, for other processes and for every host alike.
	OnLocalhost bool
}

// Network joins hosts, private networks and load balancers.
type Network struct {
	// Services is the host of the lab's HTTP services, and Operator the user's own.
	Services, Operator *Host

	options Options
	ctx     context.Context
	cancel  context.CancelFunc
	work    sync.WaitGroup
	// healed wakes whatever waits for a broken link.
	healed broadcast.Signal

	mu        sync.RWMutex
	hosts     map[endpoint]*Host
	networks  map[int64]machine.Network
	balancers map[int64]*balancer
}

// endpoint is an address in a private network, or a public one in network 0.
type endpoint struct {
	network int64
	address netip.Addr
}

// Guest is what the network needs to know of a machine's operating system.
type Guest interface {
	// Holds reports whether an address is configured on an interface that is up.
	Holds(netip.Addr) bool
	HasDefaultRoute() bool
	// Masquerades reports whether the machine acts as a NAT router.
	Masquerades() bool
	// Answers reports whether a modelled service, with no listener, has the port open.
	Answers(port uint16) bool
}

// New returns a network with no machines. Close ends it. One with real ports
// claims its range, and fails if another process has.
func New(options Options) (*Network, error) {
	n := &Network{options: options, hosts: map[endpoint]*Host{}, networks: map[int64]machine.Network{}, balancers: map[int64]*balancer{}}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	first := options.PublicRange.Addr().Next()
	n.Services, n.Operator = n.outsider(first), n.outsider(first.Next())
	if len(options.RealPorts) > 0 {
		if _, err := n.openFront(netip.AddrPortFrom(first, options.RealPorts[0])); err != nil {
			n.cancel()
			return nil, err
		}
	}
	return n, nil
}

func (n *Network) outsider(address netip.Addr) *Host {
	h := n.Add(wellConfigured{})
	h.Configure(machine.Server{PublicIPv4: address})
	h.SetPower(true)
	return h
}

type wellConfigured struct{}

func (wellConfigured) Holds(netip.Addr) bool { return true }
func (wellConfigured) HasDefaultRoute() bool { return true }
func (wellConfigured) Masquerades() bool     { return false }
func (wellConfigured) Answers(uint16) bool   { return false }

// Close shuts the real listeners and their connections.
func (n *Network) Close() {
	n.cancel()
	n.work.Wait()
}

// SetNetwork creates or changes a private network.
func (n *Network) SetNetwork(network machine.Network) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.networks[network.ID] = network
}

// DeleteNetwork removes a private network.
func (n *Network) DeleteNetwork(id int64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.networks, id)
}

// Private returns a private network, or the zero one.
func (n *Network) Private(id int64) machine.Network {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return n.networks[id]
}

func (n *Network) hostAt(at endpoint) *Host {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return n.hosts[at]
}

// Host is one machine's, or one load balancer's, place on the network.
type Host struct {
	network *Network
	guest   Guest
	spec    atomic.Pointer[machine.Server]
	// balancer is set for a load balancer.
	balancer atomic.Pointer[machine.LoadBalancer]

	powered, cutOff, privateCutOff, unplugged atomic.Bool
	lastPort                                  atomic.Uint32

	mu        sync.Mutex
	listeners map[uint16]*listener
}

// Add returns a host that is off and has no address.
func (n *Network) Add(guest Guest) *Host {
	h := &Host{network: n, guest: guest, listeners: map[uint16]*listener{}}
	h.spec.Store(&machine.Server{})
	return h
}

// Guest returns what the host was added with.
func (h *Host) Guest() Guest { return h.guest }

// Configure gives the host a server's addresses and firewall. The zero server takes them all away.
func (h *Host) Configure(s machine.Server) {
	n := h.network
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, at := range endpointsOf(*h.spec.Swap(&s)) {
		if n.hosts[at] == h {
			delete(n.hosts, at)
		}
	}
	for _, at := range endpointsOf(s) {
		n.hosts[at] = h
	}
}

func endpointsOf(s machine.Server) []endpoint {
	var all []endpoint
	if s.PublicIPv4.IsValid() {
		all = append(all, endpoint{0, s.PublicIPv4})
	}
	for _, ip := range s.FloatingIPs {
		all = append(all, endpoint{0, ip})
	}
	for _, card := range s.Private {
		for _, ip := range append([]netip.Addr{card.IP}, card.Aliases...) {
			all = append(all, endpoint{card.NetworkID, ip})
		}
	}
	return all
}

// SetPower turns the host on or off. One that is off sends nothing, not even a reset.
func (h *Host) SetPower(on bool) { h.set(&h.powered, on) }

// Partition drops all of the host's traffic, or ends that.
func (h *Host) Partition(cut bool) { h.set(&h.cutOff, cut) }

// PartitionPrivate drops the host's private traffic, or ends that.
func (h *Host) PartitionPrivate(cut bool) { h.set(&h.privateCutOff, cut) }

// Unplug says that the host has lost its private interfaces, or has them again.
func (h *Host) Unplug(unplugged bool) { h.set(&h.unplugged, unplugged) }

func (h *Host) set(flag *atomic.Bool, value bool) {
	flag.Store(value)
	h.network.healed.Notify()
}

// Linked reports whether packets pass between two hosts, over their private or public interfaces.
func (h *Host) Linked(other *Host, private bool) bool {
	return h == other || h.online(private) && other.online(private)
}

func (h *Host) online(private bool) bool {
	return h.powered.Load() && !h.cutOff.Load() && (!private || !h.privateCutOff.Load() && !h.unplugged.Load())
}
