package linux

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hkctl/hkctl/agent/host"
)

func shell(script string) []string { return []string{"sh", "-c", script} }

type writerFunc func([]byte)

func (f writerFunc) Write(data []byte) (int, error) {
	f(data)
	return len(data), nil
}

func TestRunKeepsStreamsApartAndGivesTheStatus(t *testing.T) {
	t.Setenv("NOTIFY_SOCKET", "/run/ours")
	var stdout, stderr bytes.Buffer
	status, err := commands{}.Run(t.Context(), host.Command{
		Argv: shell(`cat; echo "$A$NOTIFY_SOCKET" >&2; exit 3`), Env: []string{"A=b"}, Stdin: strings.NewReader("in"), Stdout: &stdout, Stderr: &stderr,
	})
	if err != nil || status != 3 || stdout.String() != "in" || stderr.String() != "b\n" {
		t.Errorf("got %d, %v, %q and %q", status, err, &stdout, &stderr)
	}
	if status, _ := (commands{}).Run(t.Context(), host.Command{Argv: shell("kill -TERM $$")}); status != 143 {
		t.Errorf("a signal gave status %d", status)
	}
	for _, program := range []string{"no-such-program", "/no/such/program"} {
		if _, err := (commands{}).Run(t.Context(), host.Command{Argv: []string{program}}); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s gave %v", program, err)
		}
	}
}

func TestRunGivesASlowReaderEverything(t *testing.T) {
	total := 0
	slow := writerFunc(func(data []byte) {
		time.Sleep(20 * time.Millisecond)
		total += len(data)
	})
	if _, err := (commands{}).Run(t.Context(), host.Command{Argv: shell("head -c 200000 /dev/zero"), Stdout: slow}); err != nil || total != 200000 {
		t.Errorf("got %d bytes, and %v", total, err)
	}
}

func TestRunWaitsNeitherForADaemonNorForInput(t *testing.T) {
	endless, input := io.Pipe()
	defer input.Close()
	var stdout bytes.Buffer
	if _, err := (commands{}).Run(t.Context(), host.Command{Argv: shell("sleep 3600 & echo $!"), Stdin: endless, Stdout: &stdout}); err != nil {
		t.Fatal(err)
	}
	daemon, err := strconv.Atoi(strings.TrimSpace(stdout.String()))
	if err != nil {
		t.Fatal(err)
	}
	if err := syscall.Kill(daemon, syscall.SIGKILL); err != nil {
		t.Errorf("the daemon did not outlive its command: %v", err)
	}
}

func TestRunKillsACommandWhenItsContextEnds(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	status, err := commands{}.Run(ctx, host.Command{Argv: shell("echo started; sleep 3600"), Stdout: writerFunc(func([]byte) { cancel() })})
	if err != nil || status != 137 {
		t.Errorf("got %d and %v", status, err)
	}
}

func TestRunOnATerminalFollowsItsSize(t *testing.T) {
	resizes := make(chan host.Size, 1)
	var output bytes.Buffer
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	status, err := commands{}.Run(ctx, host.Command{
		Argv:     shell(`stty size; until [ "$(stty size)" = "50 120" ]; do sleep 0.05; done; read -r word; echo "got $word"`),
		Terminal: &host.Terminal{Size: host.Size{Columns: 80, Rows: 24}, Resizes: resizes}, Stdin: strings.NewReader("hello\n"),
		Stdout: writerFunc(func(data []byte) {
			had := strings.Contains(output.String(), "24 80")
			if output.Write(data); !had && strings.Contains(output.String(), "24 80") {
				resizes <- host.Size{Columns: 120, Rows: 50}
			}
		}),
	})
	if err != nil || status != 0 || !strings.Contains(output.String(), "got hello\r\n") {
		t.Errorf("got %d, %v and %q", status, err, &output)
	}
}
