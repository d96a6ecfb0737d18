package kubemodel

import (
	"cmp"
	"crypto/sha256"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/hkctl/hkctl/controller/kube"
)

// ControlPlaneLabel is set on servers, and is the key of their usual taint.
const ControlPlaneLabel = "node-role.kubernetes.io/control-plane"

const (
	taintNotReady    = "node.kubernetes.io/not-ready"
	taintUnreachable = "node.kubernetes.io/unreachable"
	taintCordoned    = "node.kubernetes.io/unschedulable"
	taintDiskFull    = "node.kubernetes.io/disk-pressure"
	noSchedule       = "NoSchedule"
	noExecute        = "NoExecute"
	reasonSilent     = "NodeStatusUnknown"
)

// A kubelet compares its status with its Node's every statusSync, and posts one that is unchanged every reportEvery.
const (
	statusSync  = 10 * time.Second
	reportEvery = 5 * time.Minute
)

type node struct {
	// Node is replaced whole and never changed in place, since watchers hold on to it.
	Node kube.Node
	IP   string
	// Down is when it stopped reporting; zero while it reports.
	Down time.Time

	seen time.Time
	// reportDue is when its kubelet posts its status even if nothing has changed.
	reportDue time.Time
	kubelet   *Kubelet
	// revision is the cluster's nodeRevision at its last change.
	revision int64
	duty     duty
}

// Kubelet is one run of k3s on a machine.
type Kubelet struct {
	Name, Version, BootID, ProviderID string
	// IP is its --node-ip, if it has one.
	IP     string
	Labels map[string]string
	Taints []kube.Taint
	// Flannel is whether k3s brings its own CNI.
	Flannel bool
	Machine Machine
}

// Pressure is what a machine is short of.
type Pressure struct{ Disk, Memory bool }

func passwordSecret(node string) string { return node + ".node-password.k3s" }

// CheckPassword records a node's password, or compares it with the one on record.
func (c *Cluster) CheckPassword(node string, password []byte) (accepted bool) {
	sum := sha256.Sum256(password)
	c.read(func() {
		secret, known := c.Secrets[key(kube.SystemNamespace, passwordSecret(node))]
		if accepted = !known || slices.Equal(secret.Data["hash"], sum[:]); !known {
			c.Secrets[key(kube.SystemNamespace, passwordSecret(node))] = kube.Secret{
				Namespace: kube.SystemNamespace, Name: passwordSecret(node), Version: c.nextVersion(), Data: map[string][]byte{"hash": sum[:]},
			}
		}
	})
	return accepted
}

// Register creates a kubelet's Node or takes over the one of its name. Labels
// are added at every start, and taints only to a new Node.
func (c *Cluster) Register(k *Kubelet) {
	c.write(func() {
		n := c.Nodes[k.Name]
		if n == nil {
			n = &node{Node: kube.Node{Name: k.Name, Created: time.Now(), ProviderID: k.ProviderID, Taints: k.Taints}}
			c.Nodes[k.Name] = n
		}
		c.nodeRevision++
		n.IP, n.revision = k.IP, c.nodeRevision
		c.change(n, kube.NodeChange{SetLabels: k.Labels})
		c.report(n, k, Pressure{})
	})
}

// Heartbeat reports a kubelet's state, and returns its Node if that still exists.
func (c *Cluster) Heartbeat(k *Kubelet, pressure Pressure) (kube.Node, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := c.Nodes[k.Name]
	if n == nil {
		return kube.Node{}, false
	}
	c.report(n, k, pressure)
	return n.Node, true
}

func (c *Cluster) report(n *node, k *Kubelet, pressure Pressure) {
	same := n.kubelet == k && n.Down.IsZero() && n.pressure() == pressure
	if n.kubelet != nil && n.kubelet != k {
		n.duty.noteReturn(n.Node)
	}
	n.seen, n.kubelet, n.Down = time.Now(), k, time.Time{}
	ready := k.Flannel || c.hasCNI()
	if same && n.Node.Ready == ready && time.Now().Before(n.reportDue) {
		return
	}
	next := n.Node
	next.ReportedAt, n.reportDue = time.Now(), time.Now().Add(reportEvery)
	next.KubeletVersion, next.BootID = k.Version, k.BootID
	next.Ready, next.ReadyReason, next.ReadyMessage = true, "KubeletReady", "kubelet is posting ready status"
	if !ready {
		next.Ready, next.ReadyReason = false, "KubeletNotReady"
		next.ReadyMessage = "container runtime network not ready: NetworkReady=false reason:NetworkPluginNotReady " +
			"message:Network plugin returns error: cni plugin not initialized"
	}
	next = withCondition(next, pressureCondition(kube.ConditionDiskPressure, pressure.Disk))
	c.replace(n, withCondition(next, pressureCondition(kube.ConditionMemoryPressure, pressure.Memory)))
}

