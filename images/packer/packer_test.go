package packer

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/hkctl/hkctl/proto/layout"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestInstallScript(t *testing.T) {
	programs, payload, root := t.TempDir(), filepath.Join(t.TempDir(), "a payload"), filepath.Join(t.TempDir(), "an image")
	if err := WritePayload(payload, programs); err == nil || !strings.Contains(err.Error(), "hk-agent") {
		t.Errorf("with no programs: %v", err)
	}
	want := map[string]string{}
	for _, path := range []string{layout.AgentBinary, layout.ControllerBinary} {
		want[path] = "the program " + path
		must(t, os.WriteFile(filepath.Join(programs, filepath.Base(path)), []byte(want[path]), 0o600))
	}
	for _, unit := range layout.Units() {
		want[filepath.Join(layout.UnitDir, unit.Name)] = unit.Text
	}
	must(t, WritePayload(payload, programs))

	inTransaction := exec.Command("sh", filepath.Join(payload, InstallScript), root)
	inTransaction.Env = append(os.Environ(), "TRANSACTIONAL_UPDATE=true")
	if inTransaction.Run() == nil {
		t.Error("it ran inside a transaction")
	}
	for range 2 {
		if out, err := exec.Command("sh", filepath.Join(payload, InstallScript), root).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	for path, text := range want {
		if got, err := os.ReadFile(root + path); err != nil || string(got) != text {
			t.Errorf("%s holds %q, %v", path, got, err)
		}
	}
	if info, err := os.Stat(root + layout.AgentBinary); err != nil || info.Mode() != 0o755 {
		t.Errorf("the agent is %v, %v", info, err)
	}
	enabled, _ := filepath.Glob(root + layout.UnitDir + "/*.wants/*")
	if len(enabled) != 1 || filepath.Base(enabled[0]) != layout.AgentUnit {
		t.Errorf("enabled: %v", enabled)
	}
}

func TestTemplateCarriesItsScripts(t *testing.T) {
	dir := t.TempDir()
	must(t, WriteTemplate(dir))
	text, err := os.ReadFile(filepath.Join(dir, "snapshot.pkr.hcl"))
	must(t, err)
	scripts := regexp.MustCompile(`\$\{path\.root\}/([^"]+)`).FindAllSubmatch(text, -1)
	if len(scripts) == 0 {
		t.Fatal("the template names no script")
	}
	for _, script := range scripts {
		if _, err := os.Stat(filepath.Join(dir, string(script[1]))); err != nil {
			t.Error(err)
		}
	}
}

func TestDownloadTakesOnlyASignedImage(t *testing.T) {
	for _, program := range []string{"gpg", "gpgconf", "wget", "sha256sum"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skip("the script needs", program)
		}
	}
	home, err := os.MkdirTemp("", "gpg") // Short, since it holds a socket.
	must(t, err)
	t.Cleanup(func() {
		_ = exec.Command("gpgconf", "--homedir", home, "--kill", "gpg-agent").Run()
		_ = os.RemoveAll(home)
	})
	gpg := func(input string, args ...string) string {
		cmd := exec.Command("gpg", append([]string{"--homedir", home, "--batch", "--armor", "--passphrase", ""}, args...)...)
		cmd.Stdin = strings.NewReader(input)
		out, err := cmd.Output()
		must(t, err)
		return string(out)
	}
	gpg("", "--quick-generate-key", "publisher", "ed25519")
	gpg("", "--quick-generate-key", "other", "ed25519")
	fingerprint := regexp.MustCompile(`fpr:+([0-9A-F]{40})`).FindStringSubmatch(gpg("", "--with-colons", "--list-keys", "publisher"))[1]
	keys := gpg("", "--export")

	const name, image = "openSUSE-Leap-Micro.x86_64-Default-qcow.qcow2", "the image"
	sum := func(of, called string) string { return fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte(of)), called) }
	good, numbered := sum(image, name), sum(image, "openSUSE-Leap-Micro.x86_64-6.2-Default-qcow-Build7.1.qcow2")
	arm := sum(image, strings.Replace(name, "x86_64", "aarch64", 1))
	for title, c := range map[string]struct{ image, sum, signed, signer, refusal string }{
		"signed":               {image, good, good, "publisher", ""},
		"with a build number":  {image, numbered, numbered, "publisher", ""},
		"a damaged image":      {"damaged", good, good, "publisher", "not the signed"},
		"a changed checksum":   {"damaged", sum("damaged", name), good, "publisher", "signature is not valid"},
		"another key":          {image, good, good, "other", "not signed by key"},
		"another architecture": {image, arm, arm, "publisher", "is not for"},
	} {
		t.Run(title, func(t *testing.T) {
			files := map[string]string{"/key": keys, "/" + name: c.image, "/" + name + ".sha256": c.sum,
				"/" + name + ".sha256.asc": gpg(c.signed, "--local-user", c.signer, "--detach-sign")}
			mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, files[r.URL.Path]) }))
			defer mirror.Close()
			saved := filepath.Join(t.TempDir(), "image")
			cmd := exec.Command("sh", "download.sh")
			cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "IMAGE_URL=" + mirror.URL + "/" + name, "IMAGE_FILE=" + saved,
				"KEY_URL=" + mirror.URL + "/key", "KEY_FINGERPRINT=" + fingerprint}
			out, err := cmd.CombinedOutput()
			got, _ := os.ReadFile(saved)
			if c.refusal == "" && (err != nil || string(got) != image) {
				t.Errorf("saved %q, %v: %s", got, err, out)
			}
			if c.refusal != "" && (err == nil || got != nil || !strings.Contains(string(out), c.refusal)) {
				t.Errorf("saved %q, %v; want a refusal with %q: %s", got, err, c.refusal, out)
			}
		})
	}
}
