package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// pretendedK3s is a release that the stand-in does not have.
const pretendedK3s = "v1.35.2+k3s1"

// TestMain lets the test binary stand in for hk-lab, or for k3s --version, under that name.
func TestMain(m *testing.M) {
	switch filepath.Base(os.Args[0]) {
	case "hk-lab":
		main()
	case "k3s":
		fmt.Printf("k3s version %s (0123abcd)\ngo version go1.25.7\n", pretendedK3s)
	default:
		os.Exit(m.Run())
	}
}

// command prepares hk-lab with a temp folder of its own, which it must leave empty.
func command(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	bin := t.TempDir()
	if err := os.Symlink(self, filepath.Join(bin, "hk-lab")); err != nil {
		t.Fatal(err)
	}
	// A socket's path must be short, which that of t.TempDir may not be.
	scratch, err := os.MkdirTemp("", "lab")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := os.Remove(scratch); err != nil {
			t.Errorf("hk-lab left files behind: %v", err)
			os.RemoveAll(scratch)
		}
	})
	cmd := exec.Command(filepath.Join(bin, "hk-lab"), args...)
	cmd.Env = []string{"PATH=" + bin + ":" + os.Getenv("PATH"), "TMPDIR=" + scratch, "HCLOUD_TOKEN_FILE=/real/token"}
	return cmd
}

func inLab(script string) []string {
	return []string{"run", "--machines", "sim", "--", "sh", "-c", script}
}

func TestCommandLine(t *testing.T) {
	for _, c := range []struct {
		args   []string
		status int
		output string
	}{
		{inLab("exit 7"), 7, ""},
		{inLab("kill -KILL $$"), 137, ""},
		{inLab(`echo "${#HCLOUD_TOKEN} ${HCLOUD_TOKEN_FILE:-unset} [$(ls -A "$HKCTL_HOME")] ${HCLOUD_ENDPOINT##*/}"`), 0, "64 unset [] v1"},
		{inLab("hk-lab stats"), 0, `{"requests": 0, "writes": 0, "servers_created": 0}`},
		{inLab("hk-lab fault --list"), 0, "wrong-label SERVER"},
		{inLab("hk-lab fault clock-skew later -2h"), 0, "before its first boot"},
		{inLab("hk-lab fault nonsense"), 1, "see hk-lab fault --list"},
		{inLab("hk-lab fault partition"), 1, "usage: hk-lab fault partition SERVER"},
		{inLab("hk-lab userdata nobody"), 1, `no such server: "nobody"`},
		{inLab("hk-lab machine create metal >/dev/null && hk-lab exec metal -- cat /etc/os-release && hk-lab stats"), 0, `debian-12"` + "\n" + `{"requests": 0, "writes": 0, "servers_created": 0}`},
		{inLab("hk-lab machine create metal && hk-lab machine create metal"), 1, `already has a machine or server named "metal"`},
		{inLab("hk-lab machine create metal && hk-lab fault power-off metal && hk-lab exec metal -- true"), 1, "metal is not running"},
		{inLab("hk-lab machine create a/b"), 1, "cannot name a machine"},
		{[]string{"machine"}, 2, "usage: hk-lab machine create NAME"},
		{inLab("hk-lab autoscale pool 1"), 1, "apply one with an autoscaled pool"},
		{[]string{"run", "--machines", "sim", "--", "no-such-program"}, 127, "no-such-program"},
		{[]string{"run", "--machines", "qemu", "--", "true"}, 2, "use sim or systemd"},
		{[]string{"run", "--proxy", "--", "sh", "-c", `echo "${HKCTL_PROXY%:*} ${HCLOUD_ENDPOINT%:*}"`}, 0, "http://127.0.0.1 http://127.0.0.1"},
		// Or hkctl would seek a machine's private address on the host's network.
		{inLab(`echo "${HKCTL_PROXY%%.*}"`), 0, "http://127"},
		{[]string{"run", "--expose", "70000", "--", "true"}, 2, "give a port from 1 to 65535"},
		{[]string{"run"}, 2, "usage: hk-lab run"},
		{[]string{"stats"}, 2, "only inside a lab"},
		{[]string{"fault", "--list"}, 0, "sold-out TYPE"},
	} {
		cmd := command(t, c.args...)
		output, _ := cmd.CombinedOutput() // The status is checked below.
		if status := cmd.ProcessState.ExitCode(); status != c.status || !strings.Contains(string(output), c.output) {
			t.Errorf("%q: got status %d and %q, want %d and %q", c.args, status, output, c.status, c.output)
		}
	}
}

func TestSignalReachesTheCommandAndTheLabIsRemoved(t *testing.T) {
	cmd := command(t, inLab("echo started; exec sleep 600")...)
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err == nil {
		_, err = bufio.NewReader(stdout).ReadString('\n')
	}
	if err == nil {
		err = cmd.Process.Signal(syscall.SIGTERM)
	}
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != signalStatus(syscall.SIGTERM) {
		t.Errorf("got %v, want the status of a command that SIGTERM ended", err)
	}
}
