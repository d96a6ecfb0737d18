package scenarios

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/hkctl/hkctl/lab"
	"github.com/hkctl/hkctl/lab/systemd"
)

// World is a fresh lab, and a user at a shell in an empty folder.
type World struct {
	*lab.Lab
	T testing.TB
	// Dir is where commands run.
	Dir string
	// Patience bounds each command and each wait. It is generous, since it is only ever spent on a failure.
	Patience time.Duration

	environment []string
}

// Start returns a world that ends with the test. It skips the test if this host cannot run the machines.
// The test fails on a loss that no approved plan showed. Systemd machines run the real k3s that HKLAB_K3S names, if any.
func Start(t testing.TB, options lab.Options) *World {
	t.Helper()
	patience := 2 * time.Minute
	if options.Machines == lab.Systemd {
		if testing.Short() {
			t.Skip("-short boots no machine")
		}
		if err := systemd.Available(); err != nil {
			t.Skipf("systemd machines cannot run here: %v", err)
		}
		options, patience = options.WithVariables(), 10*time.Minute
	}
	bin, libexec := Installation(t, options.Machines)
	options.Path, options.Libexec = append(options.Path, bin), cmp.Or(options.Libexec, libexec)
	l, err := lab.Start(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		for _, loss := range l.TakeLosses() {
			t.Errorf("invariant 6: %s", loss)
		}
		if err := l.Close(); err != nil {
			t.Error(err)
		}
	})
	return &World{Lab: l, T: t, Dir: t.TempDir(), Patience: patience}
}

// Long skips a test unless `make test-long` runs it.
func Long(t testing.TB) {
	t.Helper()
	if os.Getenv("HKCTL_TEST_LONG") == "" {
		t.Skip("a long test; run it with make test-long, or set HKCTL_TEST_LONG=1")
	}
}

// NeedsStandIn skips a test on a real k3s.
func (w *World) NeedsStandIn(why string) {
	w.T.Helper()
	if w.RealK3s() {
		w.T.Skipf("this test needs the k3s stand-in: %s", why)
	}
}

// With returns the same world, seen from a shell with further variables, each NAME=value.
func (w *World) With(variables ...string) *World {
	other := *w
	other.environment = slices.Concat(w.environment, variables)
	return &other
}

// Write writes a file in the user's folder.
func (w *World) Write(name, content string) {
	w.T.Helper()
	if err := os.WriteFile(filepath.Join(w.Dir, name), []byte(content), 0o600); err != nil {
		w.T.Fatal(err)
	}
}

// Apply writes cluster.yaml, applies it with --yes and any further flags, and fails the test unless that succeeds.
func (w *World) Apply(file string, flags ...string) Result {
	w.T.Helper()
	w.Write("cluster.yaml", file)
	return w.Hkctl(append([]string{"apply", "--yes"}, flags...)...).Expect(0)
}

// Fault injects a fault, and returns what it had to say.
func (w *World) Fault(name string, args ...string) string {
	w.T.Helper()
	said, err := w.Inject(w.T.Context(), name, args...)
	if err != nil {
		w.T.Fatalf("fault %s %v: %v", name, args, err)
	}
	return said
}

// ServerNames returns the names of the project's servers, sorted.
func (w *World) ServerNames() []string {
	var names []string
	for _, server := range w.API.Servers() {
		names = append(names, server.Name)
	}
	slices.Sort(names)
	return names
}

// ExpectServers fails the test unless the project has exactly these servers.
func (w *World) ExpectServers(want ...string) {
	w.T.Helper()
	if got := w.ServerNames(); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		w.T.Fatalf("the project has the servers %v, want %v", got, want)
	}
}

// Eventually polls until done returns true, and fails the test if the world's patience ends first.
func (w *World) Eventually(what string, done func() bool) {
	w.T.Helper()
	deadline := time.Now().Add(w.Patience)
	for delay := time.Millisecond; !done(); delay = min(2*delay, 250*time.Millisecond) {
		if time.Now().After(deadline) {
			w.T.Fatalf("after %s, still waiting for %s\n%s", w.Patience, what, w.Hkctl("status"))
		}
		time.Sleep(delay)
	}
}

// Status returns what `hkctl status` says, whatever its exit status.
func (w *World) Status(flags ...string) Status {
	w.T.Helper()
	return Decode[Status](w.Hkctl(append([]string{"status", "-o", "json"}, flags...)...))
}

// AwaitReady waits until the cluster is ready.
func (w *World) AwaitReady(flags ...string) (status Status) {
	w.T.Helper()
	w.Eventually("the cluster to be ready", func() bool { status = w.Status(flags...); return status.Ready })
	return status
}

// AwaitFinding waits until `hkctl doctor` reports a code, and returns that finding.
func (w *World) AwaitFinding(code string) (found Finding) {
	w.T.Helper()
	w.Eventually("the finding "+code, func() (ok bool) {
		found, ok = Decode[Report](w.Hkctl("doctor", "-o", "json")).Find(code)
		return ok
	})
	return found
}
