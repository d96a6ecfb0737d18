package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/hkctl/hkctl/controller/internal/adapter/archive"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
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
	cmd := parent("rotate", "Replace the cluster's secrets", a.rotateOne(rotatable{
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
Closing hkctl stops nothing. If a rotation has stopped, this resumes it. A worker that is off does not hold it up.`,
		question: "Replace the k3s tokens of cluster %s, and restart k3s on every node?",
		done:     "Every node runs with the new k3s tokens.",
		kind:     hkctlv1.SecretKind_SECRET_KIND_K3S_TOKENS, timeout: time.Hour, goal: rolloutDone,
	}), a.rotateOne(rotatable{
		word: "pool-tokens", summary: "Replace the join tokens of autoscaled pools",
		long:     "Replace the join tokens of autoscaled pools, and restart the autoscaler. Servers that are booting may use the old ones for 15 minutes.",
		question: "Replace the join tokens of the autoscaled pools of cluster %s?",
		done:     "The autoscaler has the new join tokens. The old ones count for at most 15 minutes more.",
		kind:     hkctlv1.SecretKind_SECRET_KIND_POOL_TOKENS, timeout: 10 * time.Minute, goal: addonsRestarted,
	}), a.rotateOne(rotatable{
		word: "ca", summary: "Replace hkctl's CA, and the key that seals the cluster record",
		long: `Replace the CA that controllers, agents and credentials know each other by, and the key that seals the cluster record in Kubernetes.
k3s is not restarted. Nodes and saved credentials take the new CA at their next contact, even if they are off now.`,
		question: "Replace hkctl's CA in cluster %s?",
		done:     "hkctl's CA is replaced, and the old one's key opens nothing.",
		kind:     hkctlv1.SecretKind_SECRET_KIND_CA, timeout: 20 * time.Minute, goal: rotationDone,
	}), a.rotateOne(rotatable{
		word: "k3s-ca", summary: "Replace k3s's CAs and end every kubeconfig, restarting k3s on every node",
		long: `Replace the CAs whose certificates Kubernetes and etcd let in, and the key that signs ServiceAccounts' tokens.
Every node is drained and its k3s restarted three times, within the disruption budget. Pods get new tokens by themselves.
Every kubeconfig ends, and so does every ServiceAccount token that is kept outside a pod.
Closing hkctl stops nothing. If a rotation has stopped, this resumes it. A worker that is off does not hold it up.`,
		question: "Replace k3s's CAs in cluster %s, restart k3s three times on every node, and end every kubeconfig and exported ServiceAccount token?",
		done:     "k3s accepts only its new CAs. Fetch a new kubeconfig with `hkctl kubeconfig`.",
		kind:     hkctlv1.SecretKind_SECRET_KIND_K3S_CA, timeout: 3 * time.Hour, goal: rolloutDone,
	}), a.rotateOne(rotatable{
		word: "backup-key", summary: "Encrypt later backups for a new key",
		long:     "Encrypt later backups for a new key, and make one. The cluster and key.txt keep the earlier keys, so every backup still opens.",
		question: "Replace the backup key of cluster %s?",
		done:     "Later backups open only with the new key. key.txt has it, and the earlier ones; keep a new copy of that file.",
		kind:     hkctlv1.SecretKind_SECRET_KIND_BACKUP_KEY, timeout: 20 * time.Minute, goal: rotationDone,
	}), a.rotateOne(rotatable{
		word: "all", summary: "Replace every secret but the Hetzner token, as after an admin has left",
		long: `Replace the backup key, hkctl's CA, the pools' join tokens, k3s's tokens and k3s's CAs, in that order.
Every node is drained and its k3s restarted four times, within the disruption budget.
Every kubeconfig ends, and so does every ServiceAccount token that is kept outside a pod.
Closing hkctl stops nothing. If the rotation has stopped, this resumes it. Only Hetzner's console makes a new Hetzner token.`,
		question: "Replace all secrets of cluster %s, restart k3s four times on every node, and end every kubeconfig and exported ServiceAccount token?",
		done:     "The cluster's own secrets are all replaced. Fetch a new kubeconfig, and keep a new copy of key.txt. The Hetzner token is left to `hkctl rotate hetzner-token`.",
		kind:     hkctlv1.SecretKind_SECRET_KIND_ALL, timeout: 4 * time.Hour, goal: rolloutDone,
	}))
	cmd.Example = "  HCLOUD_TOKEN_FILE=new-token hkctl rotate hetzner-token\n  hkctl rotate all"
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
			a.backUp(ctx, s, archive.Rotation)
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
			status, err := a.awaitRotation(ctx, s, secret, reply.GetAttempt())
			if err != nil {
				return err
			}
			a.keepNewest(ctx, s)
			return a.result(display.StatusOf(status), func(out *display.Printer) { out.Tonef(display.Good, "%s", secret.done) })
		}),
	}
	yesFlag(cmd, &yes)
	timeoutFlag(cmd, &secret.timeout, secret.timeout)
	return cmd
}

// rotationDone is for a rotation that restarts no node, so only its own faults fail it.
var rotationDone = goal{
	late: "the rotation has not finished",
	failed: blockedBy(func(_ *hkctlv1.ClusterStatus, f *hkctlv1.Finding) bool {
		return finding.RecordUnsaved.Is(f)
	}),
	reached: func(s *hkctlv1.ClusterStatus) bool { return !s.GetRotating() },
}

// awaitRotation also gives this machine what the rotation has replaced.
func (a *app) awaitRotation(ctx context.Context, s *session, secret rotatable, attempt uint64) (*hkctlv1.ClusterStatus, error) {
	all := secret.kind == hkctlv1.SecretKind_SECRET_KIND_ALL
	if all || secret.kind == hkctlv1.SecretKind_SECRET_KIND_BACKUP_KEY {
		a.saveBackupKey(ctx, s) // Before the wait, which may fail.
	}
	status, err := a.awaitGoal(ctx, s, secret.goal, attempt, secret.timeout)
	if err != nil || !all && secret.kind != hkctlv1.SecretKind_SECRET_KIND_CA {
		return status, err
	}
	// A new connection brings the new CA.
	s.Close()
	if _, err := s.Connect(ctx); err != nil {
		return nil, err
	}
	a.log.Linef("A credential in a variable or a file of its own keeps working, but also keeps trusting the old CA. Grant a new one in its place.")
	// The autoscaler's user data has the CA, and a stock image's installer takes no other.
	if slices.ContainsFunc(status.GetAddons(), func(addon *hkctlv1.AddonStatus) bool { return addon.GetName() == string(spec.AddonAutoscaler) }) {
		return a.awaitGoal(ctx, s, addonsRestarted, attempt, secret.timeout)
	}
	return status, nil
}
