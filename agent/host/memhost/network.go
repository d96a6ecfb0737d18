package memhost

import (
	"fmt"
	"io/fs"
	"net/netip"
	"slices"

	"github.com/hkctl/hkctl/agent/host"
)

// nic is an interface as it is now, and as the OS configures it at boot.
type nic struct {
	now, atBoot host.Interface
	// parent and vlan are set for a VLAN, which a reboot removes.
	parent string
	vlan   int
}

// AddInterface plugs an interface in, in place of any of the same name. Give it
// no address, and leave it down, for one that the OS does not configure.
func (m *Machine) AddInterface(card host.Interface) {
	m.RemoveInterface(card.Name)
	m.locked(func() { m.interfaces = append(m.interfaces, &nic{now: card, atBoot: card}) })
}

// RemoveInterface unplugs an interface.
func (m *Machine) RemoveInterface(name string) {
	m.locked(func() {
		m.interfaces = slices.DeleteFunc(m.interfaces, func(n *nic) bool { return n.now.Name == name })
		m.routes = slices.DeleteFunc(m.routes, func(r host.Route) bool { return r.Interface == name })
	})
}

// VLAN returns the interface that has a VLAN's tag, if there is one.
func (m *Machine) VLAN(id int) (found host.Interface, ok bool) {
	m.locked(func() {
		if i := slices.IndexFunc(m.interfaces, func(n *nic) bool { return n.parent != "" && n.vlan == id }); i >= 0 {
			found, ok = m.interfaces[i].now, true
		}
	})
	return found, ok
}

func (m *Machine) resetNetwork() {
	m.interfaces = slices.DeleteFunc(m.interfaces, func(n *nic) bool { return n.parent != "" })
	for _, card := range m.interfaces {
		card.now = card.atBoot
	}
	m.routes = nil
	clear(m.rules)
}

type network struct{ *Machine }

func (m network) change(name string, change func(*host.Interface) error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, card := range m.interfaces {
		if card.now.Name == name {
			return change(&card.now)
		}
	}
	return fmt.Errorf("interface %s: %w", name, fs.ErrNotExist)
}

func (m network) Interfaces() ([]host.Interface, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	all := make([]host.Interface, len(m.interfaces))
	for i, card := range m.interfaces {
		all[i] = card.now
	}
	return all, nil
}

func (m network) Interface(name string) (found host.Interface, err error) {
	err = m.change(name, func(card *host.Interface) error {
		found = *card
		return nil
	})
	return found, err
}

func (m network) SetUp(name string, mtu int) error {
	return m.change(name, func(card *host.Interface) error {
		card.Up = true
		if mtu != 0 {
			card.MTU = mtu
		}
		return nil
	})
}

func (m network) AddVLAN(name, parent string, id int) error {
	return m.change(parent, func(under *host.Interface) error {
		if slices.ContainsFunc(m.interfaces, func(n *nic) bool { return n.now.Name == name || n.parent == parent && n.vlan == id }) {
			return fmt.Errorf("configure %s: %w", parent, fs.ErrExist)
		}
		m.interfaces = append(m.interfaces, &nic{now: host.Interface{Name: name, MAC: under.MAC, MTU: under.MTU, Virtual: true}, parent: parent, vlan: id})
		return nil
	})
}

func (m network) DeleteInterface(name string) error {
	m.RemoveInterface(name)
	return nil
}

func (m network) AddAddress(name string, address netip.Prefix) error {
	return m.change(name, func(card *host.Interface) error {
		if !slices.Contains(card.Addresses, address) {
			card.Addresses = append(slices.Clip(card.Addresses), address)
		}
		return nil
	})
}

func (m network) RemoveAddress(name string, address netip.Prefix) error {
	return m.change(name, func(card *host.Interface) error {
		card.Addresses = slices.DeleteFunc(slices.Clone(card.Addresses), func(a netip.Prefix) bool { return a == address })
		return nil
	})
}

func (m network) Routes() ([]host.Route, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.routes), nil
}

func (m network) AddRoute(route host.Route) error {
	return m.change(route.Interface, func(card *host.Interface) error {
		if !card.Up {
			return fmt.Errorf("add a route to %s: network is down", route.To)
		}
		neighbour := func(r host.Route) bool {
			return r.Interface == route.Interface && !r.Gateway.IsValid() && r.To.Contains(route.Gateway)
		}
		sameSubnet := func(a netip.Prefix) bool { return a.Contains(route.Gateway) }
		if route.Gateway.IsValid() && !slices.ContainsFunc(m.routes, neighbour) && !slices.ContainsFunc(card.Addresses, sameSubnet) {
			return fmt.Errorf("add a route to %s: network is unreachable", route.To)
		}
		if i := slices.IndexFunc(m.routes, func(r host.Route) bool { return r.To == route.To && r.Metric == route.Metric }); i >= 0 {
			m.routes[i] = route
		} else {
			m.routes = append(m.routes, route)
		}
		return nil
	})
}

func (m network) RemoveRoute(route host.Route) error {
	m.locked(func() { m.routes = slices.DeleteFunc(m.routes, func(r host.Route) bool { return r == route }) })
	return nil
}
