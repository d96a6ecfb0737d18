package apipath

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/internal/model/taskqueue"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/relay"
)

// Source names the report of Watch.
const Source observed.Source = "paths"

const (
	// A probe opens a connection and sends nothing, so it costs none of the rate limit.
	probeEvery = 4 * time.Second
	// deadAfter allows for one lost probe, and for an agent's restart.
	deadAfter = 10 * time.Second
	// steadyAfter gives the other NAT server's agent time to find a controller that has just taken over.
	steadyAfter = 3 * time.Second
	// reportAfter outlasts a NAT server's boot.
	reportAfter = 30 * time.Second
)

// sightings is how connections by one path have gone.
type sightings struct {
	workedAt time.Time
	// err is that of the last one, and since when they have all worked, or all failed.
	err   error
	since time.Time
}

func (s sightings) works(now time.Time) bool { return now.Sub(s.workedAt) < deadAfter }

func (p *Paths) sightingsOf(path string) sightings {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.seen[path]
}

func (p *Paths) note(path string, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	seen, now := p.seen[path], time.Now()
	if err == nil && (seen.err != nil || !seen.works(now)) || err != nil && seen.err == nil {
		seen.since = now
	}
	if seen.err = err; err == nil {
		seen.workedAt, p.doubted = now, p.doubted && path != direct
	}
	p.seen[path] = seen
}

// Health says whether a NAT server reaches the internet. It is unknown for the first moments, and after one failure.
func (p *Paths) Health(nat string) node.Health {
	switch seen, now := p.sightingsOf(nat), time.Now(); {
	case !seen.works(now):
		return node.Down
	case seen.err == nil && now.Sub(seen.since) >= steadyAfter:
		return node.Up
	}
	return node.Unknown
}

// Watch probes the paths until the context ends, and reports when the controller has none of its own.
func (p *Paths) Watch(ctx context.Context) {
	jobs := p.NewJobs(ctx, finding.HetznerUnavailable)
	defer jobs.Wait()
	p.Reconcile(ctx, Source, func(w clusterstate.World) observed.Report {
		address, paths := relay.AddressOf(cmp.Or(w.GetEndpoints().GetHetzner(), hcloud.Endpoint)), p.toProbe(w)
		for _, path := range paths {
			jobs.Once(path, fmt.Sprint(w.Now.Truncate(probeEvery).Unix()), func(ctx context.Context) error {
				if conn, err := p.dial(ctx, path, address); err == nil {
					conn.Close()
				}
				return nil
			})
		}
		jobs.Keep(func(path string) bool { return slices.Contains(paths, path) })
		p.tidy(w)
		if cutOff := p.CutOff(w); cutOff != nil {
			return observed.Report{Findings: finding.List{cutOff}}
		}
		return observed.Report{Findings: p.stranded(w)}
	})
}

func (p *Paths) toProbe(w clusterstate.World) (paths []string) {
	if len(w.Standing.Redirect) > 0 {
		return nil
	}
	for _, n := range w.NATServers() {
		if w.Agents[n.GetName()].Connected {
			paths = append(paths, n.GetName())
		}
	}
	relayed := slices.ContainsFunc(paths, func(path string) bool { return p.Health(path) == node.Up })
	if p.choosesPath(w.View) && (!relayed || !p.isBehindNAT(w.View)) {
		paths = append(paths, direct)
	}
	return paths
}

func (p *Paths) tidy(w clusterstate.World) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(w.Standing.Redirect) > 0 {
		p.probedSince = w.Now
	}
	maps.DeleteFunc(p.seen, func(path string, _ sightings) bool { return path != direct && path != Lent && w.Node(path) == nil })
}

// CutOff returns nil unless the controller has no path of its own, and the fault is known to be the cluster's.
func (p *Paths) CutOff(w clusterstate.World) *hkctlv1.Finding {
	// A new cluster's NAT server is still booting, and a sole one may be rebooted on purpose.
	excused := w.Spec.Network.NAT != nil && w.GetActiveNat() == "" || taskqueue.Running(w.Record, w.GetActiveNat()) != nil && node.HasMachine(w.Node(w.GetActiveNat()))
	if !p.choosesPath(w.View) || excused {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	workedAt := p.probedSince
	for path, seen := range p.seen {
		if path != Lent && seen.workedAt.After(workedAt) {
			workedAt = seen.workedAt
		}
	}
	if w.Now.Sub(workedAt) < deadAfter {
		return nil
	}
	f, relays := finding.ControllerCutOff.Newf("the controller on %s cannot reach Hetzner's API", w.Self), 0
	for _, n := range w.NATServers() {
		name := n.GetName()
		switch err := p.seen[name].err; {
		case !w.Agents[name].Connected || err == nil || errors.Is(err, errNoAnswer) || errors.Is(err, errNotOffered):
			f.Evidence = append(f.Evidence, "the NAT server "+name+" does not answer")
		default:
			f.Evidence, relays = append(f.Evidence, err.Error()), relays+1
		}
	}
	if err := p.seen[direct].err; err != nil {
		f.Evidence = append(f.Evidence, err.Error())
	}
	switch {
	case p.seen[Lent].workedAt.After(workedAt):
		f.Message += ", although hkctl can"
	case relays > 0 || !p.isBehindNAT(w.View):
		return nil // It may be Hetzner that is down.
	}
	return f
}

// stranded names the NAT servers that answer, and cannot reach what another path can.
func (p *Paths) stranded(w clusterstate.World) (found finding.List) {
	reachable := !p.choosesPath(w.View) || p.Health(direct) != node.Down ||
		slices.ContainsFunc(w.NATServers(), func(n *hkctlv1.NodeRecord) bool { return p.Health(n.GetName()) == node.Up })
	for _, n := range w.NATServers() {
		name := n.GetName()
		seen, agent := p.sightingsOf(name), w.Agents[name]
		// An agent that has yet to be updated offers no relay.
		if reachable && agent.Connected && seen.err != nil && !errors.Is(seen.err, errNotOffered) && w.Now.Sub(seen.since) > reportAfter {
			f := finding.NATNoWayOut.Newf("the NAT server %s cannot reach the internet", name)
			f.Node, f.Fix, f.Evidence = name, finding.Fill(f.GetFix(), name, ""), []string{seen.err.Error()}
			found = append(found, f)
		}
	}
	return found
}
