// Package run runs the system's tools, and keeps what they last printed.
package run

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/hkctl/hkctl/agent/host"
	"github.com/hkctl/hkctl/agent/internal/fault"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Tool is a command. Its arguments never appear in an error.
type Tool struct {
	Argv, Env []string
	// Secrets are blanked in its output.
	Secrets []string
	// Line, if set, sees every line of output.
	Line func(string)
}

// Result is how a command ended.
type Result struct {
	Status int
	// Output is its last lines, from both streams.
	Output []string
}

// Command runs a plain command.
func Command(ctx context.Context, commands host.Commands, argv ...string) (Result, error) {
	return Tool{Argv: argv}.Run(ctx, commands)
}

// Run returns a *fault.Error unless the command exits with status 0.
func (t Tool) Run(ctx context.Context, commands host.Commands) (Result, error) {
	output := &tail{tool: t}
	status, err := commands.Run(ctx, host.Command{Argv: t.Argv, Env: t.Env, Stdout: output, Stderr: output})
	output.endLine()
	result := Result{Status: status, Output: output.lines}
	switch {
	case err != nil:
	case status == 0:
		return result, nil
	case ctx.Err() != nil:
		err = fmt.Errorf("%s did not finish: %w", t.Argv[0], ctx.Err())
	default:
		err = fmt.Errorf("%s exited with status %d", t.Argv[0], status)
	}
	cause := pb.Cause_CAUSE_COMMAND_FAILED
	if result.Printed("No space left on device") {
		cause = pb.Cause_CAUSE_DISK_FULL
	}
	return result, &fault.Error{Cause: cause, Output: result.Output, Err: err}
}

// Printed reports whether one of the last lines holds a fragment.
func (r Result) Printed(fragment string) bool {
	return slices.ContainsFunc(r.Output, func(line string) bool { return strings.Contains(line, fragment) })
}

// Apt runs apt-get so that it asks nothing, keeps edited config files, waits
// for the lock, and restarts no service of ours.
func Apt(ctx context.Context, commands host.Commands, args ...string) (Result, error) {
	return Tool{
		Argv: append([]string{
			"apt-get", "--quiet", "--yes", "-o", "DPkg::Lock::Timeout=120",
			"-o", "Dpkg::Options::=--force-confdef", "-o", "Dpkg::Options::=--force-confold",
		}, args...),
		Env: []string{"DEBIAN_FRONTEND=noninteractive", "NEEDRESTART_SUSPEND=1"},
	}.Run(ctx, commands)
}

const (
	keptLines = 20
	lineLimit = 8192
)

type tail struct {
	tool    Tool
	mu      sync.Mutex
	partial []byte
	lines   []string
}

func (t *tail) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, b := range data {
		if b == '\n' || b == '\r' {
			t.endLine()
		} else if len(t.partial) < lineLimit {
			t.partial = append(t.partial, b)
		}
	}
	return len(data), nil
}

func (t *tail) endLine() {
	line := string(t.partial)
	t.partial = t.partial[:0]
	if line == "" {
		return
	}
	for _, secret := range t.tool.Secrets {
		if secret != "" {
			line = strings.ReplaceAll(line, secret, "[redacted]")
		}
	}
	if t.tool.Line != nil {
		t.tool.Line(line)
	}
	t.lines = append(t.lines[max(len(t.lines)-keptLines+1, 0):], fault.Text(line))
}
