package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
)

func (a *app) recoverCommand() *cobra.Command {
	r := &recovering{app: a}
	cmd := &cobra.Command{
		Use:   "recover",
		Short: "Bring etcd back from one control plane's data, after it has lost its quorum",
		Long: `Bring etcd back from one control plane's data, after it has lost its quorum.

If the other control planes can simply be started again, do that instead: a write that only they had is lost here.
They are stopped, or powered off if they do not answer, and then join afresh. Those that were deleted are replaced.`,
		Example: "  hkctl recover\n  hkctl recover --node prod-cp-3 --yes",
		Args:    cobra.NoArgs,
		RunE: a.withCluster(func(ctx context.Context, s *session, _ []string) error {
			r.session = s
			return r.recover(ctx)
		}),
	}
	r.flags(cmd)
	cmd.Flags().StringVar(&r.node, "node", "", "the control plane whose data to keep (default: one whose controller answers)")
	_ = cmd.RegisterFlagCompletionFunc("node", a.completeNode)
	return cmd
}

func (r *recovering) recover(ctx context.Context) error {
	info, err := r.session.Connect(ctx)
	if err != nil {
		return err
	}
	if r.node == "" {
		r.node = info.GetNode()
	} else if err := r.session.ConnectTo(ctx, r.node); err != nil {
		return err
	}
	question := fmt.Sprintf("Rebuild etcd from the data on %s, and set that of the other control planes aside?", r.node)
	return r.confirmed(ctx, question, r.carryOut)
}
