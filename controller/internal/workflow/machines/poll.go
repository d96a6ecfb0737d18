package machines

import (
	"context"
	"maps"
	"time"

	"golang.org/x/time/rate"

	"github.com/hkctl/hkctl/controller/internal/adapter/core"
	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const inventorySource observed.Source = "inventory"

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

// Refresh returns once the record and the inventory reflect a listing begun after this call.
func (f *Fleet) Refresh(ctx context.Context) error {
	f.mu.Lock()
	awaited := f.next
	select {
	case f.wanted <- struct{}{}:
	default:
	}
	f.mu.Unlock()
	select {
	case <-awaited.done:
		return awaited.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Freshen is Refresh, unless the last listing is recent.
func (f *Fleet) Freshen(ctx context.Context) error {
	f.mu.Lock()
	age := time.Since(f.listAt)
	f.mu.Unlock()
	if age < time.Duration(requestsPerListing(f.env.World()))*freshPerRequest {
		return nil
	}
	return f.Refresh(ctx)
}

// Watch lists the servers until the context ends, except while another controller is active.
func (f *Fleet) Watch(ctx context.Context) {
	demand := rate.NewLimiter(1, demandBurst)
	tick := time.NewTicker(core.Tick)
	defer tick.Stop()
	var last time.Time
	var failures int
	var client *hetznerapi.Client
	for {
		asked := false
		select {
		case <-f.wanted:
			asked = true
		case <-tick.C:
		case <-ctx.Done():
			return
		}
		w := f.env.World()
		if w.View == nil {
			continue
		}
		pause := f.pause(w)
		if failures > 0 {
			pause = min(pause, time.Duration(failures*requestsPerListing(w))*busyPausePerRequest)
		}
		if !asked && (len(w.Standing.Redirect) > 0 || w.Now.Sub(last) < pause && client == f.env.Cloud()) {
			continue
		}
		if demand.WaitN(ctx, min(requestsPerListing(w), demandBurst)) != nil {
			return
		}
		client = f.env.Cloud()
		err := f.poll(ctx)
		if last, failures = time.Now(), failures+1; err == nil {
			failures = 0
		}
	}
}

func requestsPerListing(w core.World) int {
	return 1 + len(w.GetNodes())/serversPerPage + min(len(w.Spec.AutoscaledPools()), 1)
}

// pause is the time between listings: long while all is well, short just after a server was ordered or fell silent.
func (f *Fleet) pause(w core.World) time.Duration {
	requests := time.Duration(requestsPerListing(w))
	pause := min(max(requests*idlePausePerRequest, minIdlePause), maxIdlePause)
	for _, node := range w.SortedNodes() {
		agent, server := w.Agents[node.GetName()], f.Server(node)
		if node.GetGone() || node.GetServer() == nil || agent.Connected && server != nil && server.Status == hetznerdata.StatusRunning && !server.Busy {
			continue
		}
		since := node.GetRequestedAt().AsTime()
		if agent.Since.After(since) {
			since = agent.Since
		}
		pause = min(pause, max(requests*busyPausePerRequest, w.Now.Sub(since)/2))
	}
	return pause
}

func (f *Fleet) poll(ctx context.Context) (err error) {
	f.mu.Lock()
	current := f.next
	f.next = newRound()
	select {
	case <-f.wanted: // This round serves that wish too.
	default:
	}
	f.mu.Unlock()
	var report observed.Report
	defer func() {
		report.Findings = append(report.Findings, finding.Explain(err, finding.HetznerUnavailable)...)
		f.env.Live.Report(inventorySource, report)
		current.err = err
		close(current.done)
	}()

	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	w := f.env.World()
	listed, gone, err := f.list(ctx, w)
	if err != nil {
		return err
	}
	if w.Standing.Active {
		if err := f.recordListing(ctx, w.View, listed, gone); err != nil {
			return finding.Explain(err, finding.RecordUnsaved).Err()
		}
	}
	states, made := map[int64]hetznerdata.Status{}, map[int64]time.Time{}
	for id, server := range listed {
		if w.Inventory.Status[id] == hetznerdata.StatusInitializing && server.Status != hetznerdata.StatusInitializing {
			made[id] = w.Now
		} else if at, known := w.Inventory.Made[id]; known {
			made[id] = at
		}
		// A new server is off and locked while Hetzner attaches it, which may be minutes after the order.
		if states[id] = server.Status; server.Status == hetznerdata.StatusOff && server.Busy {
			states[id] = hetznerdata.StatusStarting
		}
	}
	for _, id := range gone {
		states[id] = observed.StatusGone
	}
	f.mu.Lock()
	f.listed, f.listAt = maps.Clone(listed), w.Now // remember changes it.
	f.mu.Unlock()
	f.env.Live.SetInventory(observed.Inventory{Status: states, Made: made, At: w.Now})
	report.Findings = unrecorded(w.View, f.env.Store.View(), listed)
	return nil
}

// list returns the cluster's servers by ID, and the recorded ones that are known to be gone.
func (f *Fleet) list(ctx context.Context, w core.World) (map[int64]*hetznerapi.Server, []int64, error) {
	client := f.env.Cloud()
	servers, err := provision.ListServers(ctx, client, w.Spec, w.GetClusterId())
	if err != nil {
		return nil, nil, err
	}
	listed := map[int64]*hetznerapi.Server{}
	for _, server := range servers {
		listed[server.GetId()] = server
	}
	// Absence from a listing proves nothing. The map's random order gives each missing server its turn.
	var gone []int64
	lookups := 0
	for node := range maps.Values(w.GetNodes()) {
		id := node.GetServer().GetId()
		if id == 0 || node.GetGone() || listed[id] != nil {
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
func (f *Fleet) remember(server *hetznerapi.Server) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.listed[server.GetId()] != nil {
		f.listed[server.GetId()] = server
	}
}

func (f *Fleet) recordListing(ctx context.Context, before *record.View, listed map[int64]*hetznerapi.Server, gone []int64) error {
	var news []*hkctlv1.Event
	cluster := f.env.Store.View().Spec
	err := f.env.Store.Update(ctx, func(r *hkctlv1.Record) error {
		news = mergeListing(r, before, cluster, listed, gone, f.started)
		return nil
	})
	if err != nil {
		return err
	}
	for _, event := range news {
		f.env.Events.Add(event)
	}
	return nil
}
