package hetzner

import (
	"context"
	"errors"
	"net/netip"
	"reflect"
	"slices"
	"sync"

	"github.com/hkctl/hkctl/lab/machine"
)

// turn is a lock that is held across slow calls. Unlike a mutex, waiting for
// it ends with a context, and lets testing/synctest's clock advance.
type turn chan struct{}

func newTurn() turn { return make(turn, 1) }

func (t turn) do(ctx context.Context, f func() error) error {
	select {
	case t <- struct{}{}:
		defer func() { <-t }()
		return f()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// push tells the machines of the present state of the networks, the load
// balancers and the given servers, where that has changed.
func (p *project) push(ctx context.Context, servers ...*server) error {
	errs := []error{p.pushNetworks(ctx)}
	for _, s := range servers {
		errs = append(errs, s.turn.do(ctx, func() error {
			var want machine.Server
			p.locked(func() { want = p.machineOf(s) })
			if s.pushed == nil || reflect.DeepEqual(*s.pushed, want) {
				return nil
			}
			s.pushed = &want
			return p.machines.Update(ctx, want)
		}))
	}
	return errors.Join(append(errs, p.pushBalancers(ctx))...)
}

// pushSoon is push for a change that has no action to report a failure in.
func (p *project) pushSoon(servers ...*server) {
	p.background(func(ctx context.Context) { _ = p.push(ctx, servers...) })
}

func (p *project) pushNetworks(ctx context.Context) error {
	return pushChanged(ctx, p, func() (changed []machine.Network) {
		for _, n := range p.networks.rows {
			if want := (machine.Network{ID: n.id, Range: n.prefix, Routes: slices.Clone(n.routes), VSwitch: n.vSwitchSubnet()}); !reflect.DeepEqual(n.pushed, want) {
				n.pushed, changed = want, append(changed, want)
			}
		}
		return changed
	}, p.machines.SetNetwork)
}

func (p *project) pushBalancers(ctx context.Context) error {
	return pushChanged(ctx, p, func() (changed []machine.LoadBalancer) {
		for _, b := range p.balancers.rows {
			if want := p.forwardingOf(b); !reflect.DeepEqual(b.pushed, want) {
				b.pushed, changed = want, append(changed, want)
			}
		}
		return changed
	}, p.machines.SetLoadBalancer)
}

func pushChanged[T any](ctx context.Context, p *project, find func() []T, set func(context.Context, T) error) error {
	return p.fabric.do(ctx, func() error {
		var changed []T
		p.locked(func() { changed = find() })
		return errors.Join(collect(changed, func(v T) error { return set(ctx, v) })...)
	})
}

// makeMachine gives a server its disk.
func (p *project) makeMachine(ctx context.Context, s *server) error {
	if err := p.pushNetworks(ctx); err != nil {
		return err
	}
	err := s.turn.do(ctx, func() error {
		var want machine.Server
		p.locked(func() { want = p.machineOf(s) })
		if err := p.machines.Create(ctx, want); err != nil {
			return err
		}
		s.pushed = &want
		return nil
	})
	return errors.Join(err, p.pushBalancers(ctx))
}

func (p *project) dropMachine(ctx context.Context, s *server) error {
	return s.turn.do(ctx, func() error {
		if s.pushed == nil {
			return nil
		}
		s.pushed = nil
		return p.machines.Delete(ctx, s.id)
	})
}

func (p *project) power(ctx context.Context, s *server, op machine.PowerOp) error {
	return s.turn.do(ctx, func() error {
		if s.pushed == nil {
			return errors.New("the server was never created")
		}
		if op == machine.PowerOn || op == machine.Reset {
			s.ran.Store(true)
		}
		return p.machines.Power(ctx, s.id, op)
	})
}

// idleMachines are machines that do nothing but remember their power state.
type idleMachines struct {
	mu      sync.Mutex
	servers map[int64]machine.Server
	running map[int64]bool
}

func newIdleMachines() *idleMachines {
	return &idleMachines{servers: map[int64]machine.Server{}, running: map[int64]bool{}}
}

func (m *idleMachines) Create(ctx context.Context, s machine.Server) error { return m.Update(ctx, s) }

func (m *idleMachines) Update(_ context.Context, s machine.Server) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.servers[s.ID] = s
	return nil
}

func (m *idleMachines) Power(_ context.Context, id int64, op machine.PowerOp) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if op != machine.Reboot {
		m.running[id] = op == machine.PowerOn || op == machine.Reset
	}
	return nil
}

func (m *idleMachines) Running(id int64) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.running[id]
}

func (m *idleMachines) Delete(_ context.Context, id int64) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.servers, id)
	delete(m.running, id)
	return nil
}

func (m *idleMachines) Healthy(_ context.Context, _ int64, target netip.AddrPort) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	for id, s := range m.servers {
		private := slices.ContainsFunc(s.Private, func(i machine.Interface) bool { return i.IP == target.Addr() })
		if private || s.PublicIPv4 == target.Addr() {
			return m.running[id]
		}
	}
	return false
}

func (*idleMachines) SetNetwork(context.Context, machine.Network) error           { return nil }
func (*idleMachines) DeleteNetwork(context.Context, int64) error                  { return nil }
func (*idleMachines) SetLoadBalancer(context.Context, machine.LoadBalancer) error { return nil }
func (*idleMachines) DeleteLoadBalancer(context.Context, int64) error             { return nil }
func (*idleMachines) DeleteVolume(context.Context, int64) error                   { return nil }
