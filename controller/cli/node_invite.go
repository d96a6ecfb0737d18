package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	cloudinit "github.com/hkctl/hkctl/cloud-init"
	"github.com/hkctl/hkctl/controller/internal/model/invitation"
	"github.com/hkctl/hkctl/controller/internal/operator/display"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func (a *app) nodeInviteCommand() *cobra.Command {
	var lifetime time.Duration
	cmd := &cobra.Command{
		Use:   "invite POOL NAME",
		Short: "Print a command that joins your own machine to an external pool",
		Long: `Print one command to run as root on a machine, or to put in its cloud-init or post-install script. The machine becomes the worker NAME.

The command is a secret. It admits one machine, once, and replaces any earlier invitation for that name.`,
		Example:           "  hkctl node invite metal db-1\n  hkctl node invite metal db-2 --expires 2d -o json",
		ValidArgsFunction: cobra.NoFileCompletions,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 2 {
				return errors.New("name the pool, and then the new node")
			}
			return nil
		},
		PreRunE: a.keepOutputPrivate,
		RunE: a.withCluster(func(ctx context.Context, s *session, args []string) error {
			reply, err := s.Invite(ctx, &hkctlv1.InviteRequest{Pool: args[0], Node: args[1], Lifetime: durationpb.New(lifetime)})
			if err != nil {
				return err
			}
			if err := a.printInvitation(reply); err != nil {
				return fmt.Errorf("print the invitation: %w; run the command again, which replaces it", err)
			}
			return nil
		}),
	}
	ignoredYesFlag(cmd)
	durationFlag(cmd, &lifetime, "expires", invitation.DefaultLifetime, "how long the invitation lasts, up to 7d")
	return cmd
}

func (a *app) printInvitation(reply *hkctlv1.InviteResponse) error {
	offer := cloudinit.Invitation{Controllers: reply.GetControllers(), CA: string(reply.GetCaCertificate()), Token: reply.GetToken(), Agents: map[string]string{}}
	for _, build := range reply.GetAgents() {
		offer.Agents[display.Word(build.GetArch())] = build.GetSha256()
	}
	command, err := offer.Command()
	if err != nil {
		return err
	}
	document := struct {
		Command string `json:"command"`
		display.Invitation
	}{command, display.InvitationOf(reply.GetInvitation())}
	if err := a.result(document, func(out *display.Printer) { out.Document([]byte(command + "\n")) }); err != nil {
		return err
	}
	a.log.Linef("Run that as root on the machine before %s. It is a secret, and admits one machine as %s. Follow it with `hkctl status --watch`.", document.Expiry(), document.Node)
	for _, note := range reply.GetNotes() {
		a.log.Linef("%s", note)
	}
	return nil
}

func (a *app) nodeUninviteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "uninvite NAME",
		Short:             "Withdraw an invitation that no machine has used",
		Example:           "  hkctl node uninvite db-1",
		Args:              namedArgs("the invited node", 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.withCluster(func(ctx context.Context, s *session, args []string) error {
			if _, err := s.WithdrawInvitation(ctx, &hkctlv1.WithdrawInvitationRequest{Node: args[0]}); err != nil {
				return err
			}
			document := struct {
				Withdrawn string `json:"withdrawn"`
			}{args[0]}
			return a.result(document, func(out *display.Printer) { out.Linef("The invitation for %s admits nobody now.", args[0]) })
		}),
	}
	ignoredYesFlag(cmd)
	return cmd
}
