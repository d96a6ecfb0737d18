package layout

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestReleasedBootFilesOpenWhole(t *testing.T) {
	checkWhole[Join](t, "join-v1.json")
	checkWhole[Claim](t, "claim-v1.json")
	checkWhole[Member](t, "member-v1.json")
}

// checkWhole allows fields that were added since.
func checkWhole[F BootFile](t *testing.T, name string) {
	t.Helper()
	data, readErr := os.ReadFile("testdata/dadc4d0/" + name)
	file, parseErr := Parse[F](data)
	again, encodeErr := json.Marshal(file)
	var compact bytes.Buffer
	var written, read map[string]json.RawMessage
	if err := errors.Join(readErr, parseErr, encodeErr, json.Compact(&compact, data), json.Unmarshal(compact.Bytes(), &written), json.Unmarshal(again, &read)); err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	for field, want := range written {
		if !bytes.Equal(read[field], want) {
			t.Errorf("%s: %s is %s, want %s", name, field, read[field], want)
		}
	}
}

func TestRefusesANewerFormatOrNone(t *testing.T) {
	for text, want := range map[string]string{
		fmt.Sprintf(`{"version":%d,"token":["another shape"]}`, BootFormat+1): "build a newer image",
		`{"token":"a"}`: "names no format",
	} {
		if _, err := Parse[Join]([]byte(text)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
