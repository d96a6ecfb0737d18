package sim

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/agent/host"
	"github.com/hkctl/hkctl/agent/host/memhost"
	"github.com/hkctl/hkctl/lab/machine"
)

const (
	publicMTU  = 1500
	privateMTU = 1450
	firstSlot  = 7
)

func everywhere() netip.Prefix       { return netip.PrefixFrom(netip.IPv4Unspecified(), 0) }
func only(a netip.Addr) netip.Prefix { return netip.PrefixFrom(a, a.BitLen()) }

func privateInterface(index int) string { return fmt.Sprintf("enp%ds0", firstSlot+index) }

// configure plugs in and unplugs what has changed.
func (g *guest) configure(s machine.Server) {
	g.net.Configure(s)
	g.mu.Lock()
	defer g.mu.Unlock()
	old := g.spec
	g.spec = s
	g.moveVolumes(old.Volumes, s.Volumes)
	if old.PublicIPv4 != s.PublicIPv4 || old.PublicIPv6 != s.PublicIPv6 {
		g.plugPublic()
	}
	if !slices.EqualFunc(old.Private, s.Private, func(a, b machine.Interface) bool { return a.MAC == b.MAC }) {
		g.plugPrivate(len(old.Private))
	}
}

func (g *guest) plugPublic() {
	card := host.Interface{Name: g.spec.PublicInterface(), MAC: g.spec.PublicMAC, Up: true, MTU: publicMTU}
	if g.spec.PublicIPv4.IsValid() {
		card.Addresses = append(card.Addresses, only(g.spec.PublicIPv4))
	}
	if v6 := g.spec.PublicIPv6; v6.IsValid() {
		card.Addresses = append(card.Addresses, netip.PrefixFrom(v6.Addr().Next(), v6.Bits()))
	}
	if g.host.RemoveInterface(card.Name); len(card.Addresses) > 0 {
		g.host.AddInterface(card)
	}
}

// plugPrivate replaces the private interfaces, of which there were so many. The caller holds g.mu.
func (g *guest) plugPrivate(before int) {
	for i := range before {
		g.host.RemoveInterface(privateInterface(i))
	}
	if g.faults.noInterface {
		return
	}
	for i, private := range g.spec.Private {
		card := host.Interface{Name: privateInterface(i), MAC: private.MAC, MTU: publicMTU}
		if !g.faults.noLease {
			card.Up, card.MTU, card.Addresses = true, privateMTU, []netip.Prefix{only(private.IP)}
		}
		g.host.AddInterface(card)
	}
	g.addRoutes()
}

// addRoutes does what DHCP does. The caller holds g.mu.
func (g *guest) addRoutes() {
	through := func(name string, gateway netip.Addr, to netip.Prefix) {
		// An interface that is missing or down gets no lease.
		_ = g.host.Host().Network.AddRoute(host.Route{To: only(gateway), Interface: name})
		_ = g.host.Host().Network.AddRoute(host.Route{To: to, Gateway: gateway, Interface: name})
	}
	if g.spec.PublicIPv4.IsValid() {
		through(g.spec.PublicInterface(), g.spec.PublicGateway(), everywhere())
	}
	for i, private := range g.spec.Private {
		if network := g.backend.network.Private(private.NetworkID); network.Range.IsValid() {
			through(privateInterface(i), network.Gateway(), network.Range)
		}
	}
}

// moveVolumes attaches and detaches volumes, which keep their files. The caller holds g.mu.
func (g *guest) moveVolumes(before, after []machine.Volume) {
	b := g.backend
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, v := range before {
		if !slices.ContainsFunc(after, func(kept machine.Volume) bool { return kept.ID == v.ID }) {
			b.volumes[v.ID] = g.host.Unplug(v.Device)
		}
	}
	for _, v := range after {
		if disk, used := b.volumes[v.ID]; used && !g.host.Exists(v.Device) {
			g.host.Plug(v.Device, disk)
			delete(b.volumes, v.ID)
		} else if !g.host.Exists(v.Device) {
			g.host.AddDevice(v.Device, v.Format)
		}
	}
}

