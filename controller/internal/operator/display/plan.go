package display

import (
	"fmt"
	"slices"
	"strings"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Plan is the JSON form of a plan.
type Plan struct {
	Changes  []Change  `json:"changes"`
	Cost     Cost      `json:"cost"`
	Findings []Finding `json:"findings"`
}

// Change is one line of a plan.
type Change struct {
	Disruption  string `json:"disruption"`
	Kind        string `json:"kind"`
	Name        string `json:"name"`
	Detail      string `json:"detail,omitempty"`
	Drift       bool   `json:"drift,omitempty"`
	Destructive bool   `json:"destructive,omitempty"`
}

// Cost is monthly and without VAT.
type Cost struct {
	Currency      string `json:"currency"`
	BeforeCents   int64  `json:"before_cents"`
	AfterCents    int64  `json:"after_cents"`
	AfterMaxCents int64  `json:"after_max_cents"`
}

// PlanOf returns the JSON form of a plan.
func PlanOf(plan *hkctlv1.Plan) Plan {
	cost := plan.GetCost()
	return Plan{
		Changes: each(plan.GetChanges(), func(c *hkctlv1.Change) Change {
			return Change{Word(c.GetDisruption()), c.GetKind(), c.GetName(), c.GetDetail(), c.GetDrift(), c.GetDestructive()}
		}),
		Cost:     Cost{cost.GetCurrency(), cost.GetBeforeCents(), cost.GetAfterCents(), cost.GetAfterMaxCents()},
		Findings: FindingsOf(plan.GetFindings()),
	}
}

func disruptionTone(disruption hkctlv1.Disruption) Tone {
	switch disruption {
	case hkctlv1.Disruption_DISRUPTION_CREATE:
		return Good
	case hkctlv1.Disruption_DISRUPTION_RESTART, hkctlv1.Disruption_DISRUPTION_REBOOT:
		return Caution
	case hkctlv1.Disruption_DISRUPTION_REPLACE, hkctlv1.Disruption_DISRUPTION_DELETE:
		return Bad
	default:
		return Busy
	}
}

// Plan prints every change, a count of each class, and the cost. It leaves out the findings.
func (p *Printer) Plan(cluster string, plan *hkctlv1.Plan) {
	var rows [][]Cell
	var classes []hkctlv1.Disruption
	counts := map[hkctlv1.Disruption]int{}
	for _, change := range plan.GetChanges() {
		class, detail := change.GetDisruption(), change.GetDetail()
		if change.GetDrift() {
			detail += " (changed outside hkctl)"
		}
		rows = append(rows, []Cell{{Word(class), disruptionTone(class)}, {Text: change.GetKind()}, {Text: change.GetName()}, {strings.TrimSpace(detail), Faint}})
		if counts[class]++; counts[class] == 1 {
			classes = append(classes, class)
		}
	}
	if len(rows) == 0 {
		p.Tonef(Strong, "No changes: cluster %s matches the file.", cluster)
	} else {
		slices.Sort(classes)
		summary := each(classes, func(class hkctlv1.Disruption) string { return fmt.Sprintf("%d %s", counts[class], Word(class)) })
		p.Tonef(Strong, "Plan for cluster %s: %s", cluster, strings.Join(summary, ", "))
		p.Table("  ", rows)
	}
	if cost := plan.GetCost(); cost.GetCurrency() != "" {
		p.Linef("Monthly cost without VAT: %s", costText(cost))
	}
}

func costText(cost *hkctlv1.Cost) string {
	text := Money(cost.GetAfterCents(), cost.GetCurrency())
	if cost.GetBeforeCents() != cost.GetAfterCents() {
		text = Money(cost.GetBeforeCents(), cost.GetCurrency()) + " now, " + text + " after"
	}
	if cost.GetAfterMaxCents() > cost.GetAfterCents() {
		text += ", up to " + Money(cost.GetAfterMaxCents(), cost.GetCurrency()) + " with autoscaling"
	}
	return text
}
