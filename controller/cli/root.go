package cli

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hkctl/hkctl/proto/version"
)

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "hkctl",
		Short: "Create and run k3s clusters on Hetzner Cloud, without SSH",
		Long: `Create and run k3s clusters on Hetzner Cloud, without SSH.

The Hetzner token comes from HCLOUD_TOKEN, HCLOUD_TOKEN_FILE or the hcloud CLI's active context.
Credentials are kept under HKCTL_HOME (default: hkctl in your config folder),
or given in HKCTL_CREDENTIAL or HKCTL_CREDENTIAL_FILE.
Servers are reached through HKCTL_PROXY (a URL, or none), or else as HTTPS_PROXY and NO_PROXY say.

Exit status: 0 done; 1 failed; 2 bad input, token or usage, with nothing changed;
3 plan --exit-code found changes.`,
		Example: `  hkctl init
  hkctl apply
  hkctl kubeconfig > kubeconfig.yaml`,
		Version:           version.Current(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: a.checkCommandLine,
		Args:              unknownCommand,
		RunE:              showHelp,
	}
	flags := root.PersistentFlags()
	flags.StringVarP(&a.file, "file", "f", defaultFile, "the cluster file")
	flags.StringVar(&a.name, "name", "", "the cluster's name (default: the name in the cluster file)")
	flags.StringVar(&a.clusterID, "cluster-id", "", "picks one of several saved clusters of the same name")
	flags.VarP(&a.format, "output", "o", "text or json; for plan, also markdown")
	_ = root.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{"text", "json"}, cobra.ShellCompDirectiveNoFileComp))

	section(root, "The cluster file:",
		a.initCommand(),
		a.validateCommand(),
		a.importCommand(),
		a.renderCommand(),
		a.schemaCommand(),
		a.configCommand(),
	)
	section(root, "Make and change a cluster:",
		a.planCommand(),
		a.applyCommand(),
		a.destroyCommand(),
	)
	section(root, "Look into a cluster:",
		a.statusCommand(),
		a.doctorCommand(),
		a.eventsCommand(),
		a.historyCommand(),
		a.logsCommand(),
		a.execCommand(),
		a.kubeconfigCommand(),
		a.proxyCommand(),
		a.supportBundleCommand(),
	)
	section(root, "Look after a cluster:",
		a.nodeCommand(),
		a.rolloutCommand(),
		a.backupCommand(),
		a.restoreCommand(),
		a.recoverCommand(),
		a.accessCommand(),
		a.rotateCommand(),
		a.imageCommand(),
	)
	root.AddCommand(a.versionCommand(), completionCommand())
	return root
}

// checkCommandLine finishes the checks of the command line, which cobra would leave until later.
func (a *app) checkCommandLine(cmd *cobra.Command, _ []string) error {
	err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
	if a.format == formatMarkdown && cmd.Annotations[printsMarkdown] == "" {
		a.format, err = formatText, errors.New("only plan prints markdown; use text or json")
	}
	a.started = err == nil
	return err
}

func section(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, command := range commands {
		command.GroupID = title
		root.AddCommand(command)
	}
}

// parent returns a command that only holds others. Unlike cobra's default, it fails on an unknown one.
func parent(name, summary string, children ...*cobra.Command) *cobra.Command {
	command := &cobra.Command{
		Use:   name,
		Short: summary,
		Args:  unknownCommand,
		RunE:  showHelp,
	}
	var examples []string
	for _, child := range children {
		first, _, _ := strings.Cut(child.Example, "\n")
		examples = append(examples, first)
	}
	command.Example = strings.Join(examples, "\n")
	command.AddCommand(children...)
	return command
}

func showHelp(cmd *cobra.Command, _ []string) error { return cmd.Help() }
