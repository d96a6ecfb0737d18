package kubemodel

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hkctl/hkctl/controller/kube"
)

const (
	exists = "Exists"
	// defaultEviction is how long a pod stays on a silent node, unless it says otherwise.
	defaultEviction = 5 * time.Minute
)

type toleration struct {
	Key      string `json:"key"`
	Operator string `json:"operator"`
	Value    string `json:"value"`
	Effect   string `json:"effect"`
	Seconds  *int   `json:"tolerationSeconds"`
}

func (t toleration) covers(taint kube.Taint) bool {
	return (t.Effect == "" || t.Effect == taint.Effect) &&
		(t.Key == taint.Key || t.Key == "" && t.Operator == exists) &&
		(t.Operator == exists || t.Value == taint.Value)
}

// evictionDelay is how long the pod may stay on a node that has stopped reporting.
func (p podTemplate) evictionDelay() time.Duration {
	for _, t := range p.Tolerations {
		if t.Seconds != nil && t.covers(kube.Taint{Key: taintUnreachable, Effect: noExecute}) {
			return time.Duration(*t.Seconds) * time.Second
		}
	}
	return defaultEviction
}

// misfit says, in the scheduler's words, why a pod cannot go on a node.
func (c *Cluster) misfit(w *workload, n kube.Node) string {
	if n.Unschedulable {
		return "node(s) were unschedulable"
	}
	for _, taint := range n.Taints {
		tolerated := slices.ContainsFunc(w.Template.Tolerations, func(t toleration) bool { return t.covers(taint) })
		if !tolerated && taint.Effect != "PreferNoSchedule" {
			return fmt.Sprintf("node(s) had untolerated taint {%s: %s}", taint.Key, taint.Value)
		}
	}
	for label, want := range w.Template.NodeSelector {
		if n.Labels[label] != want {
			return "node(s) didn't match Pod's node affinity/selector"
		}
	}
	if !matchesAny(w.Template.NodeTerms, n.Labels) {
		return "node(s) didn't match Pod's node affinity/selector"
	}
	if c.faults.Unschedulable[w.Object.Name] {
		return "Insufficient memory"
	}
	return ""
}

// schedule binds a pod to the fitting node that has the fewest of its kind.
func (c *Cluster) schedule(w *workload, p *pod) {
	siblings := map[string]int{}
	for _, other := range w.Pods {
		siblings[other.Node]++
	}
	misfits := map[string]int{}
	for name, n := range c.Nodes {
		if reason := c.misfit(w, n.Node); reason != "" {
			misfits[reason]++
		} else if p.Node == "" || siblings[name] < siblings[p.Node] || siblings[name] == siblings[p.Node] && name < p.Node {
			p.Node = name
		}
	}
	if p.Node != "" {
		return
	}
	var reasons []string
	for _, reason := range slices.Sorted(maps.Keys(misfits)) {
		reasons = append(reasons, fmt.Sprintf("%d %s", misfits[reason], reason))
	}
	p.Reason, p.Message = kube.PodUnschedulable, fmt.Sprintf("0/%d nodes are available: %s.", len(c.Nodes), strings.Join(reasons, ", "))
	if len(c.Nodes) == 0 {
		p.Message = "no nodes available to schedule pods"
	}
}
