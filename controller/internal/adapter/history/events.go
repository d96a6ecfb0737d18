// Package history keeps the cluster's events and its nodes' journals, apart
// from the record and within fixed caps.
package history

import (
	"cmp"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/controller/internal/base/notify"
	"github.com/hkctl/hkctl/controller/internal/base/ring"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	// folder carries the format's version.
	folder = "history-v1"
	// Audited events have a ring of their own, so that no flood of others pushes them out.
	eventBytes = 8 << 20
	// recentEvents are kept in memory for those who follow.
	recentEvents = 4096
)

type eventRing = ring.Ring[hkctlv1.Event, *hkctlv1.Event]

// Events is the cluster's event log.
type Events struct {
	log              *slog.Logger
	redact           func(string) string
	general, audited eventRing
	changed          notify.Signal

	mu     sync.Mutex
	recent []*hkctlv1.Event
	last   uint64
	// lastAudited lags behind last on a controller that logged events of its own before it had copied the trail.
	lastAudited uint64
}

// OpenEvents opens the log in the controller's state folder. All text passes through redact.
func OpenEvents(dir string, log *slog.Logger, redact func(string) string) (*Events, error) {
	e := &Events{
		log: log, redact: redact,
		general: eventRing(filepath.Join(dir, folder, "events")),
		audited: eventRing(filepath.Join(dir, folder, "audit")),
	}
	for _, r := range []eventRing{e.general, e.audited} {
		events, err := r.Open()
		if err != nil {
			return nil, fmt.Errorf("open the event log: %w", err)
		}
		if len(events) > 0 {
			e.last = max(e.last, events[len(events)-1].GetSequence())
			if r == e.audited {
				e.lastAudited = events[len(events)-1].GetSequence()
			}
		}
	}
	return e, nil
}

// Infof records an ordinary event. The node may be empty.
func (e *Events) Infof(kind, node, format string, args ...any) {
	e.Add(&hkctlv1.Event{Kind: kind, Node: node, Message: fmt.Sprintf(format, args...)})
}

// Auditf records what an operator did.
func (e *Events) Auditf(actor, kind, node, format string, args ...any) {
	e.Add(&hkctlv1.Event{Actor: actor, Kind: kind, Node: node, Message: fmt.Sprintf(format, args...)})
}

// Add numbers, dates and records an event.
func (e *Events) Add(event *hkctlv1.Event) {
	event = proto.CloneOf(event)
	event.Severity = cmp.Or(event.GetSeverity(), hkctlv1.Severity_SEVERITY_INFO)
	event.Message = e.redact(event.GetMessage())
	for i, line := range event.GetEvidence() {
		event.Evidence[i] = e.redact(line)
	}
	now := time.Now()
	if event.GetTime() == nil {
		event.Time = timestamppb.New(now)
	}
	e.log.Info(event.GetMessage(), "event", event.GetKind(), "node", event.GetNode())

	e.mu.Lock()
	defer e.mu.Unlock()
	// Following the clock keeps the numbers rising when another controller takes over.
	event.Sequence = max(e.last+1, uint64(max(now.UnixMicro(), 0)))
	e.keep(event)
}

// Mirror records the active controller's events, so that they outlive it.
func (e *Events) Mirror(events []*hkctlv1.Event) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, event := range events {
		if event.GetSequence() > e.last {
			e.keep(event)
		} else if event.GetActor() != "" && event.GetSequence() > e.lastAudited {
			e.save(event)
		}
	}
}

// MirroredUntil returns the sequence after which Mirror wants events.
func (e *Events) MirroredUntil() uint64 {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.lastAudited
}

func (e *Events) keep(event *hkctlv1.Event) {
	e.last = event.GetSequence()
	if len(e.recent) >= 2*recentEvents {
		e.recent = slices.Clone(e.recent[recentEvents:])
	}
	e.recent = append(e.recent, event)
	e.save(event)
	e.changed.Notify()
}

func (e *Events) save(event *hkctlv1.Event) {
	target := e.general
	if event.GetActor() != "" {
		target, e.lastAudited = e.audited, event.GetSequence()
	}
	if err := target.Append([]*hkctlv1.Event{event}, eventBytes); err != nil {
		e.log.Warn("an event is kept only in memory", "err", err)
	}
}

// Changed returns a channel that the next event closes.
func (e *Events) Changed() <-chan struct{} { return e.changed.Next() }

// After returns the events past a sequence, oldest first.
func (e *Events) After(sequence uint64) ([]*hkctlv1.Event, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if sequence >= e.last {
		return nil, nil
	}
	events := slices.Clone(e.recent)
	if len(events) == 0 || events[0].GetSequence() > sequence {
		for _, r := range []eventRing{e.general, e.audited} {
			stored, err := r.Read()
			if err != nil {
				return nil, fmt.Errorf("read the event log: %w", err)
			}
			events = append(events, stored...)
		}
		slices.SortFunc(events, func(a, b *hkctlv1.Event) int { return cmp.Compare(a.GetSequence(), b.GetSequence()) })
		events = slices.CompactFunc(events, func(a, b *hkctlv1.Event) bool { return a.GetSequence() == b.GetSequence() })
	}
	return slices.DeleteFunc(events, func(event *hkctlv1.Event) bool { return event.GetSequence() <= sequence }), nil
}