func (n *node) pressure() Pressure {
	disk, _ := n.Node.Condition(kube.ConditionDiskPressure)
	memory, _ := n.Node.Condition(kube.ConditionMemoryPressure)
	return Pressure{disk.True, memory.True}
}

func pressureCondition(kind string, present bool) kube.Condition {
	if present {
		return kube.Condition{Type: kind, True: true, Reason: "KubeletHas" + kind, Message: "kubelet has " + strings.ToLower(strings.TrimSuffix(kind, "Pressure")) + " pressure"}
	}
	return kube.Condition{Type: kind, Reason: "KubeletHasNo" + kind}
}

func withCondition(n kube.Node, condition kube.Condition) kube.Node {
	n.Conditions = append(slices.DeleteFunc(slices.Clone(n.Conditions), func(c kube.Condition) bool { return c.Type == condition.Type }), condition)
	slices.SortFunc(n.Conditions, func(a, b kube.Condition) int { return cmp.Compare(a.Type, b.Type) })
	return n
}

// replace stores a node, with the taints that Kubernetes derives from its state.
func (c *Cluster) replace(n *node, next kube.Node) {
	silent := next.ReadyReason == reasonSilent
	disk, _ := next.Condition(kube.ConditionDiskPressure)
	derived := map[string]bool{taintNotReady: !next.Ready && !silent, taintUnreachable: silent, taintCordoned: next.Unschedulable, taintDiskFull: disk.True}
	next.Taints = slices.DeleteFunc(slices.Clone(next.Taints), func(t kube.Taint) bool { _, ours := derived[t.Key]; return ours })
	for _, key := range slices.Sorted(maps.Keys(derived)) {
		if derived[key] {
			next.Taints = append(next.Taints, kube.Taint{Key: key, Effect: noSchedule})
		}
	}
	if !reflect.DeepEqual(n.Node, next) {
		n.duty.note(n.Node, next)
		n.Node = next
		c.nodeRevision++
		n.revision = c.nodeRevision
		c.changed.Notify()
	}
}

func (c *Cluster) change(n *node, change kube.NodeChange) { c.replace(n, change.Apply(n.Node)) }

func (c *Cluster) expireNodes(grace time.Duration) {
	for _, n := range c.Nodes {
		if n.Down.IsZero() && time.Since(n.seen) > grace {
			next := n.Node
			next.Ready, next.ReadyReason, next.ReadyMessage = false, reasonSilent, "Kubelet stopped posting node status."
			n.Down = time.Now()
			c.replace(n, next)
		}
	}
}

// Node returns the node of a name.
func (c *Cluster) Node(name string) (found kube.Node, ok bool) {
	c.read(func() {
		if n := c.Nodes[name]; n != nil {
			found, ok = n.Node, true
		}
	})
	return found, ok
}

// AllNodes returns the nodes, ordered by name.
func (c *Cluster) AllNodes() (all []kube.Node) {
	c.read(func() { all = c.sortedNodes() })
	return all
}

func (c *Cluster) sortedNodes() []kube.Node {
	all := make([]kube.Node, 0, len(c.Nodes))
	for _, name := range slices.Sorted(maps.Keys(c.Nodes)) {
		all = append(all, c.Nodes[name].Node)
	}
	return all
}

// Amend changes a node, if it exists, and sets conditions on it.
func (c *Cluster) Amend(name string, change kube.NodeChange, conditions ...kube.Condition) {
	c.read(func() {
		if n := c.Nodes[name]; n != nil {
			next := change.Apply(n.Node)
			for _, condition := range conditions {
				next = withCondition(next, condition)
			}
			c.replace(n, next)
		}
	})
}

// RemoveNode deletes a node and its password, as k3s does.
func (c *Cluster) RemoveNode(name string) {
	c.write(func() {
		if c.Nodes[name] != nil {
			delete(c.Nodes, name)
			delete(c.Secrets, key(kube.SystemNamespace, passwordSecret(name)))
			c.nodeRevision++
		}
	})
}
