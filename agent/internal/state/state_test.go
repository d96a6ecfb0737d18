package state

import (
	"bytes"
	"errors"
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.etcd.io/bbolt"

	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
)

var sample = flag.String("sample", "", "write a sample of the current format to this new folder")

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fill(t *testing.T, dir string) *Store {
	t.Helper()
	s := Open(dir)
	must(t, s.SetDesired(&pb.DesiredState{
		Generation: 7, Digest: "seven", Controllers: []string{"10.0.0.2:7443"}, Files: []*pb.File{{Path: "/etc/a", Content: []byte("content")}},
	}))
	must(t, s.SetLedger(Ledger{
		Owned: map[Key]Owned{"sysctl:vm.swappiness": {Want: "f", Boot: "b", Undo: "60"}},
		Units: map[string]UnitRun{"k3s.service": {RestartKey: "key"}}, Rejected: Release{"v2", "ab"},
	}))
	must(t, s.EditEssentials(func(e *Essentials) {
		e.Contact.ServerID, e.Operations = 42, []Operation{{ID: "found", Outcome: Succeeded}}
	}))
	s.AddEvent(&pb.Event{Message: "unsent"})
	return s
}

func hasEssentials(s *Store) bool {
	op, _ := s.Essentials().Operation("found")
	contact := s.Essentials().Contact
	return op.Outcome == Succeeded && contact.ServerID == 42 && len(contact.Controllers) == 1
}

func isWhole(s *Store) bool {
	ledger, events := s.Ledger(), s.EventsAfter(0)
	return hasEssentials(s) && s.Desired().GetDigest() == "seven" && string(s.Desired().GetFiles()[0].GetContent()) == "content" &&
		ledger.Owned["sysctl:vm.swappiness"] == Owned{"f", "b", "60"} && ledger.Units["k3s.service"].RestartKey == "key" &&
		ledger.Rejected.Version == "v2" && len(events) == 1 && events[0].GetMessage() == "unsent"
}

func TestOpensTheSampleOfEachFormat(t *testing.T) {
	if *sample != "" {
		must(t, os.Mkdir(*sample, 0o755)) // A sample is never rewritten.
		fill(t, *sample)
	}
	samples, _ := filepath.Glob("testdata/format-*")
	if len(samples) != Format {
		t.Errorf("there are %d samples for %d formats; add one with -sample", len(samples), Format)
	}
	for _, sample := range samples {
		dir := t.TempDir()
		must(t, os.CopyFS(dir, os.DirFS(sample)))
		if !isWhole(Open(dir)) {
			t.Errorf("%s is misread", sample)
		}
	}
}

func TestDamageIsHarmlessOrNoticedAndNeverFatal(t *testing.T) {
	source := t.TempDir()
	fill(t, source)
	sound, err := os.ReadFile(filepath.Join(source, databaseFile))
	must(t, err)
	random, noticed := rand.New(rand.NewPCG(1, 2)), 0
	for round := range 300 {
		damaged := bytes.Clone(sound)
		switch page := random.IntN(len(damaged)/4096) * 4096; round % 3 {
		case 0:
			damaged = damaged[:page+1+random.IntN(4095)]
		case 1:
			clear(damaged[page : page+4096])
		default:
			damaged[page+random.IntN(1<<(4+round%6))] ^= byte(1 + random.IntN(255))
		}
		dir := t.TempDir()
		must(t, os.CopyFS(dir, os.DirFS(source)))
		must(t, os.WriteFile(filepath.Join(dir, databaseFile), damaged, 0o600))
		s := Open(dir)
		if s.Desired() == nil {
			noticed++
		} else if string(s.Desired().GetFiles()[0].GetContent()) != "content" {
			t.Fatalf("round %d: a damaged state was believed", round)
		}
		must(t, s.SetDesired(&pb.DesiredState{Generation: 8}))
		if again := Open(dir); !hasEssentials(again) || again.Desired().GetGeneration() != 8 {
			t.Fatalf("round %d: no recovery: %v", round, again.EventsAfter(0))
		}
	}
	if noticed == 0 {
		t.Error("no damage was noticed")
	}
}

func TestANewerFormatIsKeptAndNotRead(t *testing.T) {
	dir := t.TempDir()
	last := fill(t, dir).EventsAfter(0)[0].GetSequence()
	db, err := bbolt.Open(filepath.Join(dir, databaseFile), 0o600, nil)
	must(t, err)
	must(t, errors.Join(db.Update(func(tx *bbolt.Tx) error { return tx.Bucket([]byte(bucketName)).Put([]byte(formatKey), []byte("99")) }), db.Close()))

	s := Open(dir)
	events := s.EventsAfter(last)
	if s.Desired() != nil || len(events) != 1 || !strings.Contains(events[0].GetEvidence()[0], "format 99") {
		t.Errorf("got %v and %v", s.Desired(), events)
	}
	_, err = os.Stat(filepath.Join(dir, databaseFile+".unusable"))
	must(t, err)
}

func TestEitherFileMendsTheOther(t *testing.T) {
	for _, name := range []string{essentialsFile, databaseFile} {
		dir := t.TempDir()
		running := fill(t, dir)
		must(t, os.WriteFile(filepath.Join(dir, name), []byte("junk"), 0o600))
		if name == databaseFile {
			must(t, running.SetLedger(running.Ledger()))
		}
		if s := Open(dir); !hasEssentials(s) || s.Desired().GetDigest() != "seven" {
			t.Errorf("junk in %s lost something", name)
		}
	}
}

func TestAFailedSaveHoldsInMemoryAndIsMadeLater(t *testing.T) {
	blocker := filepath.Join(t.TempDir(), "file")
	s := Open(filepath.Join(blocker, "state"))
	must(t, os.WriteFile(blocker, nil, 0o600))
	if s.SetDesired(&pb.DesiredState{Digest: "new"}) == nil || s.Flush() == nil || s.Desired().GetDigest() != "new" {
		t.Fatal("the failure was hidden, or the state lost")
	}
	if _, err := s.Key(); err == nil {
		t.Error("got a key that is not on the disk")
	}
	must(t, errors.Join(os.Remove(blocker), s.Flush()))
	if Open(s.Dir()).Desired().GetDigest() != "new" {
		t.Error("it was not saved later")
	}
}
