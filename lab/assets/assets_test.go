package assets

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

func TestEnsureBuildsOnceAndKeepsNoFailure(t *testing.T) {
	cache := Cache{Dir: t.TempDir(), Progress: io.Discard}
	broken := errors.New("broken")
	if _, err := cache.Ensure(t.Context(), "thing", "a thing", func(dir string) error {
		return errors.Join(os.WriteFile(filepath.Join(dir, "half"), nil, 0o644), broken)
	}); !errors.Is(err, broken) {
		t.Fatalf("got %v, want the build's error", err)
	}
	var builds atomic.Int32
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			dir, err := cache.Ensure(t.Context(), "thing", "a thing", func(dir string) error {
				builds.Add(1)
				return os.WriteFile(filepath.Join(dir, "whole"), nil, 0o644)
			})
			if err != nil || !exists(filepath.Join(dir, "whole")) || exists(filepath.Join(dir, "half")) {
				t.Errorf("%s is not the whole build: %v", dir, err)
			}
		})
	}
	callers.Wait()
	if builds.Load() != 1 {
		t.Errorf("built %d times", builds.Load())
	}
}

func TestKubernetesReleasesAreVerified(t *testing.T) {
	releases := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		program, isSum := strings.CutSuffix(r.URL.Path, ".sha256")
		switch {
		case strings.HasPrefix(program, "/missing/"):
			http.NotFound(w, r)
		case isSum:
			fmt.Fprintf(w, "%x\n", sha256.Sum256([]byte(filepath.Base(program))))
		case strings.HasPrefix(program, "/corrupt/"):
			fmt.Fprint(w, "something else")
		default:
			fmt.Fprint(w, filepath.Base(program))
		}
	}))
	defer releases.Close()
	dir := t.TempDir()
	if err := kubernetesFromReleases(t.Context(), releases.URL, "v1.34.3", dir); err != nil {
		t.Fatal(err)
	}
	if got, _ := os.ReadFile(filepath.Join(dir, "kubelet")); string(got) != "kubelet" {
		t.Errorf("kubelet holds %q", got)
	}
	for version, want := range map[string]string{"corrupt": "is published", "missing": "404"} {
		if err := kubernetesFromReleases(t.Context(), releases.URL, version, t.TempDir()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("a %s release: %v", version, err)
		}
	}
}

func TestHostSourcesMustBeForOurSuite(t *testing.T) {
	for text, want := range map[string]bool{
		"Types: deb\nSuites: bookworm bookworm-updates\n":  true,
		"deb http://mirror.example/debian bookworm main\n": true,
		"# deb http://mirror.example/debian bookworm main": false,
		"Types: deb\nSuites: trixie\n":                     false,
	} {
		path := filepath.Join(t.TempDir(), "sources")
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		if got := slices.Contains(hostSources(path+".absent", path), path); got != want {
			t.Errorf("%q: used is %v, want %v", text, got, want)
		}
	}
}
