// Package hetzner is a stand-in for the Hetzner Cloud API. It refuses what
// Hetzner is known to refuse, runs actions asynchronously, and can be made to
// fail in the ways that Hetzner fails.
//
// An API is an http.Handler for paths under /v1. A unit test needs no more than
//
//	api := hetzner.New(hetzner.Options{})
//	defer api.Close()
//	client := api.Client() // or httptest.NewServer(api), and its URL + "/v1"
package hetzner

import (
	"context"
	"crypto/rand"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/lab/internal/inproc"
	"github.com/hkctl/hkctl/lab/internal/latency"
	"github.com/hkctl/hkctl/lab/machine"
)

// UserAgent marks a client as part of the lab, which leaves it out of Stats.
const UserAgent = "hk-lab"

// Endpoint is an address for clients that use Transport. It resolves nowhere.
const Endpoint = "http://hetzner.invalid/v1"

// Options configures an API. The zero value serves servers with no machines
// behind them, and finishes actions as soon as it can.
type Options struct {
	Machines machine.Machines
	// PublicRange is the /16 that public addresses come from.
	PublicRange netip.Prefix
	Delays      Delays
	// RateLimit is the project's requests an hour: 3,600 if zero, none if negative.
	RateLimit int
	// NoSnapshots starts the project with stock images only.
	NoSnapshots bool
	// SnapshotVersion is the hkctl/version label of the ready snapshots, if it
	// is to differ from this build's.
	SnapshotVersion string
	// Dedicated reports whether an address is that of one of the account's dedicated servers. It may be nil.
	Dedicated func(netip.Addr) bool
	// Observer may be nil.
	Observer Observer
}

// Delays is how long things take, on top of the machines' own time.
type Delays struct {
	// Request is added to every reply.
	Request time.Duration
	// Create is the time from a create call to the server's power-on.
	Create time.Duration
	// Action is the time that every other action takes.
	Action time.Duration
	// Seed, unless zero, adds a varying time before each request's effect, and another before its reply.
	Seed uint64
}

// Stats counts what clients other than the lab's own have asked for.
type Stats struct {
	Requests int `json:"requests"`
	Writes   int `json:"writes"`
	// ServersCreated counts every client's servers.
	ServersCreated int `json:"servers_created"`
}

// API is one Hetzner account with a project to work in and a second, empty one.
type API struct {
	options  Options
	machines machine.Machines
	routes   routes
	latency  *latency.Source
	ctx      context.Context
	cancel   context.CancelFunc
	work     sync.WaitGroup
	// fabric orders the changes to networks and load balancers.
	fabric turn
	before atomic.Pointer[func(*http.Request)]

	mu          sync.Mutex
	main        *project
	tokens      map[string]*grant
	token       string
	catalogue   *catalogue
	addresses   addressPool
	lastID      int64
	stats       Stats
	ccmRequests int
	faults      faultState
}

// grant is what a token may do.
type grant struct {
	project  *project
	readOnly bool
	revoked  bool
}

// New starts an API. Close stops it.
func New(options Options) *API {
	if options.Machines == nil {
		options.Machines = newIdleMachines()
	}
	if !options.PublicRange.IsValid() {
		// Loopback, so that a test that dials a server by mistake stays at home.
		options.PublicRange = netip.MustParsePrefix("127.200.0.0/16")
	}
	if options.RateLimit == 0 {
		options.RateLimit = requestsPerHour
	}
	a := &API{
		options:   options,
		latency:   latency.New(options.Delays.Seed),
		machines:  options.Machines,
		routes:    newRoutes(),
		fabric:    newTurn(),
		tokens:    map[string]*grant{},
		catalogue: newCatalogue(),
		addresses: addressPool{prefix: options.PublicRange, taken: map[netip.Addr]bool{}},
		lastID:    100_000_000,
	}
	a.ctx, a.cancel = context.WithCancel(context.Background())
	a.main = newProject(a)
	if !options.NoSnapshots {
		a.main.addReadySnapshots(options.SnapshotVersion)
	}
	a.token = a.issueToken(grant{project: a.main})
	return a
}

