package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hkctl/hkctl/controller/internal/model/config/rules"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
)

// usageError explains a command line that cobra did not accept.
func (a *app) usageError(command *cobra.Command, err error) error {
	// Parsing stops at the mistake, which may come before the format.
	args := a.env.Args
	if dash := slices.Index(args, "--"); dash >= 0 {
		args = args[:dash]
	}
	for i, arg := range args {
		separate := arg == "json" && i > 0 && slices.Contains([]string{"-o", "--output"}, args[i-1])
		if separate || slices.Contains([]string{"-ojson", "-o=json", "--output=json"}, arg) {
			a.format = formatJSON
		}
	}
	usage := command.UseLine()
	if command.HasSubCommands() {
		usage = command.CommandPath() + " COMMAND"
	}
	mistake := finding.Usage.Newf("%s", strings.Join(strings.Fields(err.Error()), " "))
	mistake.Fix = fmt.Sprintf("The usage is `%s`. See `%s --help`.", usage, command.CommandPath())
	if command.Flags().Lookup("follow") != nil && slices.Contains(args, "-f") {
		mistake.Fix = "-f names the cluster file; to follow, use --follow. " + mistake.GetFix()
	}
	return refuse(finding.List{mistake}.Err())
}

// unknownCommand refuses an argument to a command that only holds others.
func unknownCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	var names []string
	for _, child := range cmd.Commands() {
		names = append(names, child.Name())
	}
	if near := rules.Nearest(args[0], names); near != "" {
		return fmt.Errorf("%s has no command %q; the nearest is %q", cmd.CommandPath(), args[0], near)
	}
	return fmt.Errorf("%s has no command %q", cmd.CommandPath(), args[0])
}

// namedArgs accepts one argument and up to so many more. Unlike cobra's checks, it names the one that is missing.
func namedArgs(what string, optional int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return fmt.Errorf("name %s", what)
		}
		return cobra.MaximumNArgs(1+optional)(cmd, args)
	}
}
