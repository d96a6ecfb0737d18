package cli

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// yesFlag adds --yes, which every command that calls confirm has.
func yesFlag(cmd *cobra.Command, yes *bool) {
	cmd.Flags().BoolVarP(yes, "yes", "y", false, "do not ask for confirmation")
}

// ignoredYesFlag adds --yes to a command that asks nothing, since scripts pass it to every command that changes something.
func ignoredYesFlag(cmd *cobra.Command) {
	cmd.Flags().BoolP("yes", "y", false, "has no effect; this command asks nothing")
}

// durationValue is a flag's length of time, written as in the cluster file.
type durationValue time.Duration

func (d *durationValue) Type() string { return "duration" }

func (d *durationValue) String() string {
	if *d == 0 {
		return "" // Help then shows no default.
	}
	return spec.Duration(*d).String()
}

func (d *durationValue) Set(text string) error {
	if (*spec.Duration)(d).UnmarshalText([]byte(text)) != nil {
		return errors.New("use a length of time above zero, such as 90s, 10m, 12h or 2d")
	}
	return nil
}

func durationFlag(cmd *cobra.Command, into *time.Duration, name string, byDefault time.Duration, usage string) {
	*into = byDefault
	cmd.Flags().Var((*durationValue)(into), name, usage)
}

// timeoutFlag adds --timeout to a command that hands work to the controller and watches it.
func timeoutFlag(cmd *cobra.Command, into *time.Duration, byDefault time.Duration) {
	durationFlag(cmd, into, "timeout", byDefault, "stop waiting after this long; the controller goes on")
}
