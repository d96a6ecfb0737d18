// Package kubemodel is a model of Kubernetes, as far as hkctl's controller can
// tell: nodes, Secrets, Leases, releases whose pods are scheduled and can fail,
// drains, and what the autoscaler does. The CCM runs against it.
package kubemodel

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/hkctl/hkctl/controller/kube"
	"github.com/hkctl/hkctl/lab/internal/broadcast"
	"github.com/hkctl/hkctl/lab/watch"
)

const (
	tick = time.Second
	// settle gathers a burst of changes into one pass over all nodes.
	settle = 20 * time.Millisecond
)

// state is what etcd would hold. A snapshot is its JSON.
type state struct {
	UID       string
	Revision  int64
	Nodes     map[string]*node
	Secrets   map[string]kube.Secret
	Accounts  map[string]*account
	Leases    map[string]kube.Lease
	Releases  map[string]*release
	Manifests map[string]kube.Manifest
	// CustomGroups are the API groups that applied manifests have defined.
	CustomGroups map[string]bool
	Workloads    map[string]*workload
	Services     map[string]*service
	Objects      map[string]*stored
	// ServiceLB is whether k3s's own load balancer serves Services.
	ServiceLB bool
}

// Cluster is one Kubernetes cluster.
type Cluster struct {
	// changed fires on every write.
	changed broadcast.Signal

	mu sync.Mutex
	state
	// nodeRevision grows with every change to a node.
	nodeRevision int64
	faults       Faults
	signingKeys  []string
	// watch may be nil.
	watch *watch.Watch
}

// Faults are what is wrong inside a cluster.
type Faults struct {
	// Crashing, BadImage and Unschedulable hold names of workloads.
	Crashing, BadImage, Unschedulable map[string]bool
	// StuckDrains holds the nodes with a pod that a disruption budget protects.
	StuckDrains map[string]bool
}

// Machine is what pods and Helm need from the machine that they run on.
type Machine interface {
	// Transport makes HTTP requests from the machine.
	Transport() http.RoundTripper
	// ReachRegistry says why images cannot be pulled, if they cannot.
	ReachRegistry() error
	// ResetsProbes reports whether SELinux keeps a container from the connections that it accepts.
	ResetsProbes() bool
}

// Packaged says which of k3s's own components a cluster has.
type Packaged struct{ CoreDNS, LocalStorage, ServiceLB bool }

// New returns an empty cluster with a new identity.
func New() *Cluster {
	c := &Cluster{state: state{
		UID: newUID(), Nodes: map[string]*node{}, Secrets: map[string]kube.Secret{}, Leases: map[string]kube.Lease{},
		Releases: map[string]*release{}, Manifests: map[string]kube.Manifest{}, CustomGroups: map[string]bool{},
		Workloads: map[string]*workload{}, Services: map[string]*service{}, Accounts: map[string]*account{}, Objects: map[string]*stored{},
	}}
	c.Heal()
	return c
}

func newUID() string {
	var b [16]byte
	rand.Read(b[:])
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

// Snapshot returns the cluster's data.
func (c *Cluster) Snapshot() ([]byte, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return json.Marshal(c.state)
}

// Restore returns a cluster with a snapshot's data and identity.
func Restore(snapshot []byte) (*Cluster, error) {
	c := New()
	return c, json.Unmarshal(snapshot, &c.state)
}

// Identity returns the UID of the kube-system namespace.
func (c *Cluster) Identity() string { return c.UID }

// Changed returns a channel that the next write closes.
func (c *Cluster) Changed() <-chan struct{} { return c.changed.Next() }

// SetPackaged installs or removes k3s's own components, as a server does at its start.
func (c *Cluster) SetPackaged(p Packaged) {
	c.write(func() {
		c.ServiceLB = p.ServiceLB
		critical := []toleration{{Key: "CriticalAddonsOnly", Operator: exists}, {Key: ControlPlaneLabel, Operator: exists, Effect: noSchedule}}
		for name, wanted := range map[string]bool{"coredns": p.CoreDNS, "local-path-provisioner": p.LocalStorage} {
			if object := deployment(kube.SystemNamespace, name); wanted {
				c.setWorkload(object, podTemplate{Image: "rancher/" + name, Tolerations: critical}, 1)
			} else {
				c.deleteObject(object)
			}
		}
	})
}

// Break changes the cluster's faults.
func (c *Cluster) Break(change func(Faults)) { c.write(func() { change(c.faults) }) }

// Heal ends the cluster's faults.
func (c *Cluster) Heal() {
	c.write(func() { c.faults = Faults{map[string]bool{}, map[string]bool{}, map[string]bool{}, map[string]bool{}} })
}

func (c *Cluster) read(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}

func (c *Cluster) write(f func()) {
	c.read(f)
	c.changed.Notify()
}

// Control is how a cluster's controllers run.
type Control struct {
	// Available reports whether any API server answers. Nothing happens while none does.
	Available func() bool
	// NodeGrace is how long a silent node stays Ready.
	NodeGrace time.Duration
}

// Run is the cluster's controllers and scheduler, the CCM and the autoscaler, until ctx ends.
func (c *Cluster) Run(ctx context.Context, control Control) {
	var loops sync.WaitGroup
	defer loops.Wait()
	loops.Go(func() { c.runCCM(ctx, control.Available) })
	loops.Go(func() { c.Every(ctx, control.Available, (&scaler{cluster: c}).step) })
	var lastPass, since time.Time
	c.Every(ctx, control.Available, func(context.Context) {
		if time.Since(lastPass) > 3*tick {
			since = time.Now() // Nodes could not report during an outage.
		}
		lastPass = time.Now()
		c.read(func() {
			if time.Since(since) > control.NodeGrace {
				c.expireNodes(control.NodeGrace)
			}
			c.runWorkloads()
			c.runGateways()
		})
	})
}

// Every calls step after each burst of writes and once a second, while the cluster is available.
func (c *Cluster) Every(ctx context.Context, available func() bool, step func(context.Context)) {
	for running := true; running; {
		changed := c.Changed()
		if available() {
			step(ctx)
		}
		running = broadcast.Sleep(ctx, settle) && broadcast.Wait(ctx, tick-settle, changed)
	}
}

func key(namespace, name string) string { return namespace + "/" + name }
