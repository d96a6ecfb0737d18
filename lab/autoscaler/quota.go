package autoscaler

import (
	"context"
	"fmt"
	"slices"
)

// Quota is a CapacityQuota, as far as it limits the number of nodes with certain labels.
type Quota struct {
	Kind     string `json:"kind"`
	Metadata struct {
		Name string `json:"name"`
	} `json:"metadata"`
	Spec struct {
		Selector struct {
			Labels map[string]string `json:"matchLabels"`
		} `json:"selector"`
		Limits struct {
			Resources struct {
				Nodes *int `json:"nodes"`
			} `json:"resources"`
		} `json:"limits"`
	} `json:"spec"`
}

// QuotaList is what kubectl prints.
type QuotaList struct {
	Items []Quota `json:"items"`
}

func (q Quota) selects(node Template) bool {
	for key, value := range q.Spec.Selector.Labels {
		if node.Labels[key] != value {
			return false
		}
	}
	return q.Spec.Limits.Resources.Nodes != nil
}

// checkQuotas counts only servers that have joined, as the autoscaler does after a restart or a failed order.
func (p *Provider) checkQuotas(ctx context.Context, g Group, more int) error {
	for _, q := range p.Quotas {
		if !q.selects(p.Template(g)) {
			continue
		}
		total := more
		for _, other := range p.Groups {
			if !q.selects(p.Template(other)) {
				continue
			}
			servers, err := p.Servers(ctx, other)
			if err != nil {
				return fmt.Errorf("list servers: %w", err)
			}
			for _, s := range servers {
				if slices.Contains(p.Nodes, s.Name) {
					total++
				}
			}
		}
		if limit := *q.Spec.Limits.Resources.Nodes; total > limit {
			return fmt.Errorf("the CapacityQuota %s allows %d nodes, not %d", q.Metadata.Name, limit, total)
		}
	}
	return nil
}
