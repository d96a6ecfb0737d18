package state

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// written reads a message that was written by its fields' names beside the sample.
func written[M proto.Message](t *testing.T, name string, message M) M {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata/dadc4d0", name))
	must(t, err)
	must(t, protojson.Unmarshal(data, message))
	return message
}

func TestReleasedStateOpensWhole(t *testing.T) {
	type contents struct {
		Desired    *pb.DesiredState
		Events     []*pb.Event
		Ledger     Ledger
		Essentials Essentials
	}
	want := contents{
		Desired: written(t, "desired.json", new(pb.DesiredState)),
		Events:  []*pb.Event{written(t, "event.json", new(pb.Event))},
		Ledger: Ledger{
			Owned: map[Key]Owned{"sysctl:vm.swappiness": {Want: "want", Boot: "boot-1", Undo: "60"}},
			Units: map[string]UnitRun{"k3s.service": {RestartKey: "key", SoundStart: time.Minute, Boot: "boot-2"}},
			Trial: Release{Version: "v0.3.0", SHA256: "aa"}, Rejected: Release{Version: "v0.2.0", SHA256: "bb"},
		},
		Essentials: Essentials{
			Version: Format, Contact: Contact{CA: "the CA", Controllers: []string{"10.0.0.2:7443"}, ServerID: 42}, OSSnapshot: "17",
			Operations: []Operation{
				{ID: "reboot", Outcome: Running, Boot: "boot-3", Resumable: true},
				{ID: "hook", Outcome: Failed, Error: "exit status 1", Output: []string{"a", "b"}, Finished: time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)},
				{ID: "snapshot", Outcome: Succeeded, Path: "/var/snapshot"},
			},
		},
	}
	for name, lost := range map[string]string{"all files": "", "the database's copy of the essentials": essentialsFile} {
		dir := t.TempDir()
		must(t, os.CopyFS(dir, os.DirFS("testdata/dadc4d0/state-v1")))
		if lost != "" {
			must(t, os.Remove(filepath.Join(dir, lost)))
		}
		s := Open(dir)
		if diff := cmp.Diff(want, contents{s.Desired(), s.EventsAfter(0), s.Ledger(), s.Essentials()}, protocmp.Transform()); diff != "" {
			t.Errorf("%s (-written +read):\n%s", name, diff)
		}
		key, err := s.Key()
		must(t, err)
		if pair := s.Certificate(); pair == nil || !key.Equal(pair.PrivateKey) {
			t.Errorf("%s: the node's key or certificate was lost", name)
		}
	}
}

func TestEssentialsOfANewerFormatOrNoneAreKeptAndNotRead(t *testing.T) {
	for text, want := range map[string]string{
		fmt.Sprintf(`{"version":%d,"contact":{"serverID":7},"operations":"another shape"}`, Format+1): "apply with a newer hkctl",
		`{"contact":{"serverID":7}}`: "names no format",
	} {
		dir := t.TempDir()
		last := fill(t, dir).EventsAfter(0)[0].GetSequence()
		must(t, os.WriteFile(filepath.Join(dir, essentialsFile), []byte(text), 0o600))
		s := Open(dir)
		kept, _ := os.ReadFile(filepath.Join(dir, essentialsFile+".unusable"))
		if events := s.EventsAfter(last); !hasEssentials(s) || string(kept) != text || !strings.Contains(fmt.Sprint(events), want) {
			t.Errorf("%s: kept %q, with the events %v", text, kept, events)
		}
	}
}
