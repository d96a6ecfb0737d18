package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/hkctl/hkctl/controller/internal/operator/display"
)

func (a *app) planCommand() *cobra.Command {
	var exitCode bool
	cmd := &cobra.Command{
		Use:   "plan",
		Short: "Show what apply would change, what that disrupts, and what it costs",
		Long: `Check the cluster file against Hetzner, with reads only, and show what apply would do.

Each change is classed as create, live, restart, reboot, replace or delete. Changes made outside hkctl are shown too.`,
		Example: "  hkctl plan\n  hkctl plan --exit-code -o json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			p, err := a.readProposal()
			if err != nil {
				return err
			}
			defer p.close()
			if err := a.lookAndPlan(cmd.Context(), p); err != nil {
				return err
			}
			err = a.result(display.PlanOf(p.plan), func(out *display.Printer) {
				a.log.Findings(p.warnings)
				out.Plan(p.cluster.Name, p.plan)
			})
			if err == nil && exitCode && len(p.plan.GetChanges()) > 0 {
				return exitChanges
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&exitCode, "exit-code", false, "exit 3 if there are changes")
	return cmd
}

func (a *app) lookAndPlan(ctx context.Context, p *proposal) error {
	defer a.waitFor("checking " + a.file + " against Hetzner")()
	if err := a.findCluster(ctx, p); err != nil {
		return err
	}
	return a.makePlan(ctx, p)
}
