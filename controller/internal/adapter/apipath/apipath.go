// Package apipath is the controller's way to Hetzner's API. A controller behind
// NAT goes through a NAT server's agent and not by the default route, since it
// must be able to move that route. One that has no way of its own borrows hkctl's.
package apipath

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/model/record"
)

// Dialer opens a TCP connection to host:port.
type Dialer = func(ctx context.Context, address string) (net.Conn, error)

// A path is named after the NAT server that it leads through, or is one of these. No node has such a name.
const (
	direct = "the default route"
	// Lent is the path through an admin's hkctl.
	Lent = "a running hkctl"
)

// Options connect the paths to the machine's network.
type Options struct {
	Transport http.RoundTripper
	Dial      Dialer
	// TransportOver returns a transport that has a dialer open a connection for each request.
	TransportOver func(Dialer) http.RoundTripper
}

// Paths is a transport for Hetzner's API.
type Paths struct {
	*clusterstate.Shared
	options Options
	racing  http.RoundTripper

	mu sync.Mutex
	// orders reach the streams that relays keep open, by path.
	orders map[string]chan order
	seen   map[string]sightings
	// doubted is set from a failure of the machine's own transport until the default route is seen to work.
	doubted bool
	// probedSince is when this controller last had no reason to probe.
	probedSince time.Time
}

// New returns paths of which nothing is known until Watch runs.
func New(shared *clusterstate.Shared, options Options) *Paths {
	p := &Paths{Shared: shared, options: options, orders: map[string]chan order{}, seen: map[string]sightings{}, probedSince: time.Now()}
	p.racing = options.TransportOver(p.race)
	return p
}

// RoundTrip keeps connections for reuse only where no NAT server's death could strand them.
func (p *Paths) RoundTrip(request *http.Request) (*http.Response, error) {
	if p.choosesPath(p.Store.View()) {
		return p.racing.RoundTrip(request.WithContext(context.WithValue(request.Context(), requestKey{}, request.Context())))
	}
	reply, err := p.options.Transport.RoundTrip(request)
	if err != nil && !errors.Is(request.Context().Err(), context.Canceled) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if !p.doubted {
			p.doubted, p.probedSince = true, time.Now()
		}
	}
	return reply, err
}

func (p *Paths) choosesPath(view *record.View) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.doubted || p.isBehindNAT(view)
}

func (p *Paths) isBehindNAT(view *record.View) bool {
	return view != nil && view.Node(p.Self()).GetServer().GetPublicIpv4() == "" && (view.Spec.Network.NAT != nil || len(view.NATServers()) > 0)
}
