package cli

import (
	"github.com/spf13/cobra"

	"github.com/hkctl/hkctl/controller/internal/operator/display"
)

func (a *app) validateCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "validate",
		Short:   "Check the cluster file, offline",
		Long:    "Check the cluster file, and report every mistake at once. It needs no token, and reads no secret that the file refers to.",
		Example: "  hkctl validate\n  hkctl validate -f staging.yaml -o json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			cluster, warnings, err := a.load()
			if err != nil {
				return err
			}
			return a.result(documentOf(warnings), func(out *display.Printer) {
				a.log.Findings(warnings)
				out.Linef("%s is valid: cluster %s, %s, %s.", a.file, cluster.Name,
					display.Count(cluster.ControlPlaneCount(), "control plane"), display.Count(cluster.StaticWorkerCount(), "static worker"))
			})
		},
	}
}
