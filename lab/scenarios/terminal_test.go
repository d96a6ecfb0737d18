package scenarios

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/hkctl/hkctl/lab"
)

// terminal is hkctl as a person runs it.
type terminal struct {
	*Process
	w        *World
	keyboard *os.File
	screen   buffer
}

func onTerminal(w *World, args ...string) *terminal {
	w.T.Helper()
	keyboard, device, err := pty.Open()
	if err != nil {
		w.T.Skipf("no pseudo-terminal: %v", err)
	}
	defer device.Close()
	w.T.Cleanup(func() { keyboard.Close() })
	term := &terminal{w: w, keyboard: keyboard}
	term.resize(120, 40)
	term.Process = w.With("TERM=xterm-256color").SpawnWith(func(cmd *exec.Cmd) {
		cmd.Stdin, cmd.Stdout, cmd.Stderr = device, device, device
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	}, "hkctl", args...)
	go func() { _, _ = io.Copy(io.MultiWriter(term.Watched, &term.screen), keyboard) }()
	return term
}

func (t *terminal) resize(columns, rows uint16) {
	if err := pty.Setsize(t.keyboard, &pty.Winsize{Cols: columns, Rows: rows}); err != nil {
		t.w.T.Fatal(err)
	}
}

func (t *terminal) await(text string) {
	t.w.T.Helper()
	t.w.Eventually(text+" on the terminal", func() bool { return strings.Contains(t.screen.String(), text) })
}

func (t *terminal) press(keys string) {
	if _, err := t.keyboard.WriteString(keys); err != nil {
		t.w.T.Fatal(err)
	}
}

func TestApplyOnATerminalAsksShowsEachNodeAndSurvivesCtrlC(t *testing.T) {
	w := sim(t)
	w.Write("cluster.yaml", clusterFile("prod", 1, 1))
	declined := onTerminal(w, "apply")
	declined.await("[y/N]")
	declined.press("n\n")
	declined.Wait().Expect(2)
	w.ExpectServers()

	w.Fault("never-dials", "prod-general-1")
	stuck := onTerminal(w, "apply")
	stuck.await("[y/N]")
	stuck.press("y\n")
	stuck.await("prod-general-1: waiting")
	stuck.press("\x03")
	stuck.await("a month; the whole plan")
	stuck.Wait().Expect(1)
	if screen := stuck.screen.String(); !strings.Contains(screen, "●") || strings.LastIndex(screen, "\x1b[?25l") > strings.LastIndex(screen, "\x1b[?25h") {
		t.Errorf("no live view, or the cursor stays hidden: %q", screen)
	}

	w.Fault("heal", "prod-general-1")
	again := onTerminal(w, "apply", "--yes")
	again.await("Cluster prod is ready")
	again.Wait().Expect(0)
}

func TestLogsAndExecCannotDriveTheTerminal(t *testing.T) {
	w := sim(t)
	w.Apply(clusterFile("prod", 1, 0))
	const title = "\x1b]0;title\x07"
	w.Hkctl("exec", "prod-cp-1", "--", "echo", title).Expect(0, title)
	w.Hkctl("exec", "prod-cp-1", "--", title).Expect(127) // Events and the journal have only a command's name.
	for _, args := range [][]string{{"exec", "prod-cp-1", "--", "echo", title}, {"events"}, {"logs", "prod-cp-1"}} {
		term := onTerminal(w, args...)
		term.await("]0;title")
		if term.Wait().Expect(0); strings.Contains(term.screen.String(), "\x1b]") {
			t.Errorf("%s passed on the control sequence", args[0])
		}
	}
}

func TestStockDebianBecomesANodeWithAShellOnSystemdMachines(t *testing.T) {
	Long(t)
	w := Start(t, lab.Options{Machines: lab.Systemd, NoSnapshots: true})
	w.Apply(clusterFile("prod", 1, 1) + "os: debian-12\n")
	for _, node := range w.ServerNames() {
		w.Hkctl("logs", node, "-u", "hk-install").Expect(0, "installed /usr/local/bin/hk-agent")
		w.Hkctl("exec", node, "--", "systemctl", "is-enabled", "hk-install", "ssh").Expect(1, "disabled\nmasked\n")
	}
	w.Spawn(strings.NewReader("piped"), "hkctl", "exec", "prod-general-1", "--", "sh", "-c", "cat; exit 9").Wait().Expect(9, "piped")

	shell := onTerminal(w, "exec", "prod-general-1")
	shell.press("stty size\n")
	shell.await("40 120")
	shell.resize(90, 30)
	shell.press("until [ \"$(stty size)\" = '30 90' ]; do sleep 0.1; done; exit 7\n")
	shell.Wait().Expect(7)
}
