//go:build linux

package proc

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/hkctl/hkctl/lab/internal/broadcast"
	"github.com/hkctl/hkctl/lab/k3s/signature"
)

var output = log.New(os.Stderr, "", 0)

// LogTo sends all further lines to a file, as k3s's log key does.
func LogTo(path string, alsoToStderr bool) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	if output.SetOutput(file); alsoToStderr {
		output.SetOutput(io.MultiWriter(file, os.Stderr))
	}
	return nil
}

// Print passes on a line of one of the programs inside k3s.
func Print(line string) { output.Print(line) }

// Log prints one line in k3s's format.
func Log(level signature.Level, message string) { Print(signature.Line(time.Now(), level, message)) }

// Infof logs progress.
func Infof(format string, args ...any) { Log(signature.Info, fmt.Sprintf(format, args...)) }

// Warn logs an error that the next round of a loop may not meet. It ignores nil.
func Warn(what string, err error) {
	if err != nil {
		Log(signature.Warning, what+": "+err.Error())
	}
}

// logPeriod is how often k3s retries most things. The stand-in tries more
// often, to start sooner, but must not be noisier than k3s.
const logPeriod = 5 * time.Second

// Until repeats try until it succeeds or ctx ends. It logs the error, worded
// by describe, only when the wait has lasted a while.
func Until(ctx context.Context, every time.Duration, describe func(cause string) string, try func() error) error {
	logged := time.Now()
	for {
		err := try()
		if err == nil {
			return nil
		}
		if time.Since(logged) >= logPeriod && ctx.Err() == nil {
			Log(signature.Info, describe(err.Error()))
			logged = time.Now()
		}
		if !broadcast.Sleep(ctx, every) {
			return context.Cause(ctx)
		}
	}
}

// WaitingFor words a wait for which k3s has no well-known line.
func WaitingFor(what string) func(string) string {
	return func(cause string) string { return "Waiting for " + what + ": " + cause }
}
