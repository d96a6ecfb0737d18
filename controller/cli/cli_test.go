package cli

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/spf13/cobra"

	"github.com/hkctl/hkctl/controller/internal/operator/display"
	"github.com/hkctl/hkctl/lab/hetzner"
)

// shell runs hkctl in this process, with an empty Hetzner project and no server within reach.
// What needs a cluster is tested in lab/scenarios.
type shell struct {
	t         *testing.T
	api       *hetzner.API
	env       Environment
	variables map[string]string
}

func newShell(t *testing.T) *shell {
	api := hetzner.New(hetzner.Options{})
	t.Cleanup(api.Close)
	s := &shell{t: t, api: api, variables: map[string]string{"HKCTL_HOME": t.TempDir(), "HCLOUD_ENDPOINT": hetzner.Endpoint}}
	s.env = Environment{
		Dir: t.TempDir(), Transport: api.Transport(),
		LookupEnv: func(name string) (string, bool) { value, ok := s.variables[name]; return value, ok },
		Dial:      func(context.Context, string, string) (net.Conn, error) { return nil, errors.New("no network") },
	}
	return s
}

func (s *shell) run(want int, args ...string) (stdout, stderr string) {
	s.t.Helper()
	var out, log strings.Builder
	env := s.env
	env.Args, env.Stdout, env.Stderr = args, &out, &log
	if got := Main(s.t.Context(), env); got != want {
		s.t.Fatalf("hkctl %v exited %d, want %d\n%s%s", args, got, want, &out, &log)
	}
	return out.String(), log.String()
}

// findings runs a command with -o json.
func (s *shell) findings(want int, args ...string) []display.Finding {
	s.t.Helper()
	stdout, _ := s.run(want, append(args, "-o", "json")...)
	var document findingsDocument
	if err := json.Unmarshal([]byte(stdout), &document); err != nil || document.Findings == nil {
		s.t.Fatalf("hkctl %v printed %q: %v", args, stdout, err)
	}
	return document.Findings
}

func (s *shell) write(content string) {
	if err := os.WriteFile(filepath.Join(s.env.Dir, defaultFile), []byte(content), 0o600); err != nil {
		s.t.Fatal(err)
	}
}

const smallCluster = "version: 1\nname: prod\ncontrol_planes: [{name: cp, type: cx23, location: fsn1, count: 1}]\n"

func TestEveryCommandHasHelpWithAnExample(t *testing.T) {
	var check func(*cobra.Command)
	check = func(cmd *cobra.Command) {
		if cmd.Short == "" || !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s lacks a summary or an example of its own", cmd.CommandPath())
		}
		for _, child := range cmd.Commands() {
			check(child)
		}
	}
	check(new(app).rootCommand())
	if script, _ := newShell(t).run(0, "completion", "bash"); !strings.Contains(script, "hkctl") {
		t.Errorf("got the completion %q", script)
	}
	newShell(t).run(2, "completion", "csh")
}

func TestUsageMistakesExit2(t *testing.T) {
	s := newShell(t)
	for _, args := range [][]string{
		{"aply"}, {"apply", "--yse"}, {"logs"}, {"status", "extra"}, {"node", "frob"}, {"logs", "n", "--since", "x"},
		{"logs", "n", "--since", "-1h"}, {"apply", "--timeout", "0"}, {"node", "reboot", "n", "--timeout", "0"},
		{"rotate", "k3s-tokens", "--timeout", "-1s"}, {"restore", "n", "--boot-timeout", "0s"},
	} {
		if found := s.findings(2, args...); found[0].Code != "usage" {
			t.Errorf("%v: got %+v", args, found)
		}
	}
	if found := s.findings(2, "node", "replace"); strings.Contains(found[0].Message, "--all") {
		t.Errorf("replace has no --all, and says %q", found[0].Message)
	}
	if found := s.findings(2, "logs", "n", "--since", "2d"); found[0].Code != "cluster-unknown" {
		t.Errorf("--since in days: got %+v", found)
	}
	if stdout, stderr := s.run(2, "status", "-o", "xml"); stdout != "" || !strings.Contains(stderr, "text or json") {
		t.Errorf("got %q and %q", stdout, stderr)
	}
}

