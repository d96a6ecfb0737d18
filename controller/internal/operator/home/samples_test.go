package home

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func released(t *testing.T) *Cluster {
	t.Helper()
	saved, err := Home{"testdata/dadc4d0"}.Clusters("prod")
	if err != nil || len(saved) != 1 {
		t.Fatalf("got %d clusters, %v", len(saved), err)
	}
	return saved[0]
}

func TestReleasedFileOpensWhole(t *testing.T) {
	c := released(t)
	written, err := os.ReadFile(Home{"testdata/dadc4d0"}.Path(c))
	if err != nil {
		t.Fatal(err)
	}
	read, err := json.MarshalIndent(c, "", "  ")
	if diff := cmp.Diff(strings.TrimSpace(string(written)), string(read)); err != nil || diff != "" {
		t.Errorf("%v (-written +read):\n%s", err, diff)
	}
	if c.Project != Fingerprint("", "sample") {
		t.Error("the same token no longer stands for the same project")
	}
}

func TestReleasedCredentialOpensWhole(t *testing.T) {
	line, err := os.ReadFile("testdata/dadc4d0/credential-v1.txt")
	if err != nil {
		t.Fatal(err)
	}
	c := released(t)
	want := &Cluster{Version: 1, Name: "prod", ID: "0123456789abcdef", CA: c.CA, Operator: c.Operator, Controllers: []string{"203.0.113.2:7443", "[2001:db8:2::1]:7443"}}
	if got, err := ParseCredential(string(line)); err != nil || !cmp.Equal(want, got) {
		t.Errorf("%v\n%s", err, cmp.Diff(want, got))
	}
}

func TestRefusesANewerFormatOrNone(t *testing.T) {
	for text, want := range map[string]string{"{}": "names no format", fmt.Sprintf(`{"version":%d,"name":[]}`, format+1): "use a newer hkctl"} {
		if _, err := Decode([]byte(text)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
