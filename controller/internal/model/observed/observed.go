// Package observed holds what a controller observes and does not store: agents'
// health, Kubernetes' nodes, Hetzner's servers, and each workflow's progress.
package observed

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hkctl/hkctl/controller/internal/base/notify"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/kube"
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
	Listing    Listing
	// GoneBalancers holds the IDs of the load balancers that Hetzner has said do not exist.
	GoneBalancers map[int64]bool
	// BalancerRepairs is what the last look found wrong with those that exist.
	BalancerRepairs BalancerRepairs
	// HetznerChecked is the last apply for which this term has made, or failed to make, the network, the firewall and the load balancer.
	HetznerChecked uint64
	// HetznerSound is set if it made them.
	HetznerSound bool
	Reports      map[Source]Report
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

// Listing is the last look at the cluster's machines.
type Listing struct {
	// Machines are by their nodes' names.
	Machines map[string]Machine
	// At is when the listing began.
	At time.Time
}

// Machine is one node's, as its provider last showed it.
type Machine struct {
	Status hetznerdata.Status
	// Protected is set if its provider refuses to delete it.
	Protected bool
	// Made is when one that was seen initializing was first seen not to be.
	Made time.Time
}

// StatusGone is in a Listing for a machine that is known to exist no longer.
const StatusGone hetznerdata.Status = "gone"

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

// edit runs a change, which reports whether anyone need be woken for it. Agents and reports are changed through editAgents and editReports.
func (s *State) edit(change func(*Snapshot) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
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

// SetListing records a look at the machines.
func (s *State) SetListing(listing Listing) {
	s.edit(func(n *Snapshot) bool {
		n.Listing = listing
		return true
	})
}

// NoteBalancerGone adds to Snapshot.GoneBalancers. Hetzner never gives an ID again.
func (s *State) NoteBalancerGone(id int64) {
	s.edit(func(n *Snapshot) bool {
		gone := map[int64]bool{id: true}
		maps.Copy(gone, n.GoneBalancers)
		n.GoneBalancers = gone
		return true
	})
}

// BalancerRepairs holds, by a load balancer's ID, what it needs to match the spec. The next apply outdates it.
type BalancerRepairs struct {
	Attempt uint64
	Needed  map[int64][]string
}

// SetBalancerRepairs records Snapshot.BalancerRepairs.
func (s *State) SetBalancerRepairs(repairs BalancerRepairs) {
	s.edit(func(n *Snapshot) bool {
		changed := len(n.BalancerRepairs.Needed)+len(repairs.Needed) > 0
		n.BalancerRepairs = repairs
		return changed
	})
}

// SetHetznerChecked records Snapshot.HetznerChecked and HetznerSound.
func (s *State) SetHetznerChecked(attempt uint64, sound bool) {
	s.edit(func(n *Snapshot) bool {
		changed := n.HetznerChecked != attempt || n.HetznerSound != sound
		n.HetznerChecked, n.HetznerSound = attempt, sound
		return changed
	})
}

// Serving reports whether a node is Ready and initialised, as far as Kubernetes last said.
func (k Kubernetes) Serving(name string) bool {
	node := k.Nodes[name]
	return node.Ready && node.Initialised()
}

// Wake makes the loops run, for a change that is kept elsewhere.
func (s *State) Wake() { s.changed.Notify() }
