package membership

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/nodespec"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/kube"
)

const maxUpdatesAtOnce = 16

type managed struct {
	Labels      []string     `json:"labels,omitempty"`
	Annotations []string     `json:"annotations,omitempty"`
	Taints      []spec.Taint `json:"taints,omitempty"`
}

// marks are what a pool's nodes should carry.
type marks struct {
	labels      spec.Labels
	annotations spec.Annotations
	taints      []kube.Taint
}

func marksOf(cluster *spec.Cluster, pool spec.Pool, nodeGroup string) marks {
	m := marks{labels: nodespec.Labels(cluster, pool, nodeGroup), annotations: spec.Annotations{}}
	listed := managed{Labels: slices.Sorted(maps.Keys(m.labels)), Annotations: slices.Sorted(maps.Keys(pool.Annotations)), Taints: cluster.TaintsOf(pool)}
	text, _ := json.Marshal(listed) // Strings always have a JSON form.
	maps.Copy(m.annotations, pool.Annotations)
	m.annotations[nodespec.ManagedAnnotation] = string(text)
	for _, taint := range listed.Taints {
		if !isStartupTaint(taint.Key) {
			m.taints = append(m.taints, kubeTaint(taint))
		}
	}
	return m
}

// isStartupTaint tells the taints that another program removes once the node is fit for pods.
func isStartupTaint(key string) bool {
	return strings.HasSuffix(key, "/agent-not-ready") || strings.HasPrefix(key, "startup-taint.cluster-autoscaler.kubernetes.io/")
}

func kubeTaint(t spec.Taint) kube.Taint {
	return kube.Taint{Key: t.Key, Value: t.Value, Effect: string(t.Effect)}
}

// changeFor returns what the node lacks or should lose, and whether there is any.
func (m marks) changeFor(node kube.Node) (kube.NodeChange, bool) {
	if includes(node.Labels, m.labels) && includes(node.Annotations, m.annotations) &&
		!slices.ContainsFunc(m.taints, func(t kube.Taint) bool { return !slices.Contains(node.Taints, t) }) {
		return kube.NodeChange{}, false
	}
	var before managed
	_ = json.Unmarshal([]byte(node.Annotations[nodespec.ManagedAnnotation]), &before) // A new node has none.
	// What a change both sets and removes is set.
	change := kube.NodeChange{
		SetLabels: m.labels, RemoveLabels: before.Labels,
		SetAnnotations: m.annotations, RemoveAnnotations: before.Annotations,
		SetTaints: m.taints,
	}
	for _, taint := range before.Taints {
		if !isStartupTaint(taint.Key) {
			change.RemoveTaints = append(change.RemoveTaints, kubeTaint(taint))
		}
	}
	return change, true
}

// typeChangeFor follows a resize. The CCM labels a node with its server's type only once, when it joins.
func (m marks) typeChangeFor(node kube.Node, serverType string) (kube.NodeChange, bool) {
	stale := spec.Labels{}
	for _, key := range []string{"node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type"} {
		if _, ofFile := m.labels[key]; !ofFile && strings.HasPrefix(node.ProviderID, "hcloud://") && node.Labels[key] != "" && node.Labels[key] != serverType && serverType != "" {
			stale[key] = serverType
		}
	}
	return kube.NodeChange{SetLabels: stale}, len(stale) > 0
}

func includes[M ~map[string]string](have map[string]string, want M) bool {
	for key, value := range want {
		if got, ok := have[key]; !ok || got != value {
			return false
		}
	}
	return true
}

type labeller struct {
	jobs  clusterstate.Jobs
	slots chan struct{}
	// sent counts the updates of each node, so that a later drift is a new job.
	sent map[string]int
}

func newLabeller(ctx context.Context, shared *clusterstate.Shared) *labeller {
	return &labeller{jobs: shared.NewJobs(ctx, finding.NodeUpdateFailing), slots: make(chan struct{}, maxUpdatesAtOnce), sent: map[string]int{}}
}

// pass starts an update of every Node that differs, and says whether any does.
func (l *labeller) pass(w clusterstate.World) []string {
	if !w.Kubernetes.Up {
		return nil
	}
	wanted, differing := map[[2]string]marks{}, map[string]bool{}
	for _, node := range w.SortedNodes() {
		name, group := node.GetName(), [2]string{node.GetPool(), node.GetNodeGroup()}
		object, registered := w.Kubernetes.Nodes[name]
		if _, known := wanted[group]; !known {
			pool, ok := w.Spec.Pool(node.GetPool())
			if !ok {
				continue
			}
			wanted[group] = marksOf(w.Spec, pool, node.GetNodeGroup())
		}
		change, differs := wanted[group].changeFor(object)
		if !differs {
			change, differs = wanted[group].typeChangeFor(object, node.GetServer().GetType())
		}
		if differs && registered {
			differing[name] = true
			if l.jobs.Once(name, fmt.Sprint(w.GetAttempt(), l.sent[name]), func(ctx context.Context) error {
				return l.update(ctx, w.Kubernetes.Cluster, name, change)
			}) {
				l.sent[name]++
			}
		}
	}
	l.jobs.Keep(func(name string) bool { return differing[name] })
	maps.DeleteFunc(l.sent, func(name string, _ int) bool { return !differing[name] })
	if len(differing) > 0 {
		return []string{"nodes' labels, taints and annotations"}
	}
	return nil
}

func (l *labeller) update(ctx context.Context, cluster kube.Cluster, name string, change kube.NodeChange) error {
	l.slots <- struct{}{}
	defer func() { <-l.slots }()
	if err := cluster.UpdateNode(ctx, name, change); err != nil && !errors.Is(err, kube.ErrNotFound) {
		return fmt.Errorf("set the labels, taints and annotations of %s: %w", name, err)
	}
	return nil
}
