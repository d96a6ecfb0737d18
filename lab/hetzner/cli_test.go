package hetzner_test

import (
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hkctl/hkctl/lab/hetzner"
)

func TestHetznersOwnCLIDrivesTheAPI(t *testing.T) {
	program, err := exec.LookPath("hcloud")
	if err != nil {
		t.Skip("the hcloud CLI is not installed")
	}
	p := newProject(t, hetzner.Options{})
	site := httptest.NewServer(p.api)
	defer site.Close()
	p.server("first", in(p.network("private")))
	for _, step := range []struct{ command, want string }{
		{"server list", "first"},
		{"network list", "10.0.0.0/16"},
		{"server-type list", "cax21"},
		{"network create --name second --ip-range 10.1.0.0/16", "created"},
		{"server create --name made --type cx23 --image debian-13 --location nbg1", "Root password"},
		{"server list -o columns=name,status", "made"},
	} {
		cmd := exec.CommandContext(t.Context(), program, strings.Fields(step.command)...)
		cmd.Env = []string{"HCLOUD_TOKEN=" + p.api.Token(), "HCLOUD_ENDPOINT=" + site.URL + "/v1", "HCLOUD_CONFIG=" + filepath.Join(t.TempDir(), "cli.toml")}
		if output, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(output), step.want) {
			t.Errorf("hcloud %s: %v, want %q in:\n%s", step.command, err, step.want, output)
		}
	}
}
