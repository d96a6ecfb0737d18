package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/hkctl/hkctl/controller/internal/operator/display"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// rotatable is a secret that rotate replaces.
type rotatable struct {
	word, summary, long string
	// question has a place for the cluster's name.
	question, done string
	kind           hkctlv1.SecretKind
	timeout        time.Duration
	goal           goal
}

func (a *app) rotateCommand() *cobra.Command {
	cmd := parent("rotate", "Replace one of the cluster's secrets", a.rotateOne(rotatable{
		word: "hetzner-token", summary: "Give the cluster the Hetzner token in HCLOUD_TOKEN",
		long: `Give the cluster the Hetzner token in HCLOUD_TOKEN, HCLOUD_TOKEN_FILE or the hcloud CLI's active context,
once it has shown that it can write to the cluster's project. The add-ons that use it are restarted.
It works when the old token is already revoked.`,
		question: "Give cluster %s this Hetzner token, and restart the add-ons that use it?",
		done:     "The controller and the add-ons use this Hetzner token. Any earlier one can now be deleted in the Hetzner console.",
		kind:     hkctlv1.SecretKind_SECRET_KIND_HETZNER_TOKEN, timeout: 10 * time.Minute, goal: addonsRestarted,
	}), a.rotateOne(rotatable{
		word: "k3s-tokens", summary: "Replace k3s's server and agent tokens, restarting k3s on every node",
		long: `Replace k3s's server and agent tokens. Every node is drained and its k3s restarted, within the disruption budget.
Closing hkctl stops nothing. If a rotation has stopped, this resumes it. Backups keep the token of their time.`,
		question: "Replace the k3s tokens of cluster %s, and restart k3s on every node?",
		done:     "Every node runs with the new k3s tokens.",
		kind:     hkctlv1.SecretKind_SECRET_KIND_K3S_TOKENS, timeout: time.Hour, goal: rolloutDone,
	}), a.rotateOne(rotatable{
		word: "pool-tokens", summary: "Replace the join tokens of autoscaled pools",
		long:     "Replace the join tokens of autoscaled pools, and restart the autoscaler. Servers that are booting may use the old ones for 15 minutes.",
		question: "Replace the join tokens of the autoscaled pools of cluster %s?",
		done:     "The autoscaler has the new join tokens. The old ones count for at most 15 minutes more.",
		kind:     hkctlv1.SecretKind_SECRET_KIND_POOL_TOKENS, timeout: 10 * time.Minute, goal: addonsRestarted,
	}))
	cmd.Example = "  HCLOUD_TOKEN_FILE=new-token hkctl rotate hetzner-token\n  hkctl rotate k3s-tokens"
	return cmd
}

func (a *app) rotateOne(secret rotatable) *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use: secret.word, Short: secret.summary, Long: secret.long, Example: "  hkctl rotate " + secret.word,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 { // Unlike cobra's own message, this does not repeat what may be a token.
				return errors.New("this command takes no argument; a token never goes on a command line")
			}
			return nil
		},
		RunE: a.withCluster(func(ctx context.Context, s *session, _ []string) error {
			request := &hkctlv1.RotateRequest{Kind: secret.kind}
			if secret.kind == hkctlv1.SecretKind_SECRET_KIND_HETZNER_TOKEN {
				project, err := a.project()
				if err != nil {
					return err
				}
				request.HetznerToken = project.token
			}
			if err := a.confirm(ctx, yes, fmt.Sprintf(secret.question, s.cluster.Name)); err != nil {
				return err
			}
			reply, err := hkctlv1.NewAccessServiceClient(s).Rotate(ctx, request)
			switch {
			case err != nil:
				return err
			case !reply.GetRepeated():
			case request.GetHetznerToken() != "":
				a.log.Tonef(display.Caution, "The cluster already had this token, so do not delete it. To replace it, put the new one in HCLOUD_TOKEN.")
			default:
				a.log.Linef("A rotation was under way, and is resumed.")
			}
			status, err := a.awaitGoal(ctx, s, secret.goal, reply.GetAttempt(), secret.timeout)
			if err != nil {
				return err
			}
			return a.result(display.StatusOf(status), func(out *display.Printer) { out.Tonef(display.Good, "%s", secret.done) })
		}),
	}
	yesFlag(cmd, &yes)
	timeoutFlag(cmd, &secret.timeout, secret.timeout)
	return cmd
}
