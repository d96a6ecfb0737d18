package lab

import (
	"github.com/hkctl/hkctl/lab/machine"
	"github.com/hkctl/hkctl/lab/sim"
)

func (l *Lab) startSim() (machine.Backend, error) {
	o := l.options
	return sim.New(sim.Options{
		Dir: l.dir, InMemory: o.InMemory, Proxy: o.Proxy, Controller: o.Controller, Watch: l.Watch,
		Boot: o.Delays.Boot, K3sStart: o.Delays.K3sStart, NodeGrace: o.Delays.NodeGrace, LatencySeed: o.Delays.Seed,
	})
}

// Sim returns the lab's sim machines, or nil if it has the other kind.
func (l *Lab) Sim() *sim.Backend {
	backend, _ := l.backend.(*sim.Backend)
	return backend
}
