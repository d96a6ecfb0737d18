// Package cli is hkctl's commands, each in the files that start with its name.
// To add one, write a method of app that returns it, and list that in root.go.
package cli

import (
	"context"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/hkctl/hkctl/controller/internal/operator/display"
	"github.com/hkctl/hkctl/controller/internal/operator/progress"
)

// Environment is all that hkctl takes from its process, so that it can also run inside another.
type Environment struct {
	// Args leaves out the program's name.
	Args           []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	LookupEnv      func(name string) (string, bool)
	// Dir is where relative paths start; empty for the working directory.
	Dir string
	// Executable is hkctl's own path, from which it finds the node programs.
	Executable string
	// Version is that of hkctl and of those programs; empty for this build's.
	Version string
	// Dial reaches servers, and Transport reaches Hetzner's API and k3s's releases.
	Dial      func(ctx context.Context, network, address string) (net.Conn, error)
	Transport http.RoundTripper
}

// app is one run of hkctl.
type app struct {
	// writesClusterFile is set by a command whose output may be going to the cluster file.
	writesClusterFile bool

	env Environment
	// out takes a command's result, and log its progress and its errors.
	out, log *display.Printer

	// The flags that every command has.
	file      string
	name      string
	clusterID string
	format    format

	// started is set once the command line has been accepted.
	started bool
	// tracker is set while progress is being shown.
	tracker atomic.Pointer[progress.Tracker]
}

// Main runs hkctl and returns its exit status.
func Main(ctx context.Context, env Environment) int {
	if env.Stdin == nil {
		env.Stdin = strings.NewReader("")
	}
	a := &app{env: env, format: formatText}
	colour := a.getenv("NO_COLOR") == "" && a.getenv("TERM") != "dumb"
	a.out, a.log = display.NewPrinter(env.Stdout, colour), display.NewPrinter(env.Stderr, colour)

	root := a.rootCommand()
	root.SetArgs(append([]string{}, env.Args...)) // Given nil, cobra would read os.Args.
	root.SetIn(env.Stdin)
	root.SetOut(env.Stdout)
	root.SetErr(env.Stderr)
	command, err := root.ExecuteContextC(ctx)
	if err != nil && !a.started {
		err = a.usageError(command, err)
	}
	return a.finish(ctx, err)
}

func (a *app) getenv(name string) string {
	value, _ := a.env.LookupEnv(name)
	return value
}

// path resolves a path from the command line.
func (a *app) path(name string) string {
	if a.env.Dir == "" || filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(a.env.Dir, name)
}
