package nodespec

import (
	"bytes"
	"testing"

	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

func TestRegistriesAreWrittenTheSameEveryTime(t *testing.T) {
	all := map[string]spec.Registry{"r2.example": {}, "r10.example": {}, "r1b.example": {}}
	first := registries(all)
	for range 200 {
		if again := registries(all); !bytes.Equal(again, first) {
			t.Fatalf("first:\n%s\nthen:\n%s", first, again)
		}
	}
}
