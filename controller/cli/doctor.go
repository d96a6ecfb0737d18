package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/operator/display"
)

func (a *app) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "doctor",
		Short:   "Name everything that is wrong, with its cause and its fix",
		Long:    "Name everything that is wrong, with its cause, its evidence and its fix. It exits 1 if any finding is an error.",
		Example: "  hkctl doctor\n  hkctl doctor -o json",
		Args:    cobra.NoArgs,
		RunE: a.withCluster(func(ctx context.Context, s *session, _ []string) error {
			status, _, err := s.view(ctx)
			if err != nil {
				return err
			}
			findings := finding.List(status.GetFindings())
			err = a.result(documentOf(findings), func(out *display.Printer) {
				out.Findings(findings)
				if findings.HasError() {
					return
				}
				out.Tonef(display.Good, "No errors in cluster %s: %s.", status.GetName(), display.Tally(status))
				if waiting := status.GetWaitingFor(); len(waiting) > 0 {
					out.Linef("Waiting for: %s", display.Some(waiting, 5, "; "))
				}
			})
			if err == nil && findings.HasError() {
				return exitFailed
			}
			return err
		}),
	}
}
