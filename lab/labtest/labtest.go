// Package labtest runs hkctl against a lab from a Go test. With sim machines in
// memory, the default, it works inside a testing/synctest bubble too.
package labtest

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hkctl/hkctl/controller/cli"
	"github.com/hkctl/hkctl/lab"
	"github.com/hkctl/hkctl/lab/internal/broadcast"
	"github.com/hkctl/hkctl/lab/sim"
)

const (
	// Patience is how long Eventually waits. It only has to outlast a loaded machine.
	Patience = 5 * time.Minute
	// journalLines is how much of each journal a failed test shows.
	journalLines = 40
	// journalsShown keeps the failure of a large cluster readable.
	journalsShown = 8
)

// Lab is a lab with an operator's working folder.
type Lab struct {
	*lab.Lab
	// Dir is where hkctl runs.
	Dir string
	// Overrides replace variables of the lab's for hkctl.
	Overrides map[string]string
	// Version is the one that hkctl takes itself for; empty for this build's.
	Version string

	t testing.TB
	// restoredAt is when hkctl was first run to restore or recover.
	restoredAt *atomic.Pointer[time.Time]
}

// Start starts a lab that ends with the test. It is in memory unless options name
// a kind of machine. The test fails on a loss that no approved plan showed, and one
// that fails shows the end of the machines' journals.
func Start(t testing.TB, options lab.Options) *Lab {
	t.Helper()
	options.InMemory = options.InMemory || options.Machines == ""
	started, err := lab.Start(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	l := &Lab{Lab: started, Dir: t.TempDir(), Overrides: map[string]string{}, t: t, restoredAt: new(atomic.Pointer[time.Time])}
	t.Cleanup(func() {
		for _, loss := range l.TakeLosses() {
			t.Errorf("invariant 6: %s", loss)
		}
		if t.Failed() {
			l.showJournals()
		}
		if err := started.Close(); err != nil {
			t.Error(err)
		}
	})
	return l
}

// For returns the same lab, reporting to a subtest.
func (l *Lab) For(t testing.TB) *Lab {
	other := *l
	other.t = t
	return &other
}

func (l *Lab) showJournals() {
	servers := append(l.Machines(), l.API.Servers()...)
	for _, s := range servers[:min(len(servers), journalsShown)] {
		journal, err := l.Output(context.Background(), s.Name, "journalctl", "--no-pager")
		lines := strings.SplitAfter(journal, "\n")
		l.t.Logf("journal of %s (error: %v):\n%s", s.Name, err, strings.Join(lines[max(len(lines)-journalLines, 0):], ""))
	}
}

// WriteFile writes a file, such as cluster.yaml, in Dir.
func (l *Lab) WriteFile(name, content string) {
	l.t.Helper()
	if err := os.WriteFile(filepath.Join(l.Dir, name), []byte(content), 0o600); err != nil {
		l.t.Fatal(err)
	}
}

// Result is how a run of hkctl went.
type Result struct {
	Status         int
	Stdout, Stderr string
}

// Hkctl runs hkctl in this process until it ends, or ctx does.
func (l *Lab) Hkctl(ctx context.Context, args ...string) Result {
	if slices.Contains(args, "restore") || slices.Contains(args, "recover") {
		l.restoredAt.CompareAndSwap(nil, new(time.Now()))
	}
	var stdout, stderr bytes.Buffer
	run := l.Watch.Begin(l.Dir, args)
	status := cli.Main(ctx, cli.Environment{
		Args: args, Stdout: &stdout, Stderr: io.MultiWriter(run, &stderr), Dir: l.Dir, Dial: l.Dial, Transport: l.Transport(), LookupEnv: l.lookupEnv, Version: l.Version,
	})
	run.End(status)
	return Result{status, stdout.String(), stderr.String()}
}

// Undrained returns the sim machines' undrained disruptions. It leaves out the stops
// of k3s from the first restore or recovery on, since those restart it everywhere.
func (l *Lab) Undrained() []sim.Disruption {
	restored := l.restoredAt.Load()
	return slices.DeleteFunc(l.Sim().Undrained(), func(d sim.Disruption) bool {
		return d.Kind == sim.K3sStopped && restored != nil && !d.At.Before(*restored)
	})
}

func (l *Lab) lookupEnv(name string) (string, bool) {
	if value, ok := l.Overrides[name]; ok {
		return value, true
	}
	value := l.Getenv(name)
	return value, value != ""
}

// Must runs hkctl, and ends the test unless that succeeds. It returns the standard output.
func (l *Lab) Must(args ...string) string {
	l.t.Helper()
	result := l.Hkctl(l.t.Context(), args...)
	if result.Status != 0 {
		l.t.Fatalf("hkctl %s: exit status %d\n%s%s", strings.Join(args, " "), result.Status, result.Stderr, result.Stdout)
	}
	return result.Stdout
}

// Apply writes cluster.yaml and applies it.
func (l *Lab) Apply(clusterFile string, flags ...string) {
	l.t.Helper()
	l.WriteFile("cluster.yaml", clusterFile)
	l.Must(append([]string{"apply", "--yes"}, flags...)...)
}

// Fault injects a fault, and returns what it has to say.
func (l *Lab) Fault(name string, args ...string) string {
	l.t.Helper()
	said, err := l.Inject(l.t.Context(), name, args...)
	if err != nil {
		l.t.Fatal(err)
	}
	return said
}

// Eventually waits for a condition, and returns how long that took.
func (l *Lab) Eventually(what string, holds func() bool) time.Duration {
	l.t.Helper()
	started := time.Now()
	for !holds() {
		if time.Since(started) > Patience || !broadcast.Sleep(l.t.Context(), 250*time.Millisecond) {
			l.t.Fatalf("gave up waiting until %s", what)
		}
	}
	return time.Since(started)
}
