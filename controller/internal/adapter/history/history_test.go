package history

import (
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func openEvents(dir string) *Events {
	return must(OpenEvents(dir, slog.New(slog.DiscardHandler), strings.NewReplacer("s3cret", "***").Replace))
}

func TestEventsSurviveARestartAndATornWrite(t *testing.T) {
	dir := t.TempDir()
	events := openEvents(dir)
	events.Infof("a", "", "the token is s3cret")
	events.Auditf("ada", "b", "", "second")
	file := must(os.OpenFile(string(events.general), os.O_APPEND|os.O_WRONLY, 0))
	must(file.Write([]byte{0x7f, 1, 2}))
	file.Close()

	events = openEvents(dir)
	events.Infof("c", "", "third")
	var got []string
	all := must(openEvents(dir).After(0))
	for _, event := range all {
		got = append(got, event.GetMessage())
	}
	if want := "the token is ***,second,third"; strings.Join(got, ",") != want {
		t.Fatalf("got %q, want %q", got, want)
	}
	if rest := must(events.After(all[1].GetSequence())); len(rest) != 1 {
		t.Errorf("after the second: %v", rest)
	}
}

func TestFloodOfEventsLeavesTheAuditTrail(t *testing.T) {
	dir := t.TempDir()
	events := openEvents(dir)
	events.Auditf("ada", "exec", "", "kept")
	for range 300 {
		events.Infof("noise", "", "%s", strings.Repeat("x", 64<<10))
	}
	if first := must(openEvents(dir).After(0))[0]; first.GetActor() != "ada" {
		t.Errorf("the first event is of the kind %q", first.GetKind())
	}
	if size := sizeOf(dir); size > eventBytes*11/10 {
		t.Errorf("the events take %d bytes", size)
	}
}

func sizeOf(dir string) (size int64) {
	must(0, filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			size += must(entry.Info()).Size()
		}
		return err
	}))
	return size
}

func TestJournalKeepsItsNewestLinesWithinItsShare(t *testing.T) {
	const nodes, lines = 1000, 3000
	dir := t.TempDir()
	journals := NewJournals(dir)
	must(journals.Open("n"))
	for i := range lines {
		entry := &hkctlv1.JournalEntry{Cursor: fmt.Sprint(i), Unit: []string{"k3s.service", "other.service"}[i%2], Message: make([]byte, 1<<10)}
		must(0, journals.Append("n", []*hkctlv1.JournalEntry{entry}, nodes))
	}
	if size := sizeOf(dir); size > journalsBytes/nodes*11/10 {
		t.Errorf("one of %d journals takes %d bytes", nodes, size)
	}
	last := must(journals.Query("n", &hkctlv1.LogQuery{Units: []string{"k3s"}, Lines: 1}))
	if len(last) != 1 || last[0].GetCursor() != fmt.Sprint(lines-2) {
		t.Errorf("k3s's last line: %v", last)
	}

	departed := func(string) bool { return false }
	if must(0, journals.Prune(departed, time.Now())); sizeOf(dir) == 0 {
		t.Error("the journal of a node that has just left is gone")
	}
	if must(0, journals.Prune(departed, time.Now().Add(departedFor+time.Hour))); sizeOf(dir) != 0 {
		t.Error("the journal of a node that left long ago stays")
	}
}

// The sample is from a lab cluster's controller. Never rewrite it; add another for a new format.
func TestOpensVersion1(t *testing.T) {
	dir := t.TempDir()
	must(0, os.CopyFS(dir, os.DirFS("testdata")))
	events := must(openEvents(dir).After(0))
	entries := must(NewJournals(dir).Query("prod-general-1", &hkctlv1.LogQuery{Units: []string{"k3s-agent"}}))
	if events[0].GetKind() != "claimed" || events[0].GetActor() == "" || len(events) < 10 || !strings.Contains(fmt.Sprint(entries), "k3s agent is up and running") {
		t.Errorf("events: %v\nentries: %v", events, entries)
	}
}