func TestUsageMistakesSayWhatWasMeant(t *testing.T) {
	s := newShell(t)
	for args, want := range map[string]string{
		"stauts":         `the nearest is "status"`,
		"node rebot n":   `the nearest is "reboot"`,
		"restore":        "name the backup",
		"logs -f prod-1": "to follow, use --follow",
	} {
		if _, stderr := s.run(2, strings.Fields(args)...); !strings.Contains(stderr, want) {
			t.Errorf("hkctl %s does not say %q: %s", args, want, stderr)
		}
	}
	if stdout, _ := s.run(0); !strings.Contains(stdout, "Look into a cluster:") {
		t.Errorf("hkctl alone printed %q", stdout)
	}
}

func TestInitWritesAValidFileOnce(t *testing.T) {
	s := newShell(t)
	s.run(2, "init", "--name", "Not a\nname")
	s.run(0, "init", "--name", "staging")
	if stdout, _ := s.run(0, "validate"); !strings.Contains(stdout, "cluster staging") {
		t.Errorf("got %q", stdout)
	}
	s.write("mine")
	s.run(2, "init")
	if content, _ := os.ReadFile(filepath.Join(s.env.Dir, defaultFile)); string(content) != "mine" {
		t.Errorf("init wrote over the file: %q", content)
	}
}

func TestOfflineCommandsNeedNoTokenAndShowNoSecret(t *testing.T) {
	s := newShell(t)
	s.write(smallCluster + "node: {registries: {r.example: {username: u, password: {env: UNSET}}}}\n" +
		"k3s: {server_config: {etcd-s3-secret-key: open-sesame}}\naddons: {traefik: {values: {password: open-sesame}}}\n")
	s.findings(0, "validate")
	for _, format := range []string{"text", "json"} {
		if stdout, _ := s.run(0, "render", "-o", format); !strings.Contains(stdout, "secrets-encryption") || !strings.Contains(stdout, "traefik") || strings.Contains(stdout, "open-sesame") {
			t.Errorf("render printed\n%s", stdout)
		}
	}
	if stdout, _ := s.run(0, "schema"); !json.Valid([]byte(stdout)) || s.api.Stats().Requests > 0 {
		t.Errorf("after %d requests, the schema is %.40q", s.api.Stats().Requests, stdout)
	}
}

func TestValidateReportsEveryMistakeWithItsLine(t *testing.T) {
	s := newShell(t)
	s.write(smallCluster + "wrokers: []\nos: beos\n")
	if found := s.findings(2, "validate"); len(found) != 2 || found[0].Line != 4 || found[1].Line != 5 || found[0].Severity != "error" {
		t.Errorf("got %+v", found)
	}
}

func TestSaysWhichClusterIsMissing(t *testing.T) {
	s := newShell(t)
	for _, command := range []string{"status", "doctor", "kubeconfig"} {
		if found := s.findings(2, command); found[0].Code != "cluster-unknown" {
			t.Errorf("%s: got %+v", command, found)
		}
	}
	s.variables["HCLOUD_TOKEN"] = s.api.Token()
	if found := s.findings(2, "destroy", "--yes"); found[0].Code != "cluster-unknown" {
		t.Errorf("got %+v", found)
	}
	s.write(smallCluster + "delete_protection: {cluster: true}\nwrokers: []\n")
	if found := s.findings(2, "destroy", "--yes"); found[0].Code != "destroy-protected" {
		t.Errorf("got %+v", found)
	}
}

func TestConfirmTakesOnlyYes(t *testing.T) {
	for answer, agreed := range map[string]bool{"y\n": true, " YES \n": true, "\n": false, "no\n": false, "yesterday\n": false, "\x04": false} {
		keyboard, terminal, err := pty.Open()
		if err != nil {
			t.Skipf("no pseudo-terminal: %v", err)
		}
		if _, err := keyboard.WriteString(answer); err != nil {
			t.Fatal(err)
		}
		a := &app{env: Environment{Stdin: terminal}, log: display.NewPrinter(terminal, false)}
		if err := a.confirm(t.Context(), false, "Go on?"); (err == nil) != agreed || err != nil && exitOf(err) != exitRefused {
			t.Errorf("%q gave %v", answer, err)
		}
		keyboard.Close()
		terminal.Close()
	}
}
