package vnet

import (
	"errors"
	"net/netip"
	"slices"
	"syscall"

	"github.com/hkctl/hkctl/lab/machine"
)

// ErrDropped says that a connection attempt would get no answer at all.
var ErrDropped = errors.New("i/o timeout")

// Path is the way to an open port.
type Path struct {
	To   *Host
	Port uint16
	// Source is the address that To sees, and Destination its own.
	Source, Destination netip.Addr

	hops []hop
}

type hop struct {
	from, to *Host
	private  bool
}

// Up reports whether packets still pass. Firewalls are stateful, so only links count.
func (p Path) Up() bool {
	return !slices.ContainsFunc(p.hops, func(h hop) bool { return !h.from.Linked(h.to, h.private) })
}

func localhost() netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, 1}) }

// Route finds what would answer a TCP connection from this host. It fails with
// ErrDropped, or with the errno that a dial would get at once.
func (h *Host) Route(to netip.AddrPort) (Path, error) {
	path, err := h.reach(to)
	switch {
	case err != nil:
		return path, err
	case !path.Up():
		return path, ErrDropped
	case path.To.balancer.Load() != nil:
		return path.throughBalancer()
	case path.To.listenerOn(path.Port) == nil && !path.To.guest.Answers(path.Port):
		return path, syscall.ECONNREFUSED
	}
	return path, nil
}

func (h *Host) reach(to netip.AddrPort) (Path, error) {
	ip, spec := to.Addr(), h.spec.Load()
	path := Path{To: h, Port: to.Port(), Source: ip, Destination: ip}
	if !ip.Is4() {
		return path, syscall.ENETUNREACH
	}
	if services := h.network.Services; h.network.options.OnLocalhost && ip == localhost() && services.listenerOn(to.Port()) != nil {
		path.Destination = services.spec.Load().PublicIPv4
		return h.reachPublic(path)
	}
	if ip == localhost() || ip == spec.PublicIPv4 {
		return path, nil
	}
	for _, card := range h.privateCards() {
		if !h.network.Private(card.NetworkID).Range.Contains(ip) || !h.guest.Holds(card.IP) {
			continue
		}
		path.Source, path.To = card.IP, h.network.memberAt(card.NetworkID, ip)
		if path.To == nil || !path.To.guest.Holds(ip) {
			return path, ErrDropped
		}
		path.hops = []hop{{h, path.To, true}}
		return path, nil
	}
	return h.reachPublic(path)
}

func (h *Host) reachPublic(path Path) (Path, error) {
	if !h.guest.HasDefaultRoute() {
		return path, syscall.ENETUNREACH
	}
	exit := h
	if !h.spec.Load().PublicIPv4.IsValid() {
		if exit = h.natRouter(); exit == nil {
			return path, ErrDropped
		}
		path.hops = []hop{{h, exit, true}}
	}
	sender := exit.spec.Load()
	path.Source, path.To = sender.PublicIPv4, h.network.hostAt(endpoint{0, path.Destination})
	if path.To == nil || !path.To.guest.Holds(path.Destination) {
		return path, ErrDropped
	}
	// The lab's services stand for HTTPS sites.
	outPort := path.Port
	if path.To == h.network.Services {
		outPort = 443
	}
	firewall := path.To.spec.Load().Firewall
	// The user's machine also knows itself as localhost.
	admitted := firewall.AllowsIn("tcp", path.Source, path.Port) || h == h.network.Operator && firewall.AllowsIn("tcp", localhost(), path.Port)
	if !admitted || !sender.Firewall.AllowsOut("tcp", path.Destination, outPort) {
		return path, ErrDropped
	}
	path.hops = append(path.hops, hop{exit, path.To, false})
	return path, nil
}

// natRouter returns the member that a private network's default route leads to, if it does its job.
func (h *Host) natRouter() *Host {
	for _, card := range h.spec.Load().Private {
		for _, route := range h.network.Private(card.NetworkID).Routes {
			router := h.network.hostAt(endpoint{card.NetworkID, route.Gateway})
			if route.Destination.Bits() == 0 && router != nil && router.spec.Load().PublicIPv4.IsValid() && router.guest.Masquerades() {
				return router
			}
		}
	}
	return nil
}

func (p Path) throughBalancer() (Path, error) {
	lb := p.To.balancer.Load()
	i := slices.IndexFunc(lb.Services, func(s machine.Service) bool { return s.ListenPort == p.Port })
	if i < 0 {
		return p, ErrDropped
	}
	turn := int(p.To.lastPort.Add(1))
	for offset := range lb.Targets {
		target := lb.Targets[(turn+offset)%len(lb.Targets)]
		if _, err := p.To.Route(netip.AddrPortFrom(target, lb.Services[i].HealthPort)); err != nil {
			continue
		}
		onward, err := p.To.Route(netip.AddrPortFrom(target, lb.Services[i].DestinationPort))
		onward.hops = append(onward.hops, p.hops...)
		return onward, err
	}
	return p, syscall.ECONNRESET
}

// ReachesInternet reports whether the host could connect to an HTTPS site.
func (h *Host) ReachesInternet() bool {
	path, err := h.reach(netip.AddrPortFrom(h.network.Services.spec.Load().PublicIPv4, 443))
	return err == nil && path.Up()
}
