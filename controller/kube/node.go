package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Nodes reads and changes Node objects.
type Nodes interface {
	// WatchNodes calls back with all nodes, ordered by name, once they are known
	// and after each burst of changes, until ctx ends. It never passes a partial
	// list, and rides out an API server that is down. The callback must not change the nodes.
	WatchNodes(ctx context.Context, changed func([]Node)) error
	// UpdateNode returns ErrNotFound for a node that does not exist, as do Cordon, Uncordon and Drain.
	UpdateNode(ctx context.Context, name string, change NodeChange) error
	// DeleteNode is for a node whose server is gone. It deletes the node's pods too, so that they
	// start elsewhere at once, and succeeds if the node is already gone.
	DeleteNode(ctx context.Context, name string) error
	// RequestReport makes the node's kubelet post its status at its next look, within ten seconds.
	RequestReport(ctx context.Context, name string) error
	Cordon(ctx context.Context, name string) error
	Uncordon(ctx context.Context, name string) error
	// Drain cordons the node and evicts its pods, other than those of DaemonSets.
	// It returns a *DrainError if some stay, and leaves the node cordoned either way.
	Drain(ctx context.Context, name string, options DrainOptions) error
	// LastReplicas returns the Longhorn volumes whose only healthy replicas are
	// on the node; none if Longhorn is not installed.
	LastReplicas(ctx context.Context, node string) ([]string, error)
}

// Well-known node conditions and taints.
const (
	ConditionEtcdIsVoter    = "EtcdIsVoter"
	ConditionDiskPressure   = "DiskPressure"
	ConditionMemoryPressure = "MemoryPressure"
	ConditionPIDPressure    = "PIDPressure"

	// TaintUninitialized stays on a node until the cloud controller manager has seen it.
	TaintUninitialized = "node.cloudprovider.kubernetes.io/uninitialized"
)

// Node is a Kubernetes node.
type Node struct {
	Name       string
	ProviderID string
	// Ready is the Ready condition, which ReadyReason and ReadyMessage explain.
	Ready        bool
	ReadyReason  string
	ReadyMessage string
	// ReportedAt is when its kubelet last posted its status, by the node's clock.
	ReportedAt time.Time
	// Conditions holds all but Ready.
	Conditions     []Condition
	KubeletVersion string
	// BootID changes with every boot of the machine.
	BootID        string
	Labels        map[string]string
	Annotations   map[string]string
	Taints        []Taint
	Unschedulable bool
	Created       time.Time
}

// Condition is one aspect of a node's state.
type Condition struct {
	Type    string
	True    bool
	Reason  string
	Message string
}

// Taint repels pods. Its key and effect identify it.
type Taint struct {
	Key    string
	Value  string
	Effect string
}

// Condition returns the node's condition of a type; the zero one is not True.
func (n Node) Condition(kind string) (Condition, bool) {
	if i := slices.IndexFunc(n.Conditions, func(c Condition) bool { return c.Type == kind }); i >= 0 {
		return n.Conditions[i], true
	}
	return Condition{}, false
}

// Initialised reports whether the cloud controller manager is done with the node.
func (n Node) Initialised() bool {
	return n.ProviderID != "" && !slices.ContainsFunc(n.Taints, func(t Taint) bool { return t.Key == TaintUninitialized })
}

// NodeChange is made in one write. What it does not name stays as it is, and
// what it both sets and removes is set.
type NodeChange struct {
	SetLabels         map[string]string
	RemoveLabels      []string
	SetAnnotations    map[string]string
	RemoveAnnotations []string
	SetTaints         []Taint
	RemoveTaints      []Taint
}

// Apply returns the node as the change leaves it, and does not touch the original.
func (c NodeChange) Apply(node Node) Node {
	node.Labels = edited(node.Labels, c.SetLabels, c.RemoveLabels)
	node.Annotations = edited(node.Annotations, c.SetAnnotations, c.RemoveAnnotations)
	named := slices.Concat(c.SetTaints, c.RemoveTaints)
	node.Taints = append(slices.DeleteFunc(slices.Clone(node.Taints), func(have Taint) bool {
		return slices.ContainsFunc(named, func(t Taint) bool { return t.Key == have.Key && t.Effect == have.Effect })
	}), c.SetTaints...)
	return node
}

func edited(original, set map[string]string, remove []string) map[string]string {
	result := make(map[string]string, len(original)+len(set))
	for key, value := range original {
		if !slices.Contains(remove, key) {
			result[key] = value
		}
	}
	for key, value := range set {
		result[key] = value
	}
	return result
}

// DrainOptions bound a drain.
type DrainOptions struct {
	Timeout time.Duration
	// NodeStays is set if the node comes back. Otherwise a pod whose persistent volume is on the
	// node's disk is evicted only with that volume's Approval. emptyDir volumes never block a drain.
	NodeStays bool
	Approval  Approval
}

// DrainError names the pods that keep a node from being drained.
type DrainError struct {
	Node     string
	Blockers []DrainBlocker
}

// DrainBlocker is a pod that stayed. With neither cause set, it did not stop in time.
type DrainBlocker struct {
	Namespace string
	Pod       string
	// Budget is the PodDisruptionBudget that forbids its eviction.
	Budget string
	// LocalVolume is its PersistentVolumeClaim whose data is only on this node.
	LocalVolume string
}

func (b DrainBlocker) String() string {
	pod := "pod " + b.Namespace + "/" + b.Pod
	switch {
	case b.Budget != "":
		return pod + " is held by the disruption budget " + b.Budget
	case b.LocalVolume != "":
		return pod + " keeps the volume " + b.LocalVolume + " on this node's disk"
	default:
		return pod + " did not stop in time"
	}
}

func (e *DrainError) Error() string {
	causes := make([]string, len(e.Blockers))
	for i, blocker := range e.Blockers {
		causes[i] = blocker.String()
	}
	return fmt.Sprintf("drain %s: %s", e.Node, strings.Join(causes, "; "))
}

// The prefixes of the provider IDs that Hetzner's CCM knows.
const (
	CloudProvider = "hcloud://"
	RobotProvider = "hrobot://"
)
