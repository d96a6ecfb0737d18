package cli

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/operator/display"
	"github.com/hkctl/hkctl/controller/internal/operator/home"
)

func (a *app) accessImportCommand() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:     "import [FILE]",
		Short:   "Save a credential on this machine",
		Long:    "Save a credential from a file, or from standard input, under HKCTL_HOME. It asks before it replaces another for the same cluster.",
		Example: "  hkctl access import dana.credential",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			var given *home.Cluster
			switch {
			case len(args) == 1 && args[0] != "-":
				given, err = readCredentialFile(a.path(args[0]), "the credential's file")
			case display.IsTerminal(a.env.Stdin):
				// A terminal would echo it, and cuts long lines short.
				err = refuse(finding.Usage.Errorf("name the credential's file, or pipe it in"))
			default:
				given, err = readCredential(a.env.Stdin, "standard input")
			}
			if err != nil {
				return err
			}
			folder, err := a.home()
			if err != nil {
				return refuse(err)
			}
			if old, err := os.ReadFile(folder.Path(given)); err == nil {
				if saved, err := home.Decode(old); err != nil || saved.Operator != given.Operator {
					if err := a.confirm(cmd.Context(), yes, "Replace this machine's credential for cluster "+given.Name+", and lose it?"); err != nil {
						return err
					}
				}
			}
			if err := folder.Save(given); err != nil {
				return err
			}
			document := struct {
				Cluster string `json:"cluster"`
				Path    string `json:"path"`
			}{given.Name, folder.Path(given)}
			return a.result(document, func(out *display.Printer) {
				out.Tonef(display.Good, "Saved the credential for cluster %s in %s.", given.Name, document.Path)
			})
		},
	}
	yesFlag(cmd, &yes)
	return cmd
}
