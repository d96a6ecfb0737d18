package kubemodel

import "slices"

// affinity is the part of a pod's that can keep it off a node.
type affinity struct {
	Node struct {
		Required struct {
			Terms []nodeTerm `json:"nodeSelectorTerms"`
		} `json:"requiredDuringSchedulingIgnoredDuringExecution"`
	} `json:"nodeAffinity"`
}

type nodeTerm struct {
	Expressions []labelExpression `json:"matchExpressions"`
}

type labelExpression struct {
	Key      string   `json:"key"`
	Operator string   `json:"operator"`
	Values   []string `json:"values"`
}

// fails takes the operators that compare numbers as met.
func (e labelExpression) fails(labels map[string]string) bool {
	value, has := labels[e.Key]
	listed := has && slices.Contains(e.Values, value)
	return e.Operator == "In" && !listed || e.Operator == "NotIn" && listed || e.Operator == exists && !has || e.Operator == "DoesNotExist" && has
}

func matchesAny(terms []nodeTerm, labels map[string]string) bool {
	return len(terms) == 0 || slices.ContainsFunc(terms, func(term nodeTerm) bool {
		return !slices.ContainsFunc(term.Expressions, func(e labelExpression) bool { return e.fails(labels) })
	})
}
