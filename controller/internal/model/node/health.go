package node

import (
	"sync"
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Health is whether a node does its job now.
type Health int

const (
	// Unknown is not yet observed, or observed too long ago. It never permits a disruption, and never counts as well.
	Unknown Health = iota
	Up
	Down
)

func (h Health) String() string { return [...]string{"unknown", "up", "down"}[h] }

const (
	// noticedWithin is how long Kubernetes takes to notice a kubelet that has stopped.
	noticedWithin = time.Minute
	// ReconnectWithin is how long agents and kubelets have to find a controller or an API server that has just started.
	ReconnectWithin = 30 * time.Second
	// startsWithin is how long a sound k3s server takes to start.
	startsWithin = 30 * time.Second
	// listingLasts is a little more than the longest pause between two looks at the machines.
	listingLasts = 6 * time.Minute
)

// Roster is a cluster's nodes and what is observed of them, at one moment.
type Roster struct {
	record *hkctlv1.Record
	spec   *spec.Cluster
	sorted []*hkctlv1.NodeRecord
	seen   observed.Snapshot
	now    time.Time
	// restartKey returns the key that a node's k3s should be running with.
	restartKey func(*hkctlv1.NodeRecord) string
	// holders is Holders of all nodes, which the budget may ask for of each.
	holders func() map[SlotID]*hkctlv1.NodeRecord
}

// NewRoster takes the record's nodes in Compare's order.
func NewRoster(r *hkctlv1.Record, cluster *spec.Cluster, sorted []*hkctlv1.NodeRecord, restartKey func(*hkctlv1.NodeRecord) string, seen observed.Snapshot, now time.Time) *Roster {
	holders := sync.OnceValue(func() map[SlotID]*hkctlv1.NodeRecord { return Holders(sorted) })
	return &Roster{record: r, spec: cluster, sorted: sorted, seen: seen, now: now, restartKey: restartKey, holders: holders}
}

// Health weighs three witnesses: the machine's provider, its agent, and Kubernetes.
func (r *Roster) Health(n *hkctlv1.NodeRecord) Health {
	health, _ := r.health(n)
	return health
}

// Doubt says what must be observed before a node's health is known, or returns "".
func (r *Roster) Doubt(n *hkctlv1.NodeRecord) string {
	_, waitingFor := r.health(n)
	return waitingFor
}

// UpWithAgent reports whether a node is up and can also be given work.
func (r *Roster) UpWithAgent(n *hkctlv1.NodeRecord) bool {
	return r.seen.Agents[n.GetName()].Connected && r.Health(n) == Up
}

func (r *Roster) health(n *hkctlv1.NodeRecord) (_ Health, waitingFor string) {
	name, agent, api := n.GetName(), r.seen.Agents[n.GetName()], &r.seen.Kubernetes
	switch {
	case !HasMachine(n), !HasEnrolled(n) && !AwaitsKey(n), r.IsOff(n), r.k3sIsDown(n):
		return Down, ""
	case !RunsK3s(n) && agent.Connected:
		return Up, ""
	case !RunsK3s(n) && r.silentFor(name) > noticedWithin:
		return Down, ""
	case !RunsK3s(n):
		return Unknown, "its agent to connect"
	case !api.Up && name == r.record.GetActive() && r.seen.Standing.Active && r.now.Sub(api.Since) > noticedWithin:
		return Down, "" // It is this node's own API server that does not answer.
	case !api.Up:
		return Unknown, "the Kubernetes API"
	case api.Nodes == nil, !api.Serving(name) && r.mayReportSoon(n):
		return Unknown, "Kubernetes to report on " + name
	case !api.Serving(name):
		return Down, ""
	case agent.Connected && !r.seen.K3sUp(name, r.now) && r.startingFor(name) <= noticedWithin:
		return Unknown, "k3s to start on " + name
	case !agent.Connected && r.silentFor(name) <= noticedWithin:
		return Unknown, "its agent to connect, or Kubernetes to report on " + name
	}
	return Up, ""
}

// IsOff reports whether a recent look at the machines, made since the agent last spoke, found this one off or gone.
// A cut in power closes no connection, so the agent seems connected for some time yet.
func (r *Roster) IsOff(n *hkctlv1.NodeRecord) bool {
	listing := r.seen.Listing
	status := listing.Machines[n.GetName()].Status
	return (status == hetznerdata.StatusOff || status == observed.StatusGone) &&
		listing.At.After(r.seen.Agents[n.GetName()].HeardAt) && r.now.Sub(listing.At) < listingLasts
}

// k3sIsDown reports whether the agent says that k3s is stopped or cannot start. One restart is not that.
func (r *Roster) k3sIsDown(n *hkctlv1.NodeRecord) bool {
	agent := r.seen.Agents[n.GetName()]
	unit := agent.K3s()
	if !agent.Connected || unit == nil || r.seen.K3sUp(n.GetName(), r.now) {
		return false
	}
	switch state := unit.GetActiveState(); {
	case state == "inactive", state == "failed", agent.K3sFailing(r.now) && unit.GetRecentRestarts() > 1:
		return true
	default:
		// A worker may serve for minutes before its unit is active.
		return IsControlPlane(n) && state == "activating" && agent.Now(r.now).Sub(unit.GetSince().AsTime()) > startsWithin
	}
}

// mayReportSoon reports whether Kubernetes' "not Ready" may be from before its API server came back.
func (r *Roster) mayReportSoon(n *hkctlv1.NodeRecord) bool {
	since, agent := r.seen.Kubernetes.Since, r.seen.Agents[n.GetName()]
	lostSince := !agent.Connected && agent.Since.After(since)
	return HasJoined(n) && JoinedAt(n).Before(since) && r.now.Sub(since) < ReconnectWithin && !lostSince
}

// startingFor returns how long a connected agent has said that k3s is not up.
func (r *Roster) startingFor(name string) time.Duration {
	agent := r.seen.Agents[name]
	if since := agent.K3s().GetSince(); since != nil {
		return agent.Now(r.now).Sub(since.AsTime())
	}
	return r.now.Sub(agent.Since)
}

// silentFor returns how long an agent that is not connected has stayed away from this controller.
func (r *Roster) silentFor(name string) time.Duration {
	return min(r.now.Sub(r.seen.Agents[name].Since), r.now.Sub(r.seen.Standing.Since))
}
