package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/hkctl/hkctl/controller/internal/operator/display"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func (a *app) historyCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "history",
		Short:   "List the revisions of the cluster file: who, when and what changed",
		Long:    "List the revisions of the cluster file, oldest first. To go back to one, export it and apply that file.",
		Example: "  hkctl history\n  hkctl config export --revision 7 > cluster.yaml",
		Args:    cobra.NoArgs,
		RunE: a.withCluster(func(ctx context.Context, s *session, _ []string) error {
			reply, err := s.History(ctx, &hkctlv1.HistoryRequest{})
			if err != nil {
				return err
			}
			history := display.HistoryOf(reply.GetEntries())
			return a.result(history, func(out *display.Printer) { out.History(history) })
		}),
	}
}
