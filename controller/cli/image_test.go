package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/lab/hetzner"
)

// imageLab is a project with a ready snapshot of each kind, the x86 programs, and a Packer that fails.
type imageLab struct {
	t   *testing.T
	api *hetzner.API
	env map[string]string
}

func newImageLab(t *testing.T) imageLab {
	api, dir := hetzner.New(hetzner.Options{}), t.TempDir()
	t.Cleanup(api.Close)
	if err := os.Mkdir(filepath.Join(dir, "linux-amd64"), 0o755); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"packer", "linux-amd64/hk-agent", "linux-amd64/hk-controller"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n[ $1 = init ] || { printf 'no mirror\\033[2J\\n'; exit 1; }\n"), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	return imageLab{t, api, map[string]string{
		"HCLOUD_TOKEN": api.Token(), "HCLOUD_ENDPOINT": hetzner.Endpoint, "HKCTL_LIBEXEC": dir, "HKCTL_PACKER": filepath.Join(dir, "packer")}}
}

func (l imageLab) run(args string) (status int, stdout, stderr string) {
	var out, log strings.Builder
	status = Main(l.t.Context(), Environment{
		Args: strings.Fields("image " + args), Stdout: &out, Stderr: &log, Transport: l.api.Transport(),
		LookupEnv: func(name string) (string, bool) { value, ok := l.env[name]; return value, ok },
	})
	return status, out.String(), log.String()
}

func (l imageLab) images(args string) imagesDocument {
	l.t.Helper()
	var document imagesDocument
	status, stdout, stderr := l.run(args + " -o json")
	if err := json.Unmarshal([]byte(stdout), &document); err != nil || status != 0 || document.Images == nil {
		l.t.Fatalf("image %s: status %d, %v\n%s%s", args, status, err, stdout, stderr)
	}
	return document
}

func TestImageCommandsRefuseBeforeAnyWrite(t *testing.T) {
	l := newImageLab(t)
	for args, want := range map[string]string{
		"build --yes --os windows":                 "use microos or leapmicro",
		"build --yes --os debian-13":               "needs no snapshot",
		"build --yes --arch mips":                  "use x86 or arm",
		"build --yes":                              "programs-missing",
		"build --yes --arch x86 --location nether": "builder-unavailable",
		"build --arch x86":                         "not-confirmed",
		"prune --keep 0":                           "not-confirmed",
		"prune --keep -1":                          "usage",
	} {
		if status, stdout, _ := l.run(args + " -o json"); status != 2 || !strings.Contains(stdout, want) {
			t.Errorf("image %s: status %d, want 2 and %q in %s", args, status, want, stdout)
		}
	}
	l.env["HKCTL_PACKER"] += "-absent"
	if status, _, stderr := l.run("build --yes --arch x86"); status != 2 || !strings.Contains(stderr, "needs Packer") {
		t.Errorf("with no Packer: status %d, %s", status, stderr)
	}
	if writes := l.api.Stats().Writes; writes > 0 {
		t.Errorf("%d writes", writes)
	}
}

func TestImageBuildShowsWhyPackerFailed(t *testing.T) {
	status, _, stderr := newImageLab(t).run("build --yes --arch X86")
	if status != 1 || !strings.Contains(stderr, "microos x86: no mirror") || !strings.Contains(stderr, "uses SSH") || strings.Contains(stderr, "\x1b") {
		t.Errorf("status %d, %q", status, stderr)
	}
}

func TestImagePruneSparesWhatIsNewestOrUsed(t *testing.T) {
	l := newImageLab(t)
	all := l.images("list").Images
	if deleted := l.images("prune").Images; len(all) != 4 || len(deleted) > 0 {
		t.Fatalf("of %v, pruned %v", all, deleted)
	}
	client := l.api.Client()
	if _, _, err := client.Server.Create(t.Context(), hcloud.ServerCreateOpts{
		Name: "user", ServerType: &hcloud.ServerType{Name: "cx23"}, Image: &hcloud.Image{ID: all[0].ID}}); err != nil {
		t.Fatal(err)
	}
	for i, labels := range map[int]map[string]string{2: {"hkctl/os": "microos", "hkctl/version": "v0.0.0-a"}, 3: {"someone": "else"}} {
		if _, _, err := client.Image.Update(t.Context(), &hcloud.Image{ID: all[i].ID}, hcloud.ImageUpdateOpts{Labels: labels}); err != nil {
			t.Fatal(err)
		}
	}
	if deleted := l.images("prune --keep 0 --yes").Images; len(deleted) != 1 || deleted[0].ID != all[2].ID {
		t.Errorf("pruned %v, want only %d", deleted, all[2].ID)
	}
	if left := l.images("list").Images; len(left) != 2 || left[0].Servers != 1 {
		t.Errorf("left %v", left)
	}
}
