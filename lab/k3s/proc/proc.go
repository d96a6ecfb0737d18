//go:build linux

// Package proc runs the upstream programs as if they were parts of one
// process: when one ends, all do, and none outlives the stand-in.
package proc

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/hkctl/hkctl/lab/k3s/signature"
)

// Where a lab machine keeps the upstream programs.
const (
	kubernetesDir = "/opt/lab/kubernetes"
	Etcd          = "/opt/lab/bin/etcd"
	Etcdutl       = "/opt/lab/bin/etcdutl"
)

// stopGrace is short because an API server waits a minute for its watches.
const stopGrace = 2 * time.Second

// Release is the k3s that the stand-in plays, and the Kubernetes behind it.
type Release struct{ K3s, Kubernetes string }

// Program returns the path of a Kubernetes program.
func (r Release) Program(name string) string { return filepath.Join(kubernetesDir, r.Kubernetes, name) }

// VersionFlag makes a program report k3s's suffix. Kubernetes accepts no other change of its version.
func (r Release) VersionFlag() string {
	_, suffix, _ := strings.Cut(r.K3s, "+")
	return r.Kubernetes + "+" + suffix
}

// Flags are a program's flags, by name without dashes.
type Flags map[string]string

// Args returns the command line, with the user's name=value entries replacing ours.
func (f Flags) Args(extra []string) []string {
	merged := map[string][]string{}
	for _, entry := range extra {
		name, value, ok := strings.Cut(strings.TrimLeft(entry, "-"), "=")
		if !ok {
			value = "true"
		}
		merged[name] = append(merged[name], value)
	}
	for name, value := range f {
		if merged[name] == nil {
			merged[name] = []string{value}
		}
	}
	var args []string
	for _, name := range slices.Sorted(maps.Keys(merged)) {
		for _, value := range merged[name] {
			args = append(args, "--"+name+"="+value)
		}
	}
	return args
}

// Shutdown is a failure that k3s logs as an error, and then exits with status 0.
type Shutdown struct{ Cause error }

func (s Shutdown) Error() string { return signature.Shutdown(s.Cause.Error()) }
func (s Shutdown) Unwrap() error { return s.Cause }

// Group is the life of one run of the stand-in.
type Group struct {
	ctx  context.Context
	stop context.CancelCauseFunc
	wg   sync.WaitGroup
}

// NewGroup returns a group, and a context that ends with its first failure.
func NewGroup(parent context.Context) (*Group, context.Context) {
	ctx, stop := context.WithCancelCause(parent)
	return &Group{ctx: ctx, stop: stop}, ctx
}

// Go runs a task. An error from it stops the group.
func (g *Group) Go(task func() error) {
	g.wg.Go(func() {
		if err := task(); err != nil {
			g.stop(err)
		}
	})
}

// Wait returns what stopped the group, once all of it has ended.
func (g *Group) Wait() error {
	g.wg.Wait()
	return context.Cause(g.ctx)
}

// Start runs a program for the life of the group, with its output in ours.
func (g *Group) Start(program string, args []string) {
	Infof("Running %s %s", filepath.Base(program), strings.Join(args, " "))
	g.Go(func() error { return Run(g.ctx, program, args, Print) })
}

// Run runs a program that should never end, handing over each line that it
// prints. It always returns a Shutdown.
func Run(ctx context.Context, program string, args []string, output func(line string)) error {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = stopGrace
	// Only the stand-in may tell systemd that the unit is ready.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "NOTIFY_SOCKET=") })
	reader, writer := io.Pipe()
	cmd.Stdout, cmd.Stderr = writer, writer
	go func() { writer.CloseWithError(cmd.Run()) }()

	var reason string
	for lines := bufio.NewReader(reader); ; {
		line, err := lines.ReadString('\n')
		if line = strings.TrimSuffix(line, "\n"); line != "" {
			output(line)
		}
		if strings.Contains(line, `"command failed"`) || strings.HasPrefix(line, "Error:") {
			reason = ": " + line
		}
		if errors.Is(err, io.EOF) {
			err = errors.New("exit status 0")
		}
		if err != nil {
			return Shutdown{fmt.Errorf("%s exited: %w%s", filepath.Base(program), err, reason)}
		}
	}
}

// Command runs a short program, and puts its output in the error if it fails.
func Command(ctx context.Context, program string, args ...string) error {
	if out, err := exec.CommandContext(ctx, program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s %s: %w: %s", filepath.Base(program), strings.Join(args, " "), err, strings.TrimSpace(string(out)))
	}
	return nil
}
