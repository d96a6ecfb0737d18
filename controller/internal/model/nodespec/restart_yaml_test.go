package nodespec

import (
	"testing"

	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// A restart key hashes these bytes. The order of the hosts and the form of
// the user name are where go.yaml.in/yaml/v4 writes something else.
func TestRegistriesAreWrittenTheSameInEveryRelease(t *testing.T) {
	got := registries(map[string]spec.Registry{"r10.example": {}, "r1b.example": {}, "a.example": {Username: "{\n\tkey\n}"}})
	const want = header + `mirrors:
  r10.example: {}
  r1b.example: {}
configs:
  a.example:
    auth:
      username: "{\n\tkey\n}"
`
	if string(got) != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
