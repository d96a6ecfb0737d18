// Package progress shows a long command's progress: as a live view on a
// terminal, and as plain lines elsewhere. It is never silent for long.
package progress

import (
	"fmt"
	"sync"
	"time"

	"github.com/hkctl/hkctl/controller/internal/operator/display"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// quietLimit is the longest that plain output says nothing.
const quietLimit = 10 * time.Second

// step is something that hkctl itself does or waits for.
type step struct {
	text       string
	start, end time.Time
}

// Tracker follows one command. Its methods are safe for concurrent use.
type Tracker struct {
	log   *display.Printer
	start time.Time
	// screen is nil for plain lines.
	screen *screen
	stop   func()

	mu      sync.Mutex
	steps   []step
	detail  string
	status  *hkctlv1.ClusterStatus
	shown   map[findingKey]bool
	spokeAt time.Time
}

// Plain returns a tracker that prints lines. Close it.
func Plain(log *display.Printer) *Tracker {
	t := newTracker(log)
	done := make(chan struct{})
	var beating sync.WaitGroup
	beating.Go(func() {
		ticker := time.NewTicker(time.Second)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				t.heartbeat()
			case <-done:
				return
			}
		}
	})
	t.stop = sync.OnceFunc(func() { close(done); beating.Wait() })
	return t
}

func newTracker(log *display.Printer) *Tracker {
	return &Tracker{log: log, start: time.Now(), spokeAt: time.Now(), shown: map[findingKey]bool{}}
}

// Close ends the view. It may be called more than once.
func (t *Tracker) Close() { t.stop() }

// say needs t.mu.
func (t *Tracker) say(format string, args ...any) {
	t.spokeAt = time.Now()
	t.print(func(log *display.Printer) {
		log.Linef("[%6s] %s", display.Duration(time.Since(t.start)), fmt.Sprintf(format, args...))
	})
}

func (t *Tracker) print(what func(*display.Printer)) {
	if t.screen == nil {
		what(t.log)
	} else {
		t.screen.above(capture(t.log, what))
	}
}

// endStep needs t.mu.
func (t *Tracker) endStep() {
	if last := len(t.steps) - 1; last >= 0 && t.steps[last].end.IsZero() {
		t.steps[last].end = time.Now()
	}
	t.detail = ""
}

// Step ends the last step and begins another, such as "creating server prod-cp-1".
func (t *Tracker) Step(format string, args ...any) {
	t.Await(fmt.Sprintf(format, args...))
	t.Note(format, args...)
}

// Await is Step for what is worth a line only if it takes long.
func (t *Tracker) Await(text string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.endStep()
	t.steps = append(t.steps, step{text: text, start: time.Now()})
}

// Detail says how the current step stands. It is shown live, or when there has been nothing else to say.
func (t *Tracker) Detail(format string, args ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.detail = fmt.Sprintf(format, args...)
}

// Note prints a line that stays.
func (t *Tracker) Note(format string, args ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.say(format, args...)
}

// keyOf leaves out the message, which may hold a count or a duration that keeps changing.
func keyOf(f *hkctlv1.Finding) findingKey {
	return findingKey{f.GetSeverity(), f.GetCode(), f.GetNode(), f.GetAddon(), f.GetPath()}
}

type findingKey struct {
	severity                hkctlv1.Severity
	code, node, addon, path string
}

// Seen marks findings as printed already.
func (t *Tracker) Seen(findings ...*hkctlv1.Finding) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, f := range findings {
		t.shown[keyOf(f)] = true
	}
}

// Findings prints those of the findings that it has not printed before.
func (t *Tracker) Findings(findings ...*hkctlv1.Finding) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, f := range findings {
		if !t.shown[keyOf(f)] {
			t.print(func(log *display.Printer) { log.Findings([]*hkctlv1.Finding{f}) })
		}
	}
	// Only now, since several may share a key.
	for _, f := range findings {
		t.shown[keyOf(f)] = true
	}
}

// Status ends the last step, and shows how the cluster stands.
func (t *Tracker) Status(status *hkctlv1.ClusterStatus) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.endStep()
	if t.screen == nil {
		for _, line := range changes(t.status, status) {
			t.say("%s", line)
		}
	}
	t.status = status
}

// Waiting says what the command is waiting for.
func (t *Tracker) Waiting() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.waiting()
}

// waiting needs t.mu.
func (t *Tracker) waiting() string {
	text := "working"
	if last := len(t.steps) - 1; last >= 0 && t.steps[last].end.IsZero() {
		text = t.steps[last].text
	} else if len(t.status.GetWaitingFor()) > 0 {
		text = "waiting for: " + display.Some(t.status.GetWaitingFor(), 3, "; ")
	} else if t.status != nil {
		text = "waiting for the controller to take up the change"
	}
	if t.detail != "" {
		text += " (" + t.detail + ")"
	}
	return text
}

func (t *Tracker) heartbeat() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.spokeAt) >= quietLimit {
		t.say("still %s", t.waiting())
	}
}
