package observed

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/signature"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

const (
	tailLines = 12
	// lineBytes keeps a thousand nodes' tails within a few megabytes.
	lineBytes = 700
	// signGap separates two episodes of one signature; k3s retries well within it.
	signGap = time.Minute
	// lastWords is how many lines stand for the cause of an exit that gave none.
	lastWords = 6
)

// Sign is the sightings of one signature, by the node's clock.
type Sign struct {
	Line        string
	First, Last time.Time
	Count       int
}

// Lasted is the time from the first sighting to the last.
func (s Sign) Lasted() time.Duration { return s.Last.Sub(s.First) }

// Exit is the end of one run of k3s, as its journal tells it.
type Exit struct {
	// Cause is the run's first fatal line. The shutdown that follows logs many more errors.
	Cause string
	// LastWords are the run's last lines, if it had no fatal one.
	LastWords []string
	// At is by the node's clock.
	At time.Time
}

// run is what the journal has shown of k3s's present run.
type run struct {
	// lines is how many k3s has logged.
	lines int
	// explained is set once its end has a cause, or was asked for.
	explained bool
}

// AddJournal takes the evidence out of a batch of a node's journal.
func (s *State) AddJournal(name string, entries []*hkctlv1.JournalEntry, dropped uint64) {
	var lines []logLine
	for _, entry := range entries {
		if entry.GetUnit() == layout.K3sServerUnit || entry.GetUnit() == layout.K3sAgentUnit {
			lines = append(lines, readLine(entry))
		}
	}
	if len(lines) == 0 && dropped == 0 {
		return // An edit may cost a copy of every agent.
	}
	s.editAgent(name, func(a *Agent) (news bool) {
		if dropped > 0 {
			a.Dropped, a.DroppedAt = a.Dropped+dropped, time.Now()
		}
		// Earlier snapshots share the old ones.
		a.Tail, a.Signs = slices.Clone(a.Tail), maps.Clone(a.Signs)
		for _, line := range lines {
			news = a.take(line) || news
		}
		return news
	})
}

// logLine is a journal entry by or about k3s. It is read before the state is locked.
type logLine struct {
	text             string
	at               time.Time
	bySystemd, fatal bool
	// sign is the signature that it shows, if it is known.
	sign  signature.ID
	known bool
}

func readLine(entry *hkctlv1.JournalEntry) logLine {
	line := logLine{
		text: signature.Line(entry.GetMessage(), lineBytes), at: entry.GetTime().AsTime(),
		bySystemd: entry.GetIdentifier() == "systemd", fatal: signature.IsFatal(entry.GetMessage()),
	}
	line.sign, line.known = signature.Match(entry.GetMessage())
	return line
}

// take reports whether the line is evidence of a failure.
func (a *Agent) take(line logLine) bool {
	exit, ended := a.run.follow(line, a.Tail)
	a.Tail = append(a.Tail[max(len(a.Tail)-tailLines+1, 0):], line.text)
	// The journal may lag behind the report that k3s has other settings.
	if line.at.Before(a.Reconfigured) && a.Reconfigured.Sub(line.at) < signGap {
		return false
	}
	if ended {
		a.Exit = exit
	}
	if line.known {
		a.sight(line)
	}
	return ended || line.known
}

// follow returns the run's exit once a line tells of it. The tail is the lines before this one.
func (r *run) follow(line logLine, tail []string) (exit Exit, ended bool) {
	switch {
	case !line.bySystemd:
		ended = line.fatal && !r.explained
		r.lines, r.explained = r.lines+1, r.explained || line.fatal
		return Exit{Cause: line.text, At: line.at}, ended
	case strings.HasPrefix(line.text, "Started "):
		return Exit{}, false
	case strings.HasPrefix(line.text, "Stopping "):
		r.explained = true
		return Exit{}, false
	}
	// Whatever else systemd says of the unit, it says between two runs.
	exit = Exit{LastWords: slices.Clone(tail[len(tail)-min(r.lines, lastWords, len(tail)):]), At: line.at}
	ended = r.lines > 0 && !r.explained
	*r = run{}
	return exit, ended
}

func (a *Agent) sight(line logLine) {
	sign := a.Signs[line.sign]
	if line.at.Sub(sign.Last).Abs() > signGap {
		sign = Sign{First: line.at}
	}
	if a.Signs == nil {
		a.Signs = map[signature.ID]Sign{}
	}
	a.Signs[line.sign] = Sign{Line: line.text, First: sign.First, Last: line.at, Count: sign.Count + 1}
}
