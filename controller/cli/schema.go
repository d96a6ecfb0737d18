package cli

import (
	"github.com/spf13/cobra"

	"github.com/hkctl/hkctl/controller/internal/model/config"
)

func (a *app) schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print the cluster file's JSON Schema",
		Long: `Print the cluster file's JSON Schema. Most editors complete and check a file that starts with

  # yaml-language-server: $schema=cluster.schema.json`,
		Example: "  hkctl schema > cluster.schema.json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			a.out.Document(config.Schema())
			return a.out.Err()
		},
	}
}
