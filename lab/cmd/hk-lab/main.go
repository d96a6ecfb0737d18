// Command hk-lab runs a command against a local stand-in for Hetzner.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/hkctl/hkctl/proto/version"
)

// hk-lab's own exit statuses; any other is that of the command that it ran.
const (
	statusFailed   = 1
	statusUsage    = 2
	statusNotFound = 127
)

// exit ends the program with a status, and with a message if it has a cause.
type exit struct {
	status int
	cause  error
}

func (e exit) Error() string { return fmt.Sprint(e.cause) }

func main() {
	root := &cobra.Command{
		Use:           "hk-lab",
		Short:         "A local stand-in for Hetzner, to try hkctl and rehearse cluster files",
		Example:       "  hk-lab run -- hkctl apply --yes\n  hk-lab run -- bash",
		Version:       version.Current(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(runCommand(), execCommand(), userDataCommand(), statsCommand(), faultCommand(), autoscaleCommand(), machineCommand())
	cmd, err := root.ExecuteC()
	if err == nil {
		return
	}
	result, ran := errors.AsType[exit](err)
	if !ran {
		result = exit{statusUsage, fmt.Errorf("%w\nusage: %s", err, cmd.UseLine())}
	}
	if result.cause != nil {
		fmt.Fprintln(os.Stderr, "hk-lab:", result.cause)
	}
	os.Exit(result.status)
}
