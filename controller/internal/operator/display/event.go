package display

import (
	"cmp"
	"strings"
	"time"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Event is the JSON form of something that happened.
type Event struct {
	Sequence uint64    `json:"sequence"`
	Time     time.Time `json:"time"`
	Severity string    `json:"severity"`
	Kind     string    `json:"kind"`
	Node     string    `json:"node,omitempty"`
	Message  string    `json:"message"`
	Evidence []string  `json:"evidence,omitempty"`
	Actor    string    `json:"actor,omitempty"`
}

// EventOf returns the JSON form of an event.
func EventOf(e *hkctlv1.Event) Event {
	return Event{e.GetSequence(), timeOf(e.GetTime()), Word(e.GetSeverity()), e.GetKind(), e.GetNode(), e.GetMessage(), e.GetEvidence(), e.GetActor()}
}

// Event prints an event and its evidence.
func (p *Printer) Event(e *hkctlv1.Event) {
	message := e.GetMessage()
	if !strings.Contains(message, e.GetNode()) {
		message = e.GetNode() + ": " + message
	}
	if e.GetActor() != "" && !strings.HasPrefix(message, e.GetActor()+" ") {
		message += " (by " + e.GetActor() + ")"
	}
	text := p.paint(Faint, timeOf(e.GetTime()).Local().Format(time.RFC3339)) + " " +
		p.paint(cmp.Or(toneOf(e.GetSeverity()), Busy), e.GetKind()) + " " + Safe(message) + "\n"
	for _, evidence := range e.GetEvidence() {
		text += "  " + p.paint(Faint, "|") + " " + Safe(evidence) + "\n"
	}
	p.write(text)
}

// LogEntry is the JSON form of a journal entry.
type LogEntry struct {
	Time       time.Time `json:"time"`
	Unit       string    `json:"unit,omitempty"`
	Identifier string    `json:"identifier,omitempty"`
	Priority   uint32    `json:"priority"`
	Message    string    `json:"message"`
	BootID     string    `json:"boot_id,omitempty"`
}

// LogEntryOf returns the JSON form of a journal entry.
func LogEntryOf(e *hkctlv1.JournalEntry) LogEntry {
	return LogEntry{timeOf(e.GetTime()), e.GetUnit(), e.GetIdentifier(), e.GetPriority(), string(e.GetMessage()), e.GetBootId()}
}

// LogEntry prints a journal entry. Its further lines are indented, so that none can pass for an entry.
func (p *Printer) LogEntry(e *hkctlv1.JournalEntry) {
	message := SafeLines(strings.TrimRight(string(e.GetMessage()), "\r\n"))
	p.write(p.paint(Faint, timeOf(e.GetTime()).Local().Format("2006-01-02T15:04:05.000Z07:00")) + " " +
		p.paint(Busy, cmp.Or(e.GetIdentifier(), e.GetUnit(), "-")+":") + " " + strings.ReplaceAll(message, "\n", "\n    ") + "\n")
}
