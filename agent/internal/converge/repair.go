package converge

import (
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/agent/internal/fault"
	"github.com/hkctl/hkctl/agent/internal/pause"
	"github.com/hkctl/hkctl/agent/internal/state"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	repairWindow = 10 * time.Minute
	// lastRepairGap is the longest that the repeats of one repair are held apart.
	lastRepairGap = time.Minute
)

// repair is the recent repeats of one kind of repair to one item.
type repair struct {
	key                  state.Key
	kind, subject, found string
	times                []time.Time
	last                 *timestamppb.Timestamp
	// hidden ones only back off.
	hidden bool
}

func (e *Engine) findRepair(it *item, d *drift) *repair {
	for _, r := range e.repairs {
		if r.key == it.key && r.kind == d.kind {
			return r
		}
	}
	return nil
}

// mayRepair holds repeats apart, so that the agent does not fight another program at full speed.
func (e *Engine) mayRepair(it *item, d *drift) bool {
	r := e.findRepair(it, d)
	if r == nil {
		return true
	}
	// Only the repeats within the window count, so the gap shrinks again as they age.
	gaps := pause.Doubling(time.Second, lastRepairGap)
	var due time.Time
	for _, at := range r.times {
		due = at.Add(gaps.NextBackOff())
	}
	if !time.Now().Before(due) {
		return true
	}
	e.schedulePass(due)
	if !d.expected {
		e.waitingFor = "waiting to repair " + it.subject + " again"
	}
	return false
}

func (e *Engine) repaired(ctx context.Context, it *item, d *drift) {
	r := e.findRepair(it, d)
	if r == nil {
		r = &repair{key: it.key, kind: d.kind, subject: fault.Text(it.subject)}
		e.repairs = append(e.repairs, r)
	}
	r.found, r.hidden = fault.Text(d.found), d.expected
	r.times, r.last = append(r.times, time.Now()), timestamppb.New(e.Host.OS.Now())
	if d.expected {
		return
	}
	var evidence []string
	if d.label != "" {
		if denial := e.DenialOf(ctx, it.subject, d.label); denial != "" {
			evidence = append(evidence, denial)
		}
	}
	message := fmt.Sprintf("%s %s; repaired", it.subject, d.found)
	if len(r.times) > 1 {
		message += fmt.Sprintf(" (%d times in ten minutes)", len(r.times))
	}
	e.Status.Event(pb.Severity_SEVERITY_WARNING, "repaired", message, evidence...)
	for _, want := range e.desired.GetUnits() {
		if reads(want, it.path) {
			e.unit(want.GetName()).suspect = it.path
		}
	}
}

func (e *Engine) recentRepairs() []*pb.Repair {
	e.repairs = slices.DeleteFunc(e.repairs, func(r *repair) bool {
		r.times = since(r.times, repairWindow)
		return len(r.times) == 0
	})
	var recent []*pb.Repair
	for _, r := range e.repairs {
		if !r.hidden {
			recent = append(recent, &pb.Repair{Kind: r.kind, Subject: r.subject, Found: r.found, Count: uint32(len(r.times)), Last: r.last})
		}
	}
	return recent
}

func since(times []time.Time, window time.Duration) []time.Time {
	return slices.DeleteFunc(times, func(t time.Time) bool { return time.Since(t) > window })
}
