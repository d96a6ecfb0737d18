// Package sim is the lab's cheap kind of machine. Each runs the real agent, and
// the real controller when its unit is started, on a host in memory, with
// models of k3s and Kubernetes. It needs no root and no downloads, holds a
// thousand machines, and can run under testing/synctest.
package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hkctl/hkctl/agent/host"
	"github.com/hkctl/hkctl/agent/host/memhost"
	"github.com/hkctl/hkctl/controller"
	"github.com/hkctl/hkctl/lab/internal/latency"
	"github.com/hkctl/hkctl/lab/machine"
	"github.com/hkctl/hkctl/lab/sim/k3smodel"
	"github.com/hkctl/hkctl/lab/sim/vnet"
	"github.com/hkctl/hkctl/lab/watch"
)

// defaultNodeGrace is a fifth of Kubernetes' own, so that rehearsals are quick.
const defaultNodeGrace = 10 * time.Second

// Options configures sim machines.
type Options struct {
	// Dir is an existing folder for the programs' databases. The caller removes it.
	Dir string
	// InMemory opens no socket. Only Dial then reaches the machines.
	InMemory bool
	// Proxy gives the machines no sockets of their own, as it must be where 127.0.0.1 is the only loopback address.
	Proxy bool
	// Boot and K3sStart are the times that a machine, and k3s on it, take to start.
	Boot, K3sStart time.Duration
	// NodeGrace is how long Kubernetes keeps a silent node Ready; 10 seconds if zero.
	NodeGrace time.Duration
	// LatencySeed, unless zero, has Kubernetes take a varying time to connect and to answer.
	LatencySeed uint64
	// Controller, if set, is run in place of controller.Run.
	Controller func(context.Context, controller.Options) error
	// Watch is told what the agents and the controllers remove. It may be nil.
	Watch *watch.Watch
}

// Backend runs sim machines. It implements machine.Backend.
type Backend struct {
	options Options
	public  netip.Prefix
	network *vnet.Network
	k3s     *k3smodel.World
	tap     atomic.Pointer[Tap]
	// proxy is the URL of the way into the network, or empty if it is in memory.
	proxy string
	// disks holds a folder for each machine, with its programs' databases.
	disks string

	mu     sync.RWMutex
	guests map[int64]*guest
	// volumes holds each volume that is not attached.
	volumes map[int64]memhost.Disk
	// undrained is what Undrained returns.
	undrained []Disruption
}

var _ machine.Backend = (*Backend)(nil)

// New returns a backend with no machines.
func New(options Options) (*Backend, error) {
	if options.Controller == nil {
		options.Controller = controller.Run
	}
	options.Watch = cmp.Or(options.Watch, &watch.Watch{})
	b := &Backend{options: options, guests: map[int64]*guest{}, volumes: map[int64]memhost.Disk{}}
	if err := b.WritePrograms(currentVersion()); err != nil {
		return nil, err
	}
	if err := b.startNetwork(); err != nil {
		return nil, err
	}
	b.disks = disksFolder(options)
	b.k3s = k3smodel.NewWorld(k3smodel.Timing{Start: options.K3sStart, NodeGrace: cmp.Or(options.NodeGrace, defaultNodeGrace), Latency: latency.New(options.LatencySeed)}, options.Watch)
	return b, nil
}

// Close implements machine.Backend.
func (b *Backend) Close() error {
	b.mu.Lock()
	guests := slices.Collect(maps.Values(b.guests))
	clear(b.guests)
	b.mu.Unlock()
	var stopping sync.WaitGroup
	for _, g := range guests {
		// With the links up, every program sees its peers go and ends at once.
		stopping.Go(func() { g.press(machine.Shutdown); g.work.Wait() })
	}
	stopping.Wait()
	b.k3s.Close()
	b.network.Close()
	return os.RemoveAll(b.disks)
}

// disksFolder is in memory where it can be. The programs sync every write, as on
// a server, and a simulation would spend most of its time waiting for a slow disk.
func disksFolder(options Options) string {
	if options.InMemory {
		if dir, err := os.MkdirTemp("/dev/shm", "hk-lab-"); err == nil {
			return dir
		}
	}
	return filepath.Join(options.Dir, "machines")
}

func (b *Backend) guest(id int64) (*guest, error) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if g := b.guests[id]; g != nil {
		return g, nil
	}
	return nil, fmt.Errorf("server %d has no machine", id)
}

// Host returns a server's machine, for a test to inspect or break; nil if there is none.
func (b *Backend) Host(id int64) *memhost.Machine {
	if g, err := b.guest(id); err == nil {
		return g.host
	}
	return nil
}

// StateDir returns the folder where a server's programs keep their state.
func (b *Backend) StateDir(id int64) string { return filepath.Join(b.disks, strconv.FormatInt(id, 10)) }