func (g *guest) defaultAddress() (address netip.Addr) {
	g.locked(func() {
		if address = g.spec.PublicIPv4; !address.IsValid() && len(g.spec.Private) > 0 {
			address = g.spec.Private[0].IP
		}
	})
	return address
}

// Holds implements vnet.Guest.
func (g *guest) Holds(address netip.Addr) bool {
	cards, _ := g.host.Host().Network.Interfaces() // It cannot fail in memory.
	return slices.ContainsFunc(cards, func(card host.Interface) bool {
		return card.Up && slices.ContainsFunc(card.Addresses, func(p netip.Prefix) bool { return p.Addr() == address })
	})
}

// HasDefaultRoute implements vnet.Guest.
func (g *guest) HasDefaultRoute() bool {
	routes, _ := g.host.Host().Network.Routes() // It cannot fail in memory.
	return slices.ContainsFunc(routes, func(r host.Route) bool { return r.To.Bits() == 0 })
}

// Masquerades implements vnet.Guest.
func (g *guest) Masquerades() bool {
	forwards, _ := g.host.ReadFile("/proc/sys/net/ipv4/ip_forward") // It is missing until set.
	return string(bytes.TrimSpace(forwards)) == "1" && strings.Contains(g.host.AllRules(), "masquerade")
}

// Answers implements vnet.Guest.
func (g *guest) Answers(port uint16) bool { return g.k3s.Answers(port) }

// resolves is false with no public address and no resolver, since a private network's DHCP names none.
func (g *guest) resolves() bool {
	var public bool
	g.locked(func() { public = g.spec.PublicIPv4.IsValid() || g.spec.PublicIPv6.IsValid() })
	resolvers, _ := g.host.ReadFile("/etc/resolv.conf") // It is missing until set.
	return !g.currentFaults().noDNS && (public || bytes.Contains(resolvers, []byte("nameserver ")))
}

func (g *guest) lookupFails(name string) error {
	return &net.DNSError{Err: "server misbehaving", Name: name, Server: "185.12.64.1:53", IsTemporary: true}
}

// dialSite connects to one of the lab's HTTP services, which stand for sites with names.
func (g *guest) dialSite(ctx context.Context, _, address string) (net.Conn, error) {
	if !g.resolves() {
		name, _, _ := net.SplitHostPort(address)
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: g.lookupFails(name)}
	}
	return g.net.Dial(ctx, address)
}

// Transport implements kubemodel.Machine.
func (g *guest) Transport() http.RoundTripper {
	// No connection outlives its request, so none outlives its program.
	return &http.Transport{DialContext: g.dialSite, DisableKeepAlives: true}
}

// ReachRegistry implements kubemodel.Machine.
func (g *guest) ReachRegistry() error {
	switch faults := g.currentFaults(); {
	case !g.resolves():
		return fmt.Errorf("failed to do request: dial tcp: %w", g.lookupFails("registry-1.docker.io"))
	case faults.noRegistry || !g.net.ReachesInternet():
		return errors.New(`failed to do request: Head "https://registry-1.docker.io/v2/": dial tcp 192.0.2.1:443: i/o timeout`)
	}
	return nil
}

// ResetsProbes implements kubemodel.Machine.
func (g *guest) ResetsProbes() bool {
	h := g.host.Host()
	modules, _ := h.Files.List(memhost.SELinuxStore) // It is missing until one is installed.
	return h.SELinux.Mode() == host.SELinuxEnforcing && !slices.ContainsFunc(modules, func(name string) bool {
		source, _ := g.host.ReadFile(memhost.SELinuxStore + "/" + name)
		return bytes.Contains(source, []byte("(allow container_t kernel_t (tcp_socket (read write"))
	})
}

// ReadVolume returns a file on a volume, wherever that is, by its path below the mount point. It is nil if there is none.
func (b *Backend) ReadVolume(v machine.Volume, name string) []byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, g := range b.guests {
		if g.host.Exists(v.Device) {
			return g.host.ReadVolume(v.Device, name)
		}
	}
	return b.volumes[v.ID].Read(name)
}
