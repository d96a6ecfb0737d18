package catalogue

import (
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/kube"
)

// controlPlaneLabel is set to "true" by k3s on its servers.
const controlPlaneLabel = "node-role.kubernetes.io/control-plane"

// toleration is Kubernetes' own.
type toleration struct {
	Key      string           `json:"key,omitempty"`
	Operator string           `json:"operator,omitempty"`
	Value    string           `json:"value,omitempty"`
	Effect   spec.TaintEffect `json:"effect,omitempty"`
	Seconds  int              `json:"tolerationSeconds,omitempty"`
}

func tolerate(key string, effect spec.TaintEffect) toleration {
	return toleration{Key: key, Operator: "Exists", Effect: effect}
}

func (t toleration) covers(taint spec.Taint) bool {
	exists := t.Operator == "Exists"
	return (t.Effect == "" || t.Effect == taint.Effect) &&
		(t.Key == taint.Key || t.Key == "" && exists) &&
		(exists || t.Value == taint.Value)
}

// untoleratedTaint returns the first taint that keeps a pod with these tolerations away.
func untoleratedTaint(taints []spec.Taint, tolerations []toleration) (spec.Taint, bool) {
	for _, taint := range taints {
		covered := slices.ContainsFunc(tolerations, func(t toleration) bool { return t.covers(taint) })
		if !covered && taint.Effect != spec.PreferNoSchedule {
			return taint, true
		}
	}
	return spec.Taint{}, false
}

// onControlPlanes lets a system pod run on any control plane. The taints are
// named, since a pod that tolerates all of them never leaves a drained or dead node.
func (t target) onControlPlanes() []toleration {
	return toleratePools(t.ControlPlanes)
}

func toleratePools(pools []spec.Pool) []toleration {
	// Always listed, so that adding the first worker restarts nothing.
	all := []toleration{tolerate(spec.ControlPlaneTaint().Key, spec.NoSchedule)}
	var own []spec.Taint
	for _, pool := range pools {
		own = append(own, pool.Taints...)
	}
	// Sorted, so that reordering pools changes nothing.
	slices.SortFunc(own, func(a, b spec.Taint) int { return strings.Compare(a.String(), b.String()) })
	listed := map[toleration]bool{all[0]: true}
	for _, taint := range own {
		if next := tolerate(taint.Key, taint.Effect); !listed[next] {
			all, listed[next] = append(all, next), true
		}
	}
	return all
}

// beforeNodesAreReady adds the taints that only the CCM and the CNI can clear.
func (t target) beforeNodesAreReady() []toleration { return whileStarting(t.onControlPlanes()) }

func whileStarting(tolerations []toleration) []toleration {
	return append(tolerations,
		tolerate(kube.TaintUninitialized, spec.NoSchedule),
		tolerate("node.kubernetes.io/not-ready", ""),
		tolerate("node.kubernetes.io/network-unavailable", spec.NoSchedule),
		// Kubernetes' default of five minutes is too long to be without either.
		toleration{Key: "node.kubernetes.io/unreachable", Operator: "Exists", Effect: spec.NoExecute, Seconds: 20},
	)
}

// shareTolerations gives the main workload's tolerations to each companion that has none of its own.
func (e entry) shareTolerations(final values) values {
	var main []toleration
	if convert(lookup(final, e.tolerations), &main) != nil || len(main) == 0 {
		return final
	}
	for _, at := range e.companions {
		var own []toleration
		if path := at + ".tolerations"; convert(lookup(final, path), &own) == nil && len(own) == 0 {
			final = setAt(final, path, lookup(final, e.tolerations))
		}
	}
	return final
}

// untaintedNodes counts the static nodes that take a pod with no tolerations.
func (t target) untaintedNodes() int {
	count := 0
	for _, pool := range t.Pools() {
		if _, repelled := untoleratedTaint(t.TaintsOf(pool), nil); !repelled && !pool.Autoscaled() {
			count += pool.Count
		}
	}
	return count
}

func clamp(low, n, high int) int { return min(max(n, low), high) }

// evictable annotates a pod that has only scratch space in an emptyDir. For that volume's sake
// cluster-autoscaler would keep its node for good. It is always set, so that a new pool restarts nothing.
func evictable() values { return values{"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"} }
