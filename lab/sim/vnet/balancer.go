package vnet

import (
	"errors"
	"net/netip"

	"github.com/hkctl/hkctl/lab/machine"
)

type balancer struct {
	host *Host
	// fronts closes the real listener at each address.
	fronts map[netip.AddrPort]func()
}

// SetLoadBalancer creates or changes a load balancer. Calls must not overlap.
func (n *Network) SetLoadBalancer(lb machine.LoadBalancer) error {
	n.mu.Lock()
	b := n.balancers[lb.ID]
	if b == nil {
		b = &balancer{n.Add(wellConfigured{}), map[netip.AddrPort]func(){}}
		n.balancers[lb.ID] = b
	}
	n.mu.Unlock()
	b.host.balancer.Store(&lb)
	b.host.Configure(machine.Server{PublicIPv4: lb.PublicIPv4, Private: lb.Private})
	b.host.SetPower(true)

	var errs []error
	stale := b.fronts
	b.fronts = map[netip.AddrPort]func(){}
	for _, service := range lb.Services {
		at := netip.AddrPortFrom(lb.PublicIPv4, service.ListenPort)
		if b.fronts[at] = stale[at]; stale[at] == nil {
			var err error
			b.fronts[at], err = n.openFront(at)
			errs = append(errs, err)
		}
		delete(stale, at)
	}
	for _, closeFront := range stale {
		closeFront()
	}
	return errors.Join(errs...)
}

// DeleteLoadBalancer removes a load balancer, if there is one.
func (n *Network) DeleteLoadBalancer(id int64) {
	n.mu.Lock()
	b := n.balancers[id]
	delete(n.balancers, id)
	n.mu.Unlock()
	if b == nil {
		return
	}
	b.host.Configure(machine.Server{})
	b.host.SetPower(false)
	for _, closeFront := range b.fronts {
		closeFront()
	}
}

// Healthy reports whether a load balancer can connect to a target.
func (n *Network) Healthy(id int64, target netip.AddrPort) bool {
	n.mu.RLock()
	b := n.balancers[id]
	n.mu.RUnlock()
	if b == nil {
		return false
	}
	_, err := b.host.Route(target)
	return err == nil
}
