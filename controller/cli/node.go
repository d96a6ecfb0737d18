package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/hkctl/hkctl/controller/internal/operator/display"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func (a *app) nodeCommand() *cobra.Command {
	cmd := parent("node", "Invite, replace, remove, reboot, reset, restart, update or approve nodes",
		a.nodeApproveCommand(), a.nodeInviteCommand(), a.nodeUninviteCommand(), a.nodeRemoveCommand(), a.nodeResetCommand(),
	)
	for _, task := range nodeTasks {
		cmd.AddCommand(a.nodeTaskCommand(task))
	}
	cmd.Example = "  hkctl node replace prod-cp-1\n  hkctl node reboot prod-general-2"
	return cmd
}

func (a *app) nodeApproveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "approve NODE",
		Short: "Let a server enrol late, or again with a new key",
		Long: `Let a server enrol although it is no longer young, or again after its disk lost the agent's key.
It must still hold its join token, and dial from an address that Hetzner gives for it.
After a restore onto new servers, it also takes an external node back.`,
		Example:           "  hkctl node approve prod-general-4",
		Args:              namedArgs("the node", 0),
		ValidArgsFunction: a.completeNode,
		RunE: a.withCluster(func(ctx context.Context, s *session, args []string) error {
			if _, err := s.ApproveNode(ctx, &hkctlv1.ApproveNodeRequest{Node: args[0]}); err != nil {
				return err
			}
			document := struct {
				Approved string `json:"approved"`
			}{args[0]}
			return a.result(document, func(out *display.Printer) {
				out.Linef("%s may now enrol. Follow it with `hkctl status --watch`.", args[0])
			})
		}),
	}
	ignoredYesFlag(cmd)
	return cmd
}

// completeNode offers the cluster's nodes as a command's first argument.
func (a *app) completeNode(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), 2*time.Second)
	defer cancel()
	var names []string
	if s, err := a.open(ctx); err == nil {
		defer s.Close()
		status, _ := s.CurrentStatus(ctx)
		for _, node := range status.GetNodes() {
			names = append(names, display.Safe(node.GetName()))
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
