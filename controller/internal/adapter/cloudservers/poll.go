package cloudservers

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/adapter/store"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const source observed.Source = "listing"

// Hetzner allows a project 3,600 requests an hour, and a listing takes one for
// each 50 servers. So the pauses between listings are given per request.
const (
	serversPerPage = 50
	// An idle cluster spends 100 requests an hour, and more only past 400 nodes.
	idlePausePerRequest = 36 * time.Second
	minIdlePause        = time.Minute
	maxIdlePause        = 5 * time.Minute
	// While a server is awaited, the pause starts here and grows with the wait.
	busyPausePerRequest = 2 * time.Second
	// An operator's question is answered from a listing no older than this.
	freshPerRequest = 3 * time.Second
	// Listings on demand may burst, and then keep to the budget's refill.
	demandBurst = 12
	// A listing that lacks more servers than this is more likely wrong than right.
	maxLookups  = 20
	pollTimeout = 10 * time.Minute
)

// round is one listing, awaited by all who asked for it before it began.
type round struct {
	done chan struct{}
	err  error
}

func newRound() *round { return &round{done: make(chan struct{})} }

// Observe returns once the record and the observations reflect a listing begun after this call.
func (s *Servers) Observe(ctx context.Context) error {
	s.mu.Lock()
	awaited := s.next
	select {
	case s.wanted <- struct{}{}:
	default:
	}
	s.mu.Unlock()
	select {
	case <-awaited.done:
		return awaited.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// ObserveUnlessRecent is Observe, unless the last listing is recent.
func (s *Servers) ObserveUnlessRecent(ctx context.Context) error {
	s.mu.Lock()
	age := time.Since(s.listAt)
	s.mu.Unlock()
	if age < time.Duration(requestsPerListing(s.World()))*freshPerRequest {
		return nil
	}
	return s.Observe(ctx)
}

// Watch lists the servers until the context ends, except while another controller is active.
func (s *Servers) Watch(ctx context.Context) {
	demand := rate.NewLimiter(1, demandBurst)
	tick := time.NewTicker(clusterstate.Tick)
	defer tick.Stop()
	var last time.Time
	var failures int
	var client *hetznerapi.Client
	for {
		asked := false
		select {
		case <-s.wanted:
			asked = true
		case <-tick.C:
		case <-ctx.Done():
			return
		}
		w := s.World()
		if w.View == nil {
			continue
		}
		pause := s.pause(w)
		if failures > 0 {
			pause = min(pause, time.Duration(failures*requestsPerListing(w))*busyPausePerRequest)
		}
		if !asked && (len(w.Standing.Redirect) > 0 || w.Now.Sub(last) < pause && client == s.Client()) {
			continue
		}
		if demand.WaitN(ctx, min(requestsPerListing(w), demandBurst)) != nil {
			return
		}
		client = s.Client()
		err := s.poll(ctx)
		if last, failures = time.Now(), failures+1; err == nil {
			failures = 0
		}
	}
}

func requestsPerListing(w clusterstate.World) int {
	return 1 + len(w.GetNodes())/serversPerPage + min(len(w.Spec.AutoscaledPools()), 1)
}

// pause is the time between listings: long while all is well, short just after a server was ordered or fell silent.
func (s *Servers) pause(w clusterstate.World) time.Duration {
	requests := time.Duration(requestsPerListing(w))
	pause := min(max(requests*idlePausePerRequest, minIdlePause), maxIdlePause)
	for _, n := range w.SortedNodes() {
		agent, server := w.Agents[n.GetName()], s.Listed(n)
		if !hasServer(n) || agent.Connected && server != nil && server.Status == hetznerdata.StatusRunning && !server.Busy {
			continue
		}
		since := n.GetRequestedAt().AsTime()
		if agent.Since.After(since) {
			since = agent.Since
		}
		pause = min(pause, max(requests*busyPausePerRequest, w.Now.Sub(since)/2))
	}
	return pause
}

func (s *Servers) poll(ctx context.Context) (err error) {
	s.mu.Lock()
	current := s.next
	s.next = newRound()
	select {
	case <-s.wanted: // This round serves that wish too.
	default:
	}
	s.mu.Unlock()
	var report observed.Report
	defer func() {
		report.Findings = append(report.Findings, finding.Explain(err, finding.HetznerUnavailable)...)
		s.Observed.Report(source, report)
		current.err = err
		close(current.done)
	}()

	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	w := s.World()
	listed, gone, err := s.list(ctx, w)
	if err != nil {
		return err
	}
	if w.Standing.Active {
		// One that has just lost the Lease only looks, as any standby does.
		if err := s.recordListing(ctx, w.View, listed, gone); err != nil && !errors.Is(err, store.ErrReadOnly) {
			return finding.Explain(err, finding.RecordUnsaved).Err()
		}
	}
	s.mu.Lock()
	s.listed, s.listAt = maps.Clone(listed), w.Now // remember changes it.
	s.mu.Unlock()
	after := s.Store.View()
	s.Observed.SetListing(observed.Listing{Machines: machines(w, after, listed, gone), At: w.Now})
	report.Findings = slices.Concat(unrecorded(w.View, after, listed), moved(after, listed), unfiltered(after, listed))
	return nil
}

// machines returns what a listing says of each node's server. The world is that of before the listing.
func machines(w clusterstate.World, after *record.View, listed map[int64]*hetznerdata.Server, gone []int64) map[string]observed.Machine {
	seen := map[string]observed.Machine{}
	for name, n := range after.GetNodes() {
		machine, server := w.Listing.Machines[name], listed[n.GetServer().GetId()]
		switch {
		case slices.Contains(gone, n.GetServer().GetId()):
			seen[name] = observed.Machine{Status: observed.StatusGone}
		case server != nil:
			if machine.Status == hetznerdata.StatusInitializing && server.Status != hetznerdata.StatusInitializing {
				machine.Made = w.Now
			}
			// A new server is off and locked while Hetzner attaches it, which may be minutes after the order.
			if machine.Status = server.Status; server.Status == hetznerdata.StatusOff && server.Busy {
				machine.Status = hetznerdata.StatusStarting
			}
			machine.Protected = server.Protected
			seen[name] = machine
		}
	}
	return seen
}

// list returns the cluster's servers by ID, and the recorded ones that are known to be gone.
func (s *Servers) list(ctx context.Context, w clusterstate.World) (map[int64]*hetznerdata.Server, []int64, error) {
	client := s.Client()
	servers, err := provision.ListServers(ctx, client, w.Spec, w.GetClusterId())
	if err != nil {
		return nil, nil, err
	}
	listed := map[int64]*hetznerdata.Server{}
	for _, server := range servers {
		listed[server.GetId()] = server
		// A restore takes in the servers that were made after its backup. Their agents would unmount what the record lacked.
		if pool, _ := w.Spec.Pool(server.Labels[hetznerdata.LabelPool]); w.Recovering() && w.Node(server.Name) == nil && server.NodeGroup() == "" {
			if err := provision.ReadAttachments(ctx, client, pool, w.GetClusterId(), server); err != nil {
				return nil, nil, err
			}
		}
	}
	// Absence from a listing proves nothing. The map's random order gives each missing server its turn.
	var gone []int64
	lookups := 0
	for n := range maps.Values(w.GetNodes()) {
		id := n.GetServer().GetId()
		if !hasServer(n) || listed[id] != nil {
			continue
		}
		if lookups++; lookups > maxLookups {
			break
		}
		server, err := client.Server(ctx, id)
		switch {
		case err != nil:
			return nil, nil, err
		case server == nil:
			gone = append(gone, id)
		default:
			listed[id] = server
		}
	}
	// A token of another project also gets a 404 for every server.
	if len(gone) > 0 {
		err = provision.CheckProject(ctx, client, w.GetClusterId(), w.GetInfrastructure())
	}
	return listed, gone, err
}

// remember replaces one server in the last listing with a newer sight of it.
func (s *Servers) remember(server *hetznerdata.Server) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.listed[server.GetId()] != nil {
		s.listed[server.GetId()] = server
	}
}

func (s *Servers) recordListing(ctx context.Context, before *record.View, listed map[int64]*hetznerdata.Server, gone []int64) error {
	var news []*hkctlv1.Event
	cluster := s.Store.View().Spec
	err := s.Store.Update(ctx, func(r *hkctlv1.Record) error {
		news = mergeListing(r, before, cluster, listed, gone, s.started)
		return nil
	})
	if err != nil {
		return err
	}
	for _, event := range news {
		s.Events.Add(event)
	}
	return nil
}
