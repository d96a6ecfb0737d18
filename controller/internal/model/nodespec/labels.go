package nodespec

import (
	"maps"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/catalogue"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// ExcludedFromBalancers is the label that keeps load balancers from targeting a node.
const ExcludedFromBalancers = "node.kubernetes.io/exclude-from-external-load-balancers"

// Labels returns the Kubernetes labels of a pool's node. The node group is empty for a static one.
func Labels(c *spec.Cluster, pool spec.Pool, nodeGroup string) spec.Labels {
	labels := spec.Labels{hetznerdata.LabelPool: pool.Name}
	if nodeGroup != "" {
		// The autoscaler expects it of a new node, and nothing else puts it there.
		labels[hetznerdata.LabelNodeGroup] = nodeGroup
	}
	if pool.Role == spec.RoleControlPlane && c.ControlPlanesTainted() {
		labels[ExcludedFromBalancers] = "true"
	}
	maps.Copy(labels, pool.Labels)
	if pool.External {
		labels[catalogue.ExternalLabel] = "true"
	}
	return labels
}

// kubeletMaySet errs towards no: a reserved label stops k3s, and any other is set through the API a moment later.
func kubeletMaySet(key string) bool {
	prefix, _, found := strings.Cut(key, "/")
	within := func(domain string) bool { return found && (prefix == domain || strings.HasSuffix(prefix, "."+domain)) }
	return within("node.kubernetes.io") || within("kubelet.kubernetes.io") || !within("kubernetes.io") && !within("k8s.io")
}
