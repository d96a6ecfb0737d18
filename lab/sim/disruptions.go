package sim

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hkctl/hkctl/agent/host/memhost"
	"github.com/hkctl/hkctl/lab/sim/kubemodel"
)

// Disruption is what a controller or an agent did to a node.
type Disruption struct {
	Node string
	Kind DisruptionKind
	At   time.Time
}

// DisruptionKind says how a node was disrupted.
type DisruptionKind string

// The kinds.
const (
	ServerDeleted DisruptionKind = "its server was deleted"
	ServerStopped DisruptionKind = "its server was stopped or restarted at Hetzner"
	Rebooted      DisruptionKind = "it was rebooted"
	K3sStopped    DisruptionKind = "its k3s was stopped or restarted"
)

func (d Disruption) String() string {
	return d.Node + " was up and not drained when " + string(d.Kind) + " at " + d.At.Format(time.TimeOnly)
}

// Undrained returns the disruptions so far of nodes that were up and not drained.
// It goes by the machines and the model of Kubernetes, and never by the record.
func (b *Backend) Undrained() []Disruption {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return slices.Clone(b.undrained)
}

// judge must be called before a disruption. Call what it returns if the disruption took place.
func (g *guest) judge(kind DisruptionKind) (happened func()) {
	cluster, running := g.k3s.Cluster()
	if !running || g.meddlers.Load() > 0 || !g.backend.successorOf(cluster).NeedsDrain(g.name, kind != ServerDeleted) {
		return func() {}
	}
	b, disruption := g.backend, Disruption{g.name, kind, time.Now()}
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.undrained = append(b.undrained, disruption)
	}
}

// successorOf returns the cluster itself or, if it has been restored since, what it has become.
func (b *Backend) successorOf(cluster *kubemodel.Cluster) *kubemodel.Cluster {
	for _, d := range b.Datastores() {
		if d.Kubernetes.Identity() == cluster.Identity() {
			cluster = d.Kubernetes
		}
	}
	return cluster
}

// stopLag is how long after the call to systemd a unit's program may hear of its stop.
const stopLag = 100 * time.Millisecond

// meddle marks what happens to the machine as the lab's doing, until just after done is called.
func (g *guest) meddle() (done func()) {
	g.meddlers.Add(1)
	return func() { time.AfterFunc(stopLag, func() { g.meddlers.Add(-1) }) }
}

// sendJudged sends a controller's request to Hetzner. One that is refused disrupts nothing.
func (g *guest) sendJudged(transport http.RoundTripper, r *http.Request) (*http.Response, error) {
	happened := func() {}
	if target, kind := g.backend.disruptedBy(r); target != nil {
		happened = target.judge(kind)
	}
	response, err := transport.RoundTrip(r)
	if err != nil || response.StatusCode/100 != 4 {
		happened()
	}
	return response, err
}

func (b *Backend) disruptedBy(r *http.Request) (*guest, DisruptionKind) {
	server, action, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/v1/servers/"), "/actions/")
	id, _ := strconv.ParseInt(server, 10, 64) // Any other path gives 0, which has no machine.
	target, _ := b.guest(id)
	switch {
	case r.Method == http.MethodDelete:
		return target, ServerDeleted
	case slices.Contains([]string{"shutdown", "poweroff", "reboot", "reset", "rebuild"}, action):
		return target, ServerStopped
	}
	return nil, ""
}

// runK3s judges a stop of the unit while k3s still runs. A crash or the end of the boot is no such stop.
func (g *guest) runK3s(unit context.Context, p *memhost.Process) int {
	var this *boot
	g.locked(func() { this = g.boot })
	ctx, stop := context.WithCancelCause(context.WithoutCancel(unit))
	defer stop(nil)
	defer context.AfterFunc(unit, func() {
		if this.ctx.Err() == nil && !errors.Is(context.Cause(unit), errKilled) {
			g.judge(K3sStopped)()
		}
		stop(context.Cause(unit))
	})()
	return g.k3s.Service(ctx, p)
}
