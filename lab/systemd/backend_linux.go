package systemd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/hkctl/hkctl/lab/assets"
	"github.com/hkctl/hkctl/lab/machine"
	"github.com/hkctl/hkctl/lab/watch"
)

// Backend runs systemd machines.
type Backend struct {
	libexec  string
	cache    assets.Cache
	work     *workdir
	images   *images
	internet *internet
	watch    *watch.Watch

	// mu guards the fields below. Nothing else is locked while it is held.
	mu        sync.Mutex
	closed    bool
	made      int
	guests    map[int64]*guest
	networks  map[int64]*network
	balancers map[int64]*balancer
	volumes   map[int64]*disk
}

var _ machine.Backend = (*Backend)(nil)

var errClosed = errors.New("the lab has been closed")

// New prepares a lab with no machines. On a new host it first builds what machines are made of,
// which takes a few minutes.
func New(ctx context.Context, opts Options) (_ *Backend, err error) {
	if err := Available(); err != nil {
		return nil, fmt.Errorf("cannot run systemd machines: %w", err)
	}
	b := &Backend{
		guests: map[int64]*guest{}, networks: map[int64]*network{},
		balancers: map[int64]*balancer{}, volumes: map[int64]*disk{}, watch: cmp.Or(opts.Watch, &watch.Watch{}),
	}
	if b.libexec, err = filepath.Abs(opts.Libexec); err != nil {
		return nil, err
	}
	if b.cache, err = assets.OpenCache(opts.Progress); err != nil {
		return nil, err
	}
	parts, err := fetchParts(ctx, b.cache)
	if err != nil {
		return nil, err
	}
	cgroups, err := parentCgroup()
	if err != nil {
		return nil, err
	}
	if b.work, err = newWorkdir(filepath.Join(b.cache.Dir, "running"), cgroups); err != nil {
		return nil, err
	}
	if b.images, err = newImages(b.work.path, b.libexec, parts, opts); err == nil {
		b.internet, err = newInternet()
	}
	if err != nil {
		return nil, errors.Join(err, b.work.remove())
	}
	return b, nil
}

// PublicRange implements [machine.Backend].
func (b *Backend) PublicRange() netip.Prefix { return netip.MustParsePrefix(publicRange) }

// Listen implements [machine.Backend].
func (b *Backend) Listen() (net.Listener, error) {
	return b.internet.ns.listen(servicesAddress + ":0")
}

// ListenAsService implements [machine.Backend]. The user's command shares the services' namespace, and may want
// the same port on every address. So the listener has another, and what machines send is redirected after their firewalls.
func (b *Backend) ListenAsService(port uint16) (net.Listener, error) {
	listener, err := b.Listen()
	if err != nil {
		return nil, err
	}
	if err := b.internet.ns.nft(fmt.Sprintf(`table ip services {
	chain exposed {
		type nat hook prerouting priority 10
		ip daddr %s tcp dport %d dnat to %s
	}
}
`, servicesAddress, port, listener.Addr())); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// Dial implements [machine.Backend].
func (b *Backend) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return b.internet.ns.dial(ctx, nil, network, address)
}

// Start implements [machine.Backend].
func (b *Backend) Start(cmd *exec.Cmd) error { return b.internet.ns.do(cmd.Start) }

// Environment implements [machine.Backend].
func (b *Backend) Environment() machine.Environment {
	// A proxy that the user has set is out of reach from inside the lab.
	return machine.Environment{Path: []string{b.images.clientTools}, Variables: []string{"NO_PROXY=*", "no_proxy=*", "HKCTL_PROXY=none"}}
}

// Create implements [machine.Machines].
func (b *Backend) Create(ctx context.Context, s machine.Server) error {
	g, err := b.newGuest(ctx, s)
	if err != nil {
		return fmt.Errorf("create machine %s: %w", s.Name, err)
	}
	b.mu.Lock()
	if _, taken := b.guests[s.ID]; taken {
		err = fmt.Errorf("create machine %s: ID %d is in use", s.Name, s.ID)
	} else if b.closed {
		err = errClosed
	} else {
		b.guests[s.ID] = g
	}
	b.mu.Unlock()
	if err != nil {
		return errors.Join(err, g.destroy())
	}
	return nil
}

func (b *Backend) guest(id int64) (*guest, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if g, ok := b.guests[id]; ok {
		return g, nil
	}
	return nil, fmt.Errorf("no machine has ID %d", id)
}

// Update implements [machine.Machines].
func (b *Backend) Update(_ context.Context, s machine.Server) error {
	g, err := b.guest(s.ID)
	if err != nil {
		return err
	}
	return g.change(func() { g.server = s })
}

// Power implements [machine.Machines].
func (b *Backend) Power(ctx context.Context, id int64, op machine.PowerOp) error {
	g, err := b.guest(id)
	if err != nil {
		return err
	}
	return g.power(ctx, op)
}

// Running implements [machine.Machines].
func (b *Backend) Running(id int64) bool {
	g, err := b.guest(id)
	return err == nil && g.powered.Load()
}

// Delete implements [machine.Machines].
func (b *Backend) Delete(_ context.Context, id int64) error {
	if g, ok := take(b, b.guests, id); ok {
		return g.destroy()
	}
	return nil
}

// take removes an entry from one of the backend's maps.
func take[T any](b *Backend, from map[int64]T, id int64) (T, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	value, ok := from[id]
	delete(from, id)
	return value, ok
}

// drain empties one of the backend's maps, and returns what it held.
func drain[T any](b *Backend, from map[int64]T) []T {
	b.mu.Lock()
	defer b.mu.Unlock()
	values := slices.Collect(maps.Values(from))
	clear(from)
	return values
}

// Close implements [machine.Backend].
func (b *Backend) Close() error {
	b.mu.Lock()
	again := b.closed
	b.closed = true
	b.mu.Unlock()
	if again {
		return nil
	}
	var destroying errgroup.Group
	for _, g := range drain(b, b.guests) {
		destroying.Go(g.destroy)
	}
	err := destroying.Wait()
	for _, lb := range drain(b, b.balancers) {
		lb.close()
	}
	for _, n := range drain(b, b.networks) {
		n.ns.close()
	}
	for _, d := range drain(b, b.volumes) {
		d.close()
	}
	b.internet.close()
	return errors.Join(err, b.work.remove())
}
