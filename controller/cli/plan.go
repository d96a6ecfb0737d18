package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/operator/display"
)

func (a *app) planCommand() *cobra.Command {
	var exitCode bool
	var out string
	cmd := &cobra.Command{
		Use:   "plan",
		Short: "Show what apply would change, what that disrupts, and what it costs",
		Long: `Check the cluster file against Hetzner, with reads only, and show what apply would do.

Each change is classed as create, live, restart, reboot, replace or delete. Changes made outside hkctl are shown too.
With a viewer's credential it needs neither the file's secrets nor a Hetzner token. -o markdown suits a pull request.`,
		Example: "  hkctl plan\n  hkctl plan --exit-code -o json\n  hkctl plan --out prod.plan\n  hkctl plan -o markdown",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("out") && out == "" {
				return refuse(finding.Usage.Errorf("--out needs the name of a file"))
			}
			p, err := a.lookAndPlan(cmd.Context())
			if err == nil && out != "" {
				err = a.savePlan(p, out)
			}
			if err != nil {
				return err
			}
			err = a.result(display.PlanOf(p.plan), func(out *display.Printer) {
				if a.format == formatMarkdown {
					out.MarkdownPlan(p.cluster.Name, p.plan)
					return
				}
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
	cmd.Flags().StringVar(&out, "out", "", "save the plan to this `FILE`, for apply --plan; it holds what the plan shows, and no more")
	cmd.Annotations = map[string]string{printsMarkdown: "yes"}
	return cmd
}

func (a *app) lookAndPlan(ctx context.Context) (*proposal, error) {
	p, err := a.readProposal()
	if p == nil {
		return nil, err
	}
	defer p.close()
	defer a.waitFor("checking " + a.file + " against Hetzner")()
	if err != nil {
		err = a.openAsViewer(ctx, p, err)
	} else {
		err = a.findCluster(ctx, p)
	}
	if err != nil {
		return nil, err
	}
	return p, a.makePlan(ctx, p)
}