// Close abandons the running actions and waits for their goroutines.
func (a *API) Close() {
	a.mu.Lock()
	a.cancel()
	a.mu.Unlock()
	a.work.Wait()
}

// Token returns the project's first token, which may read and write.
func (a *API) Token() string { return a.token }

// NewToken returns one more token for the project.
func (a *API) NewToken() string { return a.newToken(grant{project: a.main}) }

// NewReadOnlyToken returns a token for the project that may only read.
func (a *API) NewReadOnlyToken() string {
	return a.newToken(grant{project: a.main, readOnly: true})
}

// NewProjectToken returns a token for a new, empty project.
func (a *API) NewProjectToken() string { return a.newToken(grant{}) }

func (a *API) newToken(g grant) string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.issueToken(g)
}

func (a *API) issueToken(g grant) string {
	if g.project == nil {
		g.project = newProject(a)
	}
	token := (rand.Text() + rand.Text() + rand.Text())[:64]
	a.tokens[token] = &g
	return token
}

// CCMRequests counts the requests of the cloud controller manager, which Stats leaves out.
func (a *API) CCMRequests() (count int) {
	a.locked(func() { count = a.ccmRequests })
	return count
}

// Stats returns the counts so far.
func (a *API) Stats() Stats {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.stats
}

// Server returns the main project's server with this name or decimal ID.
func (a *API) Server(nameOrID string) (machine.Server, bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	s, ok := a.main.servers.lookup(nameOrID)
	if !ok {
		return machine.Server{}, false
	}
	return a.main.machineOf(s), true
}

// Servers returns the main project's servers, oldest first.
func (a *API) Servers() []machine.Server {
	a.mu.Lock()
	defer a.mu.Unlock()
	return collect(a.main.servers.rows, a.main.machineOf)
}

// Resources lists what has been made in the main project, as "kind name".
// Images are left out.
func (a *API) Resources() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	p := a.main
	var all []string
	for _, names := range [][]string{
		p.servers.names(), p.networks.names(), p.firewalls.names(), p.keys.names(), p.groups.names(),
		p.balancers.names(), p.volumes.names(), p.floatingIPs.names(), p.primaryIPs.names(),
	} {
		all = append(all, names...)
	}
	return all
}

// Transport serves requests in memory, whatever their host.
func (a *API) Transport() http.RoundTripper { return inproc.Transport(a) }

// Client returns an in-memory client of the main project, with a token of its
// own. Stats leaves it out, and API faults and the rate limit spare it, so a
// test can use it to arrange and inspect.
func (a *API) Client(options ...hcloud.ClientOption) *hcloud.Client {
	return hcloud.NewClient(append([]hcloud.ClientOption{
		hcloud.WithEndpoint(Endpoint),
		hcloud.WithToken(a.NewToken()),
		hcloud.WithApplication(observerAgent, ""),
		hcloud.WithHTTPClient(&http.Client{Transport: a.Transport()}),
		hcloud.WithPollOpts(hcloud.PollOpts{BackoffFunc: hcloud.ConstantBackoff(10 * time.Millisecond)}),
	}, options...)...)
}

func (a *API) newID() int64 {
	a.lastID++
	return a.lastID
}

// background runs f until it ends or the API closes. The caller holds a.mu.
func (a *API) background(f func(ctx context.Context)) {
	if a.ctx.Err() == nil {
		a.work.Go(func() { f(a.ctx) })
	}
}

// locked runs f with the API's state to itself.
func (a *API) locked(f func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	f()
}

func now() time.Time { return time.Now().UTC().Truncate(time.Second) }

// collect maps a slice. It never returns nil, which would be null in JSON.
func collect[From, To any](from []From, f func(From) To) []To {
	to := make([]To, len(from))
	for i, v := range from {
		to[i] = f(v)
	}
	return to
}

func filter[T any](all []T, keep func(T) bool) []T {
	kept := []T{}
	for _, v := range all {
		if keep(v) {
			kept = append(kept, v)
		}
	}
	return kept
}

func valueOr[T any](p *T, fallback T) T {
	if p == nil {
		return fallback
	}
	return *p
}
