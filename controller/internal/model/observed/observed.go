// Package observed holds what a controller observes and does not store: agents'
// health, Kubernetes' nodes, Hetzner's servers, and each workflow's progress.
package observed

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/base/notify"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/kube"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// State is safe for concurrent use. What it returns must not be changed.
type State struct {
	changed notify.Signal

	mu       sync.Mutex
	snapshot Snapshot
	// These are set while a caller may hold the snapshot's map, which is then copied before a change.
	agentsLent, reportsLent bool
}

// Snapshot is all observations at one moment.
type Snapshot struct {
	Standing   Standing
	Agents     map[string]Agent
	Kubernetes Kubernetes
	Inventory  Inventory
	Reports    map[Source]Report
}

// Standing is a controller's place among its peers.
type Standing struct {
	// Active is set while it may change things.
	Active bool
	// Redirect is where the active controller is, when that is another.
	Redirect []string
	// Since is when agents could first have connected here.
	Since time.Time
	// Changed is when Active or Redirect last changed.
	Changed time.Time
}

// Kubernetes is the cluster as its local API server shows it.
type Kubernetes struct {
	// Cluster is nil until k3s has written a kubeconfig for the recorded cluster.
	Cluster kube.Cluster
	// Up is set while the API server answers; otherwise Error says why not, and Since from when.
	Up    bool
	Error string
	Since time.Time
	// Nodes is nil until they are known, and stale while the API server is down.
	Nodes map[string]kube.Node
}

// Inventory is the last listing of the cluster's servers.
type Inventory struct {
	// Status is Hetzner's word for each server's state, by ID.
	Status map[int64]hetznerdata.Status
	// Made is when a server that was seen initializing was first seen not to be, by ID.
	Made map[int64]time.Time
	// At is when the listing began.
	At time.Time
}

// StatusGone is in an Inventory for a server that Hetzner says no longer exists.
const StatusGone hetznerdata.Status = "gone"

// Source names a workflow.
type Source string

// Report is a workflow's own account of itself.
type Report struct {
	// Attempt is the last apply that it has looked at; 0 if applies do not concern it.
	Attempt    uint64
	Findings   finding.List
	WaitingFor []string
	Addons     []*hkctlv1.AddonStatus
	// Busy says what it is doing to each node that it has taken out of service, by name.
	Busy map[string]string
	// Changing is set while it has nodes to create, change or remove.
	Changing bool

	// readySince holds when each of Addons that is ready became so.
	readySince map[string]time.Time
}

// AddonReadyFor returns how long an add-on has been ready, and whether any workflow reports on it.
func (s Snapshot) AddonReadyFor(name string, now time.Time) (_ time.Duration, watched bool) {
	for _, report := range s.Reports {
		if since, ready := report.readySince[name]; ready {
			return now.Sub(since), true
		}
		watched = watched || slices.ContainsFunc(report.Addons, func(addon *hkctlv1.AddonStatus) bool { return addon.GetName() == name })
	}
	return 0, watched
}

func (r Report) equal(other Report) bool {
	return r.Attempt == other.Attempt && r.Changing == other.Changing && slices.Equal(r.WaitingFor, other.WaitingFor) && maps.Equal(r.Busy, other.Busy) &&
		equalMessages(r.Findings, other.Findings) && equalMessages(r.Addons, other.Addons)
}

func equalMessages[M proto.Message](a, b []M) bool {
	return slices.EqualFunc(a, b, func(x, y M) bool { return proto.Equal(x, y) })
}

// New returns an empty state.
func New() *State {
	return &State{snapshot: Snapshot{
		Standing:   Standing{Since: time.Now(), Changed: time.Now()},
		Kubernetes: Kubernetes{Since: time.Now()},
		Agents:     map[string]Agent{},
		Reports:    map[Source]Report{},
	}}
}

// Changed returns a channel that the next change closes.
func (s *State) Changed() <-chan struct{} { return s.changed.Next() }

// Snapshot returns all that is observed now.
func (s *State) Snapshot() Snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.agentsLent, s.reportsLent = true, true
	return s.snapshot
}

// Standing returns this controller's place among its peers.
func (s *State) Standing() Standing {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.snapshot.Standing
}

// Kubernetes returns the state of the cluster's API.
func (s *State) Kubernetes() Kubernetes {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.snapshot.Kubernetes
}

// edit runs a change, which reports whether anyone need be woken for it. Agents are changed through editAgents.
func (s *State) edit(change func(*Snapshot) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.reportsLent {
		s.snapshot.Reports, s.reportsLent = maps.Clone(s.snapshot.Reports), false
	}
	if change(&s.snapshot) {
		s.changed.Notify()
	}
}

// SetStanding records whether this controller is active and, if not, where the active one is.
func (s *State) SetStanding(active bool, redirect []string) {
	s.edit(func(n *Snapshot) bool {
		old := n.Standing
		n.Standing.Active, n.Standing.Redirect = active, redirect
		if len(old.Redirect) > 0 && len(redirect) == 0 {
			n.Standing.Since = time.Now()
		}
		if old.Active == active && slices.Equal(old.Redirect, redirect) {
			return false
		}
		n.Standing.Changed = time.Now()
		return true
	})
}

// SetKubernetes records a probe of the API server.
func (s *State) SetKubernetes(cluster kube.Cluster, probe error) {
	s.edit(func(n *Snapshot) bool {
		k := &n.Kubernetes
		changed := k.Up != (probe == nil) || k.Cluster != cluster
		if k.Up != (probe == nil) {
			k.Since = time.Now()
		}
		k.Cluster, k.Up, k.Error = cluster, probe == nil, ""
		if probe != nil {
			k.Error = probe.Error()
		}
		return changed
	})
}

// SetKubernetesNodes records the cluster's Node objects.
func (s *State) SetKubernetesNodes(nodes []kube.Node) {
	byName := make(map[string]kube.Node, len(nodes))
	for _, node := range nodes {
		byName[node.Name] = node
	}
	s.edit(func(n *Snapshot) bool {
		n.Kubernetes.Nodes = byName
		return true
	})
}

// SetInventory records a listing of the servers.
func (s *State) SetInventory(inventory Inventory) {
	s.edit(func(n *Snapshot) bool {
		n.Inventory = inventory
		return true
	})
}

// Report replaces a workflow's report.
func (s *State) Report(source Source, report Report) {
	s.edit(func(n *Snapshot) bool {
		old, known := n.Reports[source]
		report.readySince = map[string]time.Time{}
		for _, addon := range report.Addons {
			if addon.GetReady() {
				report.readySince[addon.GetName()] = cmp.Or(old.readySince[addon.GetName()], time.Now())
			}
		}
		n.Reports[source] = report
		return !known || !old.equal(report)
	})
}

// Reported reports whether any workflow has a finding of a kind.
func (s *State) Reported(kind finding.Kind) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, report := range s.snapshot.Reports {
		if report.Findings.Has(kind) {
			return true
		}
	}
	return false
}

// Withdraw removes the report of a workflow that has stopped.
func (s *State) Withdraw(source Source) {
	s.edit(func(n *Snapshot) bool {
		delete(n.Reports, source)
		return true
	})
}

// Serving reports whether a node is Ready and initialised, as far as Kubernetes last said.
func (k Kubernetes) Serving(name string) bool {
	node := k.Nodes[name]
	return node.Ready && node.Initialised()
}

// Wake makes the loops run, for a change that is kept elsewhere.
func (s *State) Wake() { s.changed.Notify() }
