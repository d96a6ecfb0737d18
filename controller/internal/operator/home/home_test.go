package home

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
)

// sample opens a file that the first release wrote. Its keys belong to no cluster.
func sample(t *testing.T) *Cluster {
	t.Helper()
	saved, err := Home{"testdata"}.Clusters("prod")
	if err != nil || len(saved) != 1 {
		t.Fatalf("got %d clusters, %v", len(saved), err)
	}
	return saved[0]
}

func TestOpensFormatOne(t *testing.T) {
	c := sample(t)
	if c.ID != "0a1b2c3d" || c.Project != Fingerprint("", "sample") || c.Controllers[0] != "203.0.113.1:7443" || c.Setup.FirstToken != "first" {
		t.Errorf("got cluster %s of project %s at %v", c.ID, c.Project, c.Controllers)
	}
	if stored, _ := os.ReadFile(Home{"testdata"}.Path(c)); string(stored) != string(c.Encode()) {
		t.Error("reading and saving the sample changes it")
	}
}

func TestKeepsClustersOfOneNameApartAndPrivate(t *testing.T) {
	h := Home{filepath.Join(t.TempDir(), "new")}
	first, second, other := sample(t), sample(t), sample(t)
	second.ID, other.Name = "ffffffff", "prod-2"
	for _, c := range []*Cluster{first, second, other} {
		if err := h.Save(c); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := h.Clusters("prod"); err != nil || !cmp.Equal(got, []*Cluster{first, second}) {
		t.Errorf("got %d clusters, %v; want both of the name", len(got), err)
	}
	for path, want := range map[string]os.FileMode{h.Dir: 0o700, h.Path(first): 0o600} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s: got %v, %v; want mode %v", path, info, err, want)
		}
	}
	if err := h.Remove(first); err != nil {
		t.Fatal(err)
	}
	if all, _ := h.Clusters(""); len(all) != 2 {
		t.Errorf("%d clusters are left, want 2", len(all))
	}
}

func TestNamesAFileThatItCannotUse(t *testing.T) {
	good := string(sample(t).Encode())
	for want, content := range map[string]string{
		"use a newer hkctl": strings.Replace(good, `"version": 1`, `"version": 2`, 1),
		"not valid JSON":    good[:len(good)/2],
		"does not hold":     strings.Replace(good, "0a1b2c3d", "../x", 1),
		"damaged":           strings.ReplaceAll(good, "BEGIN PRIVATE", "BEGIN"),
	} {
		h := Home{t.TempDir()}
		if err := h.Save(sample(t)); err != nil {
			t.Fatal(err)
		}
		path := h.Path(sample(t))
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := h.Clusters("prod"); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("got %v, want %q and the path", err, want)
		}
		if _, err := h.Clusters("staging"); err != nil {
			t.Errorf("another cluster suffers from it: %v", err)
		}
	}
}

func TestLockAdmitsOneFirstApplyForEachProject(t *testing.T) {
	h := Home{t.TempDir()}
	lock := func(project string) func() {
		unlock, err := h.Lock("prod", project)
		if err != nil {
			t.Fatal(err)
		}
		return unlock
	}
	unlock := lock("a")
	if _, err := h.Lock("prod", "a"); !finding.In(err).Has(finding.ApplyUnderWay) {
		t.Errorf("a second lock gave %v", err)
	}
	lock("b")()
	unlock()
	lock("a")()
}
