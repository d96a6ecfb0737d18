package systemd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hkctl/hkctl/lab/machine"
)

const healthTimeout = 900 * time.Millisecond

// balancer is a TCP proxy. It checks a target's health as each connection arrives, so it
// notices a dead target sooner than Hetzner's does.
type balancer struct {
	ctx    context.Context
	cancel context.CancelFunc
	turn   atomic.Uint32

	mu        sync.Mutex
	spec      machine.LoadBalancer
	feet      []foot
	listeners map[socket]net.Listener
}

// foot is one of a balancer's addresses, in the namespace that routes it.
type foot struct {
	ns      *netns
	address netip.Addr
	reaches netip.Prefix
}

type socket struct {
	ns      *netns
	address netip.AddrPort
}

// SetLoadBalancer implements [machine.Machines]. Connections outlive a change.
func (b *Backend) SetLoadBalancer(_ context.Context, spec machine.LoadBalancer) error {
	var feet []foot
	if spec.PublicIPv4.IsValid() {
		feet = append(feet, foot{b.internet.ns, spec.PublicIPv4, b.PublicRange()})
	}
	for _, nic := range spec.Private {
		n, err := b.network(nic.NetworkID)
		if err != nil {
			return err
		}
		n.mu.Lock()
		feet = append(feet, foot{n.ns, nic.IP, n.spec.Range})
		n.mu.Unlock()
	}
	b.mu.Lock()
	lb := b.balancers[spec.ID]
	if lb == nil {
		lb = &balancer{listeners: map[socket]net.Listener{}}
		lb.ctx, lb.cancel = context.WithCancel(context.Background())
		b.balancers[spec.ID] = lb
	}
	b.mu.Unlock()
	return lb.set(spec, feet)
}

// DeleteLoadBalancer implements [machine.Machines].
func (b *Backend) DeleteLoadBalancer(_ context.Context, id int64) error {
	if lb, ok := take(b, b.balancers, id); ok {
		lb.close()
	}
	return nil
}

// Healthy implements [machine.Machines].
func (b *Backend) Healthy(ctx context.Context, id int64, target netip.AddrPort) bool {
	b.mu.Lock()
	lb := b.balancers[id]
	b.mu.Unlock()
	return lb != nil && lb.healthy(ctx, target)
}

func (lb *balancer) close() {
	lb.cancel()
	_ = lb.set(machine.LoadBalancer{}, nil) // With nothing to add, nothing fails.
}

func (lb *balancer) set(spec machine.LoadBalancer, feet []foot) error {
	lb.mu.Lock()
	defer lb.mu.Unlock()
	old, stale := lb.feet, lb.listeners
	lb.spec, lb.feet, lb.listeners = spec, feet, map[socket]net.Listener{}
	var failed error
	kept := map[foot]bool{}
	for _, f := range feet {
		kept[foot{ns: f.ns, address: f.address}] = true
		failed = errors.Join(failed, f.ns.ip(fmt.Sprintf("address replace %s/32 dev lo", f.address)))
		for _, service := range spec.Services {
			at := socket{f.ns, netip.AddrPortFrom(f.address, service.ListenPort)}
			if l, ok := stale[at]; ok {
				lb.listeners[at] = l
				delete(stale, at)
			} else if l, err := f.ns.listen(at.address.String()); err == nil {
				lb.listeners[at] = l
				go lb.serve(l, service.ListenPort)
			} else {
				failed = errors.Join(failed, err)
			}
		}
	}
	for _, l := range stale {
		l.Close()
	}
	for _, f := range old {
		if !kept[foot{ns: f.ns, address: f.address}] {
			_ = f.ns.ip(fmt.Sprintf("address del %s/32 dev lo", f.address)) // Its network may be gone.
		}
	}
	return failed
}

func (lb *balancer) serve(l net.Listener, port uint16) {
	for {
		client, err := l.Accept()
		if err != nil {
			return
		}
		go func() {
			defer client.Close()
			target := lb.pick(port)
			if target == nil {
				return
			}
			defer target.Close()
			defer context.AfterFunc(lb.ctx, func() { client.Close(); target.Close() })()
			var copying sync.WaitGroup
			copying.Go(func() { relay(target, client) })
			relay(client, target)
			copying.Wait()
		}()
	}
}

// relay copies one direction, and passes its end on.
func relay(to, from net.Conn) {
	_, err := io.Copy(to, from)
	if tcp, ok := to.(*net.TCPConn); ok && err == nil {
		_ = tcp.CloseWrite()
	} else {
		to.Close()
	}
}

// pick connects to the next healthy target in turn, or returns nil.
func (lb *balancer) pick(port uint16) net.Conn {
	lb.mu.Lock()
	spec := lb.spec
	lb.mu.Unlock()
	first := int(lb.turn.Add(1))
	for _, service := range spec.Services {
		if service.ListenPort != port {
			continue
		}
		for i := range spec.Targets {
			target := spec.Targets[(first+i)%len(spec.Targets)]
			if p := service.HealthPort; p != 0 && p != service.DestinationPort && !lb.healthy(lb.ctx, netip.AddrPortFrom(target, p)) {
				continue
			}
			if conn, err := lb.dial(lb.ctx, netip.AddrPortFrom(target, service.DestinationPort)); err == nil {
				return conn
			}
		}
	}
	return nil
}

func (lb *balancer) healthy(ctx context.Context, target netip.AddrPort) bool {
	conn, err := lb.dial(ctx, target)
	if err == nil {
		conn.Close()
	}
	return err == nil
}

func (lb *balancer) dial(ctx context.Context, target netip.AddrPort) (net.Conn, error) {
	lb.mu.Lock()
	feet := lb.feet
	lb.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	for _, f := range feet {
		if f.reaches.Contains(target.Addr()) {
			return f.ns.dial(ctx, &net.TCPAddr{IP: f.address.AsSlice()}, "tcp", target.String())
		}
	}
	return nil, fmt.Errorf("the load balancer has no interface that reaches %s", target)
}
