package cloudinit

import (
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/hkctl/hkctl/proto/layout"
)

// releasedBootFile reads a file that the sample user data puts on its server.
func releasedBootFile[F layout.BootFile](t *testing.T, name string) F {
	t.Helper()
	data, err := os.ReadFile("../proto/layout/testdata/dadc4d0/" + name)
	if err != nil {
		t.Fatal(err)
	}
	file, err := layout.Parse[F](data)
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func TestReleasedUserDataOpensWhole(t *testing.T) {
	join, claim := releasedBootFile[layout.Join](t, "join-v1.json"), releasedBootFile[layout.Claim](t, "claim-v1.json")
	for name, want := range map[string]UserData{
		"user-data-v1-snapshot.yaml":    {Join: join},
		"user-data-v1-stock-first.yaml": {Join: join, Claim: &claim, Stock: true, Pins: Pins{Agent: strings.Repeat("a", 64), Controller: strings.Repeat("c", 64)}},
	} {
		text, err := os.ReadFile("testdata/dadc4d0/" + name)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := Parse(string(text)); err != nil || !cmp.Equal(want, got) {
			t.Errorf("%s: %v\n%s", name, err, cmp.Diff(want, got))
		}
	}
}