// DialFrom connects from a server's machine, as any process on it could.
func (b *Backend) DialFrom(ctx context.Context, id int64, address string) (net.Conn, error) {
	g, err := b.guest(id)
	if err != nil {
		return nil, err
	}
	return g.net.Dial(ctx, address)
}

// Datastores returns every etcd cluster that was ever made, oldest first.
func (b *Backend) Datastores() []k3smodel.Datastore { return b.k3s.Datastores() }

// Create implements machine.Machines.
func (b *Backend) Create(_ context.Context, s machine.Server) error {
	g := newGuest(b, s, b.StateDir(s.ID))
	b.mu.Lock()
	defer b.mu.Unlock()
	b.guests[s.ID] = g
	return nil
}

// Update implements machine.Machines.
func (b *Backend) Update(_ context.Context, s machine.Server) error {
	g, err := b.guest(s.ID)
	if err == nil {
		g.configure(s)
	}
	return err
}

// Power implements machine.Machines.
func (b *Backend) Power(_ context.Context, id int64, op machine.PowerOp) error {
	g, err := b.guest(id)
	if err == nil {
		g.press(op)
	}
	return err
}

// Running implements machine.Machines.
func (b *Backend) Running(id int64) bool {
	g, err := b.guest(id)
	return err == nil && g.powered.Load()
}

// Delete implements machine.Machines.
func (b *Backend) Delete(_ context.Context, id int64) error {
	g, err := b.guest(id)
	if err != nil {
		return err
	}
	g.press(machine.PowerOff)
	g.work.Wait()
	g.configure(machine.Server{})
	g.k3s.Remove()
	b.mu.Lock()
	delete(b.guests, id)
	b.mu.Unlock()
	return os.RemoveAll(g.dir)
}

// SetNetwork implements machine.Machines.
func (b *Backend) SetNetwork(_ context.Context, n machine.Network) error {
	b.network.SetNetwork(n)
	return nil
}

// DeleteNetwork implements machine.Machines.
func (b *Backend) DeleteNetwork(_ context.Context, id int64) error {
	b.network.DeleteNetwork(id)
	return nil
}

// SetLoadBalancer implements machine.Machines.
func (b *Backend) SetLoadBalancer(_ context.Context, lb machine.LoadBalancer) error {
	return b.network.SetLoadBalancer(lb)
}

// DeleteLoadBalancer implements machine.Machines.
func (b *Backend) DeleteLoadBalancer(_ context.Context, id int64) error {
	b.network.DeleteLoadBalancer(id)
	return nil
}

// Healthy implements machine.Machines.
func (b *Backend) Healthy(_ context.Context, id int64, target netip.AddrPort) bool {
	return b.network.Healthy(id, target)
}

// DeleteVolume implements machine.Machines.
func (b *Backend) DeleteVolume(_ context.Context, id int64) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.volumes, id)
	return nil
}

// PublicRange implements machine.Backend.
func (b *Backend) PublicRange() netip.Prefix { return b.public }

// Listen implements machine.Backend.
func (b *Backend) Listen() (net.Listener, error) { return b.network.ListenForServices() }

// ListenAsService implements machine.Backend. It opens no socket.
func (b *Backend) ListenAsService(port uint16) (net.Listener, error) {
	return b.network.Services.Listen(port)
}

// Dial implements machine.Backend. It opens no socket.
func (b *Backend) Dial(ctx context.Context, _, address string) (net.Conn, error) {
	return b.network.Operator.Dial(ctx, address)
}

// Start implements machine.Backend.
func (b *Backend) Start(cmd *exec.Cmd) error { return cmd.Start() }

// Environment implements machine.Backend. It points hkctl at the node programs of sim machines.
func (b *Backend) Environment() machine.Environment {
	return machine.Environment{Variables: []string{"HKCTL_LIBEXEC=" + b.libexec(), "HKCTL_PROXY=" + cmp.Or(b.proxy, "none")}}
}

// K3s implements machine.Backend.
func (b *Backend) K3s(version string, arch machine.Arch) (machine.Asset, error) {
	return machine.Asset{Data: k3smodel.Binary(version, arch)}, nil
}

// Exec implements machine.Backend, for the few programs that a sim machine has.
func (b *Backend) Exec(ctx context.Context, id int64, c machine.Command) (int, error) {
	g, err := b.guest(id)
	if err != nil {
		return 0, err
	}
	if !g.awaitBoot(ctx) {
		return 0, fmt.Errorf("%s is not running", g.name)
	}
	if c.Args[0] == "systemctl" {
		defer g.meddle()()
	}
	status, err := g.host.Host().Commands.Run(ctx, host.Command{Argv: c.Args, Stdin: c.Stdin, Stdout: c.Stdout, Stderr: c.Stderr})
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("a sim machine has no %s; it knows cat, rm, systemctl, journalctl, k3s and kubectl, and systemd machines run anything", c.Args[0])
	}
	return status, err
}
