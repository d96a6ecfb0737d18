package vnet

import (
	"context"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
)

// openFront gives a virtual address a real listener, if its port is to have
// one. The function that it returns closes the listener, and is never nil.
func (n *Network) openFront(at netip.AddrPort) (func(), error) {
	if !at.Addr().IsLoopback() || !slices.Contains(n.options.RealPorts, at.Port()) {
		return func() {}, nil
	}
	real, err := net.Listen("tcp", at.String())
	if err != nil {
		return func() {}, err
	}
	return n.forward(real), nil
}

// ListenForServices opens a free port of the Services host, with a real
// listener in front of it if the network has any.
func (n *Network) ListenForServices() (net.Listener, error) {
	if len(n.options.RealPorts) == 0 && !n.options.OnLocalhost {
		return n.Services.Listen(n.Services.ephemeralPort())
	}
	address := n.Services.spec.Load().PublicIPv4
	if n.options.OnLocalhost {
		address = localhost()
	}
	real, err := net.Listen("tcp", netip.AddrPortFrom(address, 0).String())
	if err != nil {
		return nil, err
	}
	n.forward(real)
	virtual, err := n.Services.Listen(real.Addr().(*net.TCPAddr).AddrPort().Port())
	if err != nil {
		return nil, err
	}
	return fronted{virtual, real.Addr()}, nil
}

// fronted is a listener that goes by the address of the real one in front of it.
type fronted struct {
	net.Listener
	address net.Addr
}

func (f fronted) Addr() net.Addr { return f.address }

// forward carries a real listener's connections into the network, as the Operator's.
func (n *Network) forward(real net.Listener) func() {
	stop := context.AfterFunc(n.ctx, func() { real.Close() })
	n.work.Go(func() {
		for outer, err := real.Accept(); err == nil; outer, err = real.Accept() {
			n.work.Go(func() { n.relay(outer) })
		}
	})
	return func() {
		stop()
		real.Close()
	}
}

func (n *Network) relay(outer net.Conn) {
	defer outer.Close()
	inner, err := n.Operator.Dial(n.ctx, outer.LocalAddr().String())
	if err != nil {
		return
	}
	n.splice(outer, inner)
}

// splice copies both ways until either side ends, cleanly or not, and then closes both.
func (n *Network) splice(outer, inner net.Conn) {
	defer context.AfterFunc(n.ctx, func() { outer.Close(); inner.Close() })()
	var copying sync.WaitGroup
	copying.Go(func() {
		_, _ = io.Copy(inner, outer)
		inner.Close()
	})
	_, _ = io.Copy(outer, inner)
	outer.Close()
	inner.Close()
	copying.Wait()
}
