package history

import (
	"encoding/json"
	"os"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func TestReleasedEventsAuditAndJournalOpenWhole(t *testing.T) {
	dir := t.TempDir()
	must(0, os.CopyFS(dir, os.DirFS("testdata/dadc4d0")))
	checkWhole(t, "events.json", must(openEvents(dir).After(0)))
	checkWhole(t, "journal.json", must(NewJournals(dir).Query("prod-general-1", &hkctlv1.LogQuery{})))
}

// checkWhole compares messages with the list that was written beside the sample.
func checkWhole[M proto.Message](t *testing.T, list string, got []M) {
	t.Helper()
	var written []json.RawMessage
	must(0, json.Unmarshal(must(os.ReadFile("testdata/dadc4d0/"+list)), &written))
	if len(got) != len(written) {
		t.Fatalf("%s: got %d messages, want %d", list, len(got), len(written))
	}
	for i, message := range got {
		want := message.ProtoReflect().New().Interface()
		if err := protojson.Unmarshal(written[i], want); err != nil || !proto.Equal(message, want) {
			t.Errorf("%s: got %v, want %v (%v)", list, message, want, err)
		}
	}
}
