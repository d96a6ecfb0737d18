package cli

import (
	"io"

	"github.com/spf13/cobra"
)

// completionCommand takes the place of cobra's own, which prints its help and succeeds for an unknown shell.
func completionCommand() *cobra.Command {
	shell := func(name, example string, write func(root *cobra.Command, to io.Writer) error) *cobra.Command {
		return &cobra.Command{
			Use:               name,
			Short:             "Print the completion script for " + name,
			Example:           "  " + example,
			Args:              cobra.NoArgs,
			ValidArgsFunction: cobra.NoFileCompletions,
			RunE:              func(cmd *cobra.Command, _ []string) error { return write(cmd.Root(), cmd.OutOrStdout()) },
		}
	}
	return parent("completion", "Print a script that completes commands, flags and node names in your shell",
		shell("bash", "source <(hkctl completion bash)    # in ~/.bashrc; needs the bash-completion package",
			func(root *cobra.Command, to io.Writer) error { return root.GenBashCompletionV2(to, true) }),
		shell("zsh", "source <(hkctl completion zsh)     # in ~/.zshrc, after compinit", (*cobra.Command).GenZshCompletion),
		shell("fish", "hkctl completion fish > ~/.config/fish/completions/hkctl.fish",
			func(root *cobra.Command, to io.Writer) error { return root.GenFishCompletion(to, true) }),
		shell("powershell", "hkctl completion powershell | Out-String | Invoke-Expression", (*cobra.Command).GenPowerShellCompletionWithDesc),
	)
}
