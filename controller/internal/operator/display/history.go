package display

import (
	"strconv"
	"time"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// History is the JSON form of a cluster's revisions, oldest first.
type History struct {
	Revisions []Revision `json:"revisions"`
}

// Revision is one entry of a History.
type Revision struct {
	Revision uint64    `json:"revision"`
	Author   string    `json:"author"`
	Time     time.Time `json:"time"`
	Summary  string    `json:"summary"`
}

// HistoryOf returns the JSON form of a history.
func HistoryOf(entries []*hkctlv1.HistoryEntry) History {
	return History{each(entries, func(e *hkctlv1.HistoryEntry) Revision {
		return Revision{e.GetNumber(), e.GetAuthor(), timeOf(e.GetTime()), e.GetSummary()}
	})}
}

// History prints a table of revisions.
func (p *Printer) History(history History) {
	rows := [][]Cell{Row(Faint, "REVISION", "TIME", "BY", "CHANGES")}
	for _, r := range history.Revisions {
		rows = append(rows, Row(Plain, strconv.FormatUint(r.Revision, 10), r.Time.UTC().Format(time.RFC3339), r.Author, r.Summary))
	}
	p.Table("", rows)
}
