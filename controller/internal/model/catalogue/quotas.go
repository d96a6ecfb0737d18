package catalogue

import (
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// The autoscaler's own maximum is for one node group. A CapacityQuota holds the sum of a pool's groups.
const (
	// quotasFrom is the first minor of the autoscaler that honours them.
	quotasFrom = 36
	// quotasKubernetes is the oldest Kubernetes on which that release starts, since it watches resource.k8s.io/v1.
	quotasKubernetes = 34
	quotaGroup       = "autoscaling.x-k8s.io"
)

// quotaKind defines CapacityQuota, which the chart does not. The autoscaler ignores a quota until it
// has marked it valid, so the default status closes the gap before that. Releases after 1.36 read v1beta1.
const quotaKind = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: capacityquotas.` + quotaGroup + `}
spec:
  group: ` + quotaGroup + `
  scope: Cluster
  names: {kind: CapacityQuota, plural: capacityquotas}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema: &schema
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              default:
                conditions: [{type: Valid, status: "True", reason: Created, message: "", lastTransitionTime: "2026-01-01T00:00:00Z"}]
    - {name: v1beta1, served: true, storage: false, subresources: {status: {}}, schema: *schema}
`

// mixedPools are the autoscaled pools with more than one node group.
func (t target) mixedPools() []spec.Pool {
	pools := slices.DeleteFunc(t.AutoscaledPools(), func(p spec.Pool) bool { return len(p.Placements()) < 2 })
	slices.SortFunc(pools, byName)
	return pools
}

func (t target) usesQuotas() bool {
	return len(t.mixedPools()) > 0 && minorOf(t.autoscalerTag()) >= quotasFrom
}

// addQuotas adds to the user's own lists, which would otherwise replace these and so lift the limits.
func addQuotas(t target, r *Release) {
	if !t.usesQuotas() {
		return
	}
	r.Kinds.YAML = quotaKind
	var quotas []any
	for _, pool := range t.mixedPools() {
		quotas = append(quotas, values{
			"apiVersion": quotaGroup + "/v1alpha1", "kind": "CapacityQuota",
			"metadata": values{"name": "hkctl-" + pool.Name},
			"spec": values{
				"selector": values{"matchLabels": values{hetznerdata.LabelPool: pool.Name}},
				"limits":   values{"resources": values{"nodes": pool.Autoscale.Max}},
			},
		})
	}
	r.Values = appendAt(r.Values, "extraObjects", quotas...)
	r.Values = appendAt(r.Values, "rbac.additionalRules", values{
		"apiGroups": []string{quotaGroup}, "resources": []string{"capacityquotas", "capacityquotas/status"},
		"verbs": []string{"get", "list", "watch", "update", "patch"},
	})
}
