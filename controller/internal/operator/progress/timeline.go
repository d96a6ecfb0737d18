package progress

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hkctl/hkctl/controller/internal/operator/display"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Span is a stretch of a command's time, in seconds from its start.
type Span struct {
	Name  string  `json:"name"`
	Start float64 `json:"start_seconds"`
	End   float64 `json:"end_seconds"`
}

// Elapsed returns the time since the tracker began.
func (t *Tracker) Elapsed() time.Duration { return time.Since(t.start) }

// Timeline returns where the time went: hkctl's own steps, each phase from the
// first node that entered it to the last that left, and each add-on.
func (t *Tracker) Timeline() []Span {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.endStep()
	steps := slices.Concat(t.steps, phaseSteps(t.status.GetNodes(), t.start))
	for _, addon := range t.status.GetAddons() {
		if addon.GetStartedAt() != nil && addon.GetReadyAt().AsTime().After(t.start) {
			steps = append(steps, step{"add-on " + addon.GetName(), addon.GetStartedAt().AsTime(), addon.GetReadyAt().AsTime()})
		}
	}
	// The controller's clock may differ a little from ours.
	offset := func(at time.Time) float64 {
		return min(max(at.Sub(t.start), 0), t.Elapsed()).Round(time.Millisecond).Seconds()
	}
	spans := make([]Span, len(steps))
	for i, s := range steps {
		spans[i] = Span{Name: s.text, Start: offset(s.start), End: offset(s.end)}
	}
	return spans
}

func phaseSteps(nodes []*hkctlv1.NodeStatus, since time.Time) []step {
	phases := map[hkctlv1.Phase]step{}
	for _, node := range nodes {
		timeline := node.GetTimeline()
		for i := 1; i < len(timeline); i++ {
			phase, start, end := timeline[i-1].GetPhase(), timeline[i-1].GetTime().AsTime(), timeline[i].GetTime().AsTime()
			if end.Before(since) || phase == hkctlv1.Phase_PHASE_READY {
				continue
			}
			whole, seen := phases[phase]
			if !seen || start.Before(whole.start) {
				whole.start = start
			}
			if end.After(whole.end) {
				whole.end = end
			}
			whole.text = "nodes " + display.Word(phase)
			phases[phase] = whole
		}
	}
	var steps []step
	for _, phase := range slices.Sorted(maps.Keys(phases)) {
		steps = append(steps, phases[phase])
	}
	return steps
}

// PrintTimeline draws the spans as bars on one time axis.
func PrintTimeline(out *display.Printer, spans []Span) {
	const width = 28
	var total float64
	for _, span := range spans {
		total = max(total, span.End)
	}
	if total == 0 {
		return
	}
	var table [][]display.Cell
	for _, span := range spans {
		from := min(int(span.Start/total*width), width-1)
		length := min(max(int((span.End-span.Start)/total*width+0.5), 1), width-from)
		table = append(table, []display.Cell{
			{Text: strings.Repeat(" ", from) + strings.Repeat("━", length), Tone: display.Busy},
			{Text: display.Duration(time.Duration((span.End - span.Start) * float64(time.Second))), Tone: display.Faint},
			{Text: span.Name},
		})
	}
	out.Tonef(display.Strong, "Where the time went:")
	out.Table("  ", table)
}
