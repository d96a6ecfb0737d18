package release

import (
	"os"
	"path/filepath"
	"testing"
)

func TestStampPicksKubernetes(t *testing.T) {
	binary := make([]byte, 4096)
	for want, content := range map[string][]byte{"v1.33.4": Stamp(binary, Previous), "v1.34.3": binary} {
		path := filepath.Join(t.TempDir(), "k3s")
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
		version, err := OfFile(path)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := Kubernetes(version); err != nil || got != want {
			t.Errorf("Kubernetes(%s) = %s, %v; want %s", version, got, err, want)
		}
	}
	if _, err := Kubernetes("v1.35.0+k3s1"); err == nil {
		t.Error("a minor that the lab lacks was accepted")
	}
}
