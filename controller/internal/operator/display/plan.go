package display

import (
	"fmt"
	"maps"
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
	// Loss is the kind of thing that is lost, and ID says which.
	Loss  string   `json:"loss,omitempty"`
	ID    string   `json:"id,omitempty"`
	Lines []string `json:"lines,omitempty"`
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
			return Change{
				Disruption: Word(c.GetDisruption()), Kind: c.GetKind(), Name: c.GetName(), Detail: c.GetDetail(), Drift: c.GetDrift(),
				Destructive: c.GetDestructive(), Loss: lossKind(c.GetLoss()), ID: c.GetLoss().GetId(), Lines: c.GetLines(),
			}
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

// lossKind turns LOSS_KIND_FLOATING_IP into "floating-ip".
func lossKind(lost *hkctlv1.Loss) string {
	if lost == nil {
		return ""
	}
	return strings.TrimPrefix(Word(lost.GetKind()), "kind-")
}

// lossMark is empty for a change that loses nothing.
func lossMark(change *hkctlv1.Change) string {
	switch {
	case change.GetLoss() != nil:
		return "[loss: " + lossKind(change.GetLoss()) + " " + change.GetLoss().GetId() + "]"
	case change.GetDestructive(): // An older controller names no ID.
		return "[loss]"
	default:
		return ""
	}
}

func detailOf(change *hkctlv1.Change) string {
	if change.GetDrift() {
		return strings.TrimSpace(change.GetDetail() + " (changed outside hkctl)")
	}
	return change.GetDetail()
}

// summaryOf counts the changes of each class.
func summaryOf(changes []*hkctlv1.Change) string {
	counts := map[hkctlv1.Disruption]int{}
	for _, change := range changes {
		counts[change.GetDisruption()]++
	}
	return strings.Join(each(slices.Sorted(maps.Keys(counts)), func(class hkctlv1.Disruption) string {
		return fmt.Sprintf("%d %s", counts[class], Word(class))
	}), ", ")
}

func lineTone(line string) Tone {
	switch {
	case strings.HasPrefix(line, "+"):
		return Good
	case strings.HasPrefix(line, "-"):
		return Caution
	default:
		return Faint
	}
}

// Plan prints every change, a count of each class, and the cost. It leaves out the findings.
func (p *Printer) Plan(cluster string, plan *hkctlv1.Plan) {
	if changes := plan.GetChanges(); len(changes) == 0 {
		p.Tonef(Strong, "No changes: cluster %s matches the file.", cluster)
	} else {
		p.Tonef(Strong, "Plan for cluster %s: %s", cluster, summaryOf(changes))
		p.Changes(changes)
	}
	if cost := plan.GetCost(); cost.GetCurrency() != "" {
		p.Linef("Monthly cost without VAT: %s", costText(cost))
	}
}

// Changes prints a row for each change, with its lines below it.
func (p *Printer) Changes(changes []*hkctlv1.Change) {
	rows := p.align(each(changes, func(change *hkctlv1.Change) []Cell {
		class := change.GetDisruption()
		return []Cell{{Word(class), disruptionTone(class)}, {Text: change.GetKind()}, {Text: change.GetName()}, {detailOf(change), Faint}}
	}))
	var out strings.Builder
	for i, change := range changes {
		out.WriteString(strings.TrimRight("  "+rows[i]+"  "+p.paint(Bad, lossMark(change)), " ") + "\n")
		for _, line := range change.GetLines() {
			out.WriteString("      " + p.paint(lineTone(line), line) + "\n")
		}
	}
	p.write(out.String())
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
