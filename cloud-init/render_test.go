package cloudinit

import (
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v4"

	"github.com/hkctl/hkctl/proto/layout"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func samplePEM(kind string) string {
	return "-----BEGIN " + kind + "-----\nc2FtcGxl\n-----END " + kind + "-----\n"
}

func samples() map[string]UserData {
	format := layout.Format{Version: layout.BootFormat}
	join := layout.Join{Format: format, Controllers: []string{"10.0.0.2:7443", "[2001:db8::1]:7443"}, CA: samplePEM("CERTIFICATE"), Token: "0123abcd"}
	first, private := join, join
	first.Controllers = []string{"127.0.0.1:7443"}
	private.Gateway = "10.0.0.1"
	claim := &layout.Claim{Format: format, CA: join.CA, Certificate: samplePEM("CERTIFICATE"), Key: samplePEM("PRIVATE KEY")}
	return map[string]UserData{
		"snapshot-first":   {Join: first, Claim: claim},
		"snapshot-private": {Join: private},
		"stock-first":      {Join: first, Claim: claim, Stock: true, Pins: Pins{Agent: strings.Repeat("a", 64), Controller: strings.Repeat("c", 64)}},
		"stock-other":      {Join: join, Stock: true},
	}
}

func render(t *testing.T, u UserData) string {
	t.Helper()
	text, err := u.Render()
	if err != nil {
		t.Fatal(err)
	}
	return text
}

// elide replaces files that are kept elsewhere in the repository, so that the golden files do not repeat them.
func elide(text string) string {
	contents := []string{script}
	for _, unit := range layout.Units() {
		contents = append(contents, unit.Text)
	}
	for _, content := range contents {
		indented := regexp.MustCompile(`(?m)^.`).ReplaceAllString(content, "    $0")
		text = strings.Replace(text, indented, "    (embedded)\n", 1)
	}
	return text
}

func TestMatchesGoldenFilesAndReadsBack(t *testing.T) {
	for name, sample := range samples() {
		t.Run(name, func(t *testing.T) {
			text := render(t, sample)
			golden := filepath.Join("testdata", name+".yaml")
			if *update {
				if err := os.WriteFile(golden, []byte(elide(text)), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			want, _ := os.ReadFile(golden)
			if diff := cmp.Diff(string(want), elide(text)); diff != "" {
				t.Errorf("%s differs (rewrite it with -update):\n%s", golden, diff)
			}
			if got, err := Parse(text); err != nil || !cmp.Equal(sample, got) {
				t.Errorf("Parse: %v\n%s", err, cmp.Diff(sample, got))
			}
			var doc document
			if err := yaml.Unmarshal([]byte(text), &doc); err != nil || !cmp.Equal(sample.files(), doc.Files) {
				t.Errorf("files changed on the way: %v\n%s", err, cmp.Diff(sample.files(), doc.Files))
			}
		})
	}
}

func TestRefusesWhatIsNotOurs(t *testing.T) {
	for want, spoil := range map[string]func(*UserData){
		"not an IP address and port": func(u *UserData) { u.Join.Controllers = []string{"a\nruncmd: []:7443"} },
		"no controller":              func(u *UserData) { u.Join.Controllers = nil },
		"not an IPv4 address":        func(u *UserData) { u.Join.Gateway = "10.0.0.1; reboot" },
		"join token":                 func(u *UserData) { u.Join.Token = "a b" },
		"not PEM":                    func(u *UserData) { u.Join.CA = "" },
		"SHA-256 of both":            func(u *UserData) { u.Pins.Agent = "" },
		"Hetzner accepts":            func(u *UserData) { u.Join.Token = strings.Repeat("a", MaxSize) },
	} {
		u := samples()["stock-first"]
		spoil(&u)
		if _, err := u.Render(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	for _, text := range []string{"", "#!/bin/sh\n", "#cloud-config\npackages: [curl]\n"} {
		if _, err := Parse(text); !errors.Is(err, ErrNotOurs) {
			t.Errorf("Parse(%q) = %v, want ErrNotOurs", text, err)
		}
	}
}

// cloudInitRoot finds cloud-init where the lab unpacked it, since installing it would reconfigure this machine.
func cloudInitRoot(t *testing.T) string {
	cache := os.Getenv("HKCTL_CACHE")
	if user, err := os.UserCacheDir(); cache == "" && err == nil {
		cache = filepath.Join(user, "hkctl")
	}
	const program = "/usr/bin/cloud-init"
	found, _ := filepath.Glob(filepath.Join(cache, "*", program))
	if _, err := os.Stat(program); err == nil {
		found = append(found, program)
	}
	if len(found) == 0 {
		if os.Getenv("HKCTL_REQUIRE_CLOUD_INIT") != "" {
			t.Fatal("cloud-init is neither installed nor in the lab's cache")
		}
		t.Skip("cloud-init is neither installed nor in the lab's cache; the systemd machines bring it")
	}
	return strings.TrimSuffix(found[0], program)
}

func TestPassesCloudInitSchema(t *testing.T) {
	root := cloudInitRoot(t)
	check := func(text string) ([]byte, error) {
		path := filepath.Join(t.TempDir(), "user-data")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		cmd := exec.Command(python(t), "-B", root+"/usr/bin/cloud-init", "schema", "--config-file", path)
		cmd.Env = append(os.Environ(), "PYTHONPATH="+root+"/usr/lib/python3/dist-packages")
		return cmd.CombinedOutput()
	}
	for name, sample := range samples() {
		if output, err := check(render(t, sample)); err != nil {
			t.Errorf("%s: %v\n%s", name, err, output)
		}
	}
	if output, err := check(header + "write_files: [{pth: /a}]\n"); err == nil {
		t.Errorf("cloud-init accepts a wrong key, so it checks nothing:\n%s", output)
	}
}

func python(t *testing.T) string {
	path, err := exec.LookPath("python3")
	if err != nil {
		t.Skip("python3 is not installed")
	}
	return path
}
