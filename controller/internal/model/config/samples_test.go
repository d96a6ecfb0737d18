package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

func TestReleasedFileMeansWhatItMeant(t *testing.T) {
	const path = "testdata/dadc4d0/cluster-v1.yaml"
	c, found := Load(path)
	if c == nil {
		t.Fatal(found)
	}
	if found := Resolve(c, path, func(name string) (string, bool) { return "sample-" + name, true }); len(found) > 0 {
		t.Fatal(found)
	}
	checkReleasedSettings(t, c)
}

func TestReleasedSpecOpensWhole(t *testing.T) {
	c, err := spec.Unmarshal(releasedSpec(t))
	if err != nil {
		t.Fatal(err)
	}
	checkReleasedSettings(t, c)
}

// releasedSpec is what the release made of its sample file, and kept in the record.
func releasedSpec(t *testing.T) []byte {
	t.Helper()
	data, err := os.ReadFile("testdata/dadc4d0/spec-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// checkReleasedSettings allows settings that were added since.
func checkReleasedSettings(t *testing.T, c *spec.Cluster) {
	t.Helper()
	var before, now any
	if err := errors.Join(json.Unmarshal(releasedSpec(t), &before), json.Unmarshal([]byte(stored(t, c)), &now)); err != nil {
		t.Fatal(err)
	}
	got := leaves("", now, map[string]string{})
	for path, want := range leaves("", before, map[string]string{}) {
		if got[path] != want {
			t.Errorf("%s: got %s, want %s", path, got[path], want)
		}
	}
}

// leaves adds each scalar of a JSON value, and each list's length, by its path.
func leaves(path string, value any, found map[string]string) map[string]string {
	switch value := value.(type) {
	case map[string]any:
		for key, member := range value {
			leaves(path+"."+key, member, found)
		}
	case []any:
		found[path] = fmt.Sprintf("a list of %d", len(value))
		for i, item := range value {
			leaves(fmt.Sprintf("%s[%d]", path, i), item, found)
		}
	default:
		found[path] = fmt.Sprintf("%#v", value)
	}
	return found
}
