package scenarios

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hkctl/hkctl/lab/watch"
)

// Result is a command that has ended.
type Result struct {
	Args           []string
	Stdout, Stderr string
	// Exit is -1 after a signal.
	Exit int
	Took time.Duration

	t testing.TB
}

func (r Result) String() string {
	return fmt.Sprintf("%s exited %d after %s\n--- stdout\n%s--- stderr\n%s", strings.Join(r.Args, " "), r.Exit, r.Took, r.Stdout, r.Stderr)
}

// Expect fails the test unless the command had this exit status and printed each text, on either stream.
func (r Result) Expect(exit int, texts ...string) Result {
	r.t.Helper()
	if r.Exit != exit {
		r.t.Fatalf("want exit status %d, but %s", exit, r)
	}
	for _, text := range texts {
		if !strings.Contains(r.Stdout+r.Stderr, text) {
			r.t.Fatalf("want %q in the output, but %s", text, r)
		}
	}
	return r
}

// Finding returns the finding of a code from a command's JSON, and fails the test if there is none.
func (r Result) Finding(code string) Finding {
	r.t.Helper()
	found, ok := Decode[Report](r).Find(code)
	if !ok {
		r.t.Fatalf("want the finding %s, but %s", code, r)
	}
	return found
}

// Decode reads a command's standard output, which must be one JSON document.
func Decode[Document any](r Result) (document Document) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.Stdout), &document); err != nil {
		r.t.Fatalf("%v: %s", err, r)
	}
	return document
}

// Process is a command under way.
type Process struct {
	Cmd *exec.Cmd
	// Watched must be given what a command prints to a terminal.
	Watched        *watch.Run
	stdout, stderr buffer
	ended          chan struct{}
	result         Result
}

// Hkctl runs hkctl to its end.
func (w *World) Hkctl(args ...string) Result {
	w.T.Helper()
	return w.Spawn(nil, "hkctl", args...).Wait()
}

// Spawn starts a program on the lab's PATH, which ends with the test at the latest. Stdin may be nil.
func (w *World) Spawn(stdin io.Reader, program string, args ...string) *Process {
	w.T.Helper()
	return w.SpawnWith(func(cmd *exec.Cmd) { cmd.Stdin = stdin }, program, args...)
}

// SpawnWith is Spawn for a command that needs more set up, such as a terminal.
func (w *World) SpawnWith(prepare func(*exec.Cmd), program string, args ...string) *Process {
	w.T.Helper()
	ctx, cancel := context.WithTimeout(w.T.Context(), w.Patience)
	p := &Process{Cmd: w.Command(ctx, program, args...), ended: make(chan struct{})}
	p.Cmd.Dir, p.Cmd.Env = w.Dir, append(p.Cmd.Env, w.environment...)
	if p.Watched = new(watch.Run); filepath.Base(program) == "hkctl" {
		p.Watched = w.Watch.Begin(w.Dir, args)
	}
	p.Cmd.Stdout, p.Cmd.Stderr, p.Cmd.WaitDelay = &p.stdout, io.MultiWriter(p.Watched, &p.stderr), time.Second
	prepare(p.Cmd)
	start := time.Now()
	if err := w.StartCommand(p.Cmd); err != nil {
		cancel()
		w.T.Fatal(err)
	}
	go func() {
		defer cancel()
		defer close(p.ended)
		_ = p.Cmd.Wait() // The exit status says how it went.
		p.Watched.End(p.Cmd.ProcessState.ExitCode())
		p.result = Result{p.Cmd.Args, p.stdout.String(), p.stderr.String(), p.Cmd.ProcessState.ExitCode(), time.Since(start), w.T}
	}()
	w.T.Cleanup(func() { <-p.ended })
	return p
}

// Output returns what the command has printed so far, on both streams.
func (p *Process) Output() string { return p.stdout.String() + p.stderr.String() }

// Ended reports whether the command has ended.
func (p *Process) Ended() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// Wait returns when the command has ended.
func (p *Process) Wait() Result {
	<-p.ended
	return p.result
}

// Kill ends the command with no chance to clean up.
func (p *Process) Kill() Result {
	_ = p.Cmd.Process.Kill() // It may have ended already.
	return p.Wait()
}

// buffer can be read while a command writes to it.
type buffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *buffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(data)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
