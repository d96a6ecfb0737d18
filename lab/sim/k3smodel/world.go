// Package k3smodel is a model of k3s on a machine in memory. It reads the real
// configuration files, and fails as k3s fails: over tokens, node passwords,
// etcd's members and quorum, and a missing CCM.
package k3smodel

import (
	"context"
	"crypto/rand"
	"fmt"
	"io/fs"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hkctl/hkctl/agent/host/memhost"
	"github.com/hkctl/hkctl/lab/internal/latency"
	"github.com/hkctl/hkctl/lab/k3s/config"
	"github.com/hkctl/hkctl/lab/machine"
	"github.com/hkctl/hkctl/lab/sim/kubemodel"
	"github.com/hkctl/hkctl/lab/sim/vnet"
	"github.com/hkctl/hkctl/lab/watch"
	"github.com/hkctl/hkctl/proto/layout"
)

// Timing is how long things take.
type Timing struct {
	// Start is the time that k3s takes once it has all that it needs.
	Start time.Duration
	// NodeGrace is how long a silent node stays Ready.
	NodeGrace time.Duration
	// Latency is that of the API servers. It may be nil.
	Latency *latency.Source
}

// World is every k3s cluster of a lab.
type World struct {
	timing Timing
	watch  *watch.Watch
	ctx    context.Context
	cancel context.CancelFunc
	loops  sync.WaitGroup

	// mu guards all that follows, and etcd's membership in every cluster.
	mu       sync.Mutex
	clusters []*cluster
	// members is by the ID that a member's data on disk holds.
	members map[string]*member
	nodes   map[*vnet.Host]*Node
}

// NewWorld returns a world with no cluster. Close ends it. The watch is told what its clusters delete.
func NewWorld(timing Timing, watch *watch.Watch) *World {
	w := &World{timing: timing, watch: watch, members: map[string]*member{}, nodes: map[*vnet.Host]*Node{}}
	w.ctx, w.cancel = context.WithCancel(context.Background())
	return w
}

// Close stops every cluster's controllers. The machines must be off.
func (w *World) Close() {
	w.cancel()
	w.loops.Wait()
}

// Machine is where k3s runs.
type Machine struct {
	kubemodel.Machine
	Name string
	Arch machine.Arch
	Host *memhost.Machine
	Root fs.FS
	Net  *vnet.Host
	// DefaultAddress is that of the interface with the default route.
	DefaultAddress func() netip.Addr
}

// Node is k3s on one machine.
type Node struct {
	world   *World
	machine Machine
	// serving is set while a server answers on the API port.
	serving atomic.Pointer[server]
	// joined is the cluster that its kubelet last reported to, while that runs.
	joined atomic.Pointer[cluster]
	// peering is set while etcd runs.
	peering atomic.Bool
	failure atomic.Pointer[Failure]
	// latePolicy is set while its kubelet wins the race with the network policy controller.
	latePolicy atomic.Bool
}

// Install makes a machine's k3s program, k3s units and kubectl behave as the model.
func (w *World) Install(m Machine) *Node {
	n := &Node{world: w, machine: m}
	m.Host.Program("k3s", n.command)
	m.Host.Program("kubectl", n.kubectl)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.nodes[m.Net] = n
	return n
}

// Remove forgets a machine that was deleted.
func (n *Node) Remove() {
	n.world.mu.Lock()
	defer n.world.mu.Unlock()
	delete(n.world.nodes, n.machine.Net)
}

// Answers reports whether k3s has a port open.
func (n *Node) Answers(port uint16) bool {
	switch port {
	case layout.APIPort:
		return n.serving.Load() != nil
	case etcdPeerPort:
		return n.peering.Load()
	default:
		c := n.joined.Load()
		return c != nil && c.kube.ServesNodePort(int(port))
	}
}

// Cluster returns the Kubernetes that the node's kubelet reports to, if it runs.
func (n *Node) Cluster() (*kubemodel.Cluster, bool) {
	if c := n.joined.Load(); c != nil {
		return c.kube, true
	}
	return nil, false
}

const binaryFormat = "simulated k3s %s for %s\n"

// Binary returns the content of the model's program, for a release and an architecture.
func Binary(version string, arch machine.Arch) []byte {
	return fmt.Appendf(nil, binaryFormat, version, arch)
}

// versionOf returns the release of a program that this machine can execute.
func (n *Node) versionOf(binary []byte) (string, bool) {
	var version, arch string
	_, err := fmt.Sscanf(string(binary), binaryFormat, &version, &arch)
	return version, err == nil && string(binary) == string(Binary(version, n.machine.Arch))
}

func (n *Node) load(role config.Role, args []string) (*config.Config, error) {
	c, err := config.Load(role, config.Source{Root: n.machine.Root, Args: args})
	if err != nil {
		return nil, err
	}
	return c, c.Check()
}

func (n *Node) readText(path string) string {
	data, _ := n.machine.Host.ReadFile(path) // A missing file reads as empty.
	return strings.TrimSpace(string(data))
}

func (n *Node) writeText(path, text string) { n.machine.Host.WriteFile(path, []byte(text+"\n"), 0o600) }

func randomHex(digits int) string {
	b := make([]byte, digits/2)
	rand.Read(b)
	return fmt.Sprintf("%x", b)
}
