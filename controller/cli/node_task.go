package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hkctl/hkctl/controller/internal/operator/display"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// nodeTask is a command that hands nodes to the rollout engine.
type nodeTask struct {
	verb, done, summary, long string
	kind                      hkctlv1.TaskKind
}

var nodeTasks = []nodeTask{
	{"replace", "replaced", "Put a new server in a node's place, and delete the old one",
		"Create a new server in the node's pool, drain the node, and delete its server. Its volumes are kept.\nA control plane's etcd member is removed before the new one joins.",
		hkctlv1.TaskKind_TASK_KIND_REMOVE},
	{"reboot", "rebooted", "Drain a node, reboot it, and return it to service", "", hkctlv1.TaskKind_TASK_KIND_REBOOT},
	{"restart", "restarted", "Drain a node, restart k3s on it, and return it to service", "", hkctlv1.TaskKind_TASK_KIND_RESTART},
	{"update", "updated", "Install a node's OS updates, and reboot it if they need that",
		"Install OS updates, then drain and reboot the node if they need that.\nOn MicroOS and Leap Micro, a node that does not come back healthy is rolled back.",
		hkctlv1.TaskKind_TASK_KIND_UPDATE_OS},
}

func (a *app) nodeTaskCommand(task nodeTask) *cobra.Command {
	var yes, all bool
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:               task.verb + " NODE...",
		Short:             task.summary,
		Long:              task.long,
		Example:           "  hkctl node " + task.verb + " prod-general-2",
		ValidArgsFunction: a.completeNode,
		Args: func(cmd *cobra.Command, args []string) error {
			switch {
			case all != (len(args) > 0):
				return nil
			case cmd.Flags().Lookup("all") == nil:
				return errors.New("name at least one node")
			}
			return errors.New("name at least one node, or give --all and none")
		},
		RunE: a.withCluster(func(ctx context.Context, s *session, names []string) error {
			subject := strings.Join(names, ", ")
			if all {
				subject = "every node"
			}
			if err := a.confirm(ctx, yes, fmt.Sprintf("%s %s in cluster %s?", strings.ToUpper(task.verb[:1])+task.verb[1:], subject, s.cluster.Name)); err != nil {
				return err
			}
			reply, err := s.QueueTasks(ctx, &hkctlv1.QueueTasksRequest{Kind: task.kind, Nodes: names, All: all})
			if err != nil {
				return err
			}
			status, err := a.awaitGoal(ctx, s, rolloutDone, reply.GetAttempt(), timeout)
			if err != nil {
				return err
			}
			return a.result(display.StatusOf(status), func(out *display.Printer) { out.Tonef(display.Good, "Done: %s %s.", subject, task.done) })
		}),
	}
	yesFlag(cmd, &yes)
	timeoutFlag(cmd, &timeout, time.Hour)
	if task.kind != hkctlv1.TaskKind_TASK_KIND_REMOVE {
		cmd.Flags().BoolVar(&all, "all", false, "every node, within the disruption budget")
	}
	return cmd
}
