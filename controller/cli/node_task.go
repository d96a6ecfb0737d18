package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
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
		"Create a new server in the node's pool, drain the node, and delete its server. The new one takes over its volumes and floating IP.\nA control plane's etcd member is removed before the new one joins.",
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
			request := &hkctlv1.QueueTasksRequest{Kind: task.kind, Nodes: names, All: all}
			if err := a.showLosses(ctx, s, request); err != nil {
				return err
			}
			if err := a.confirm(ctx, yes, fmt.Sprintf("%s %s in cluster %s?", strings.ToUpper(task.verb[:1])+task.verb[1:], subject, s.cluster.Name)); err != nil {
				return err
			}
			reply, err := s.QueueTasks(ctx, request)
			if err != nil {
				return err
			}
			status, err := a.awaitGoal(ctx, s, tasksDone, reply.GetAttempt(), timeout)
			if err == nil {
				err = checkNotCancelled(status, reply.GetAttempt(), names)
			}
			if err == nil && task.kind == hkctlv1.TaskKind_TASK_KIND_REMOVE {
				err = checkNodesLeft(status, names)
			} else if err == nil {
				err = checkNodesStayed(status, reply.GetAttempt(), names)
			}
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

// showLosses prints what a removal would lose, and puts that in the request as approved. The caller then asks.
func (a *app) showLosses(ctx context.Context, s *session, request *hkctlv1.QueueTasksRequest) error {
	if request.GetKind() != hkctlv1.TaskKind_TASK_KIND_REMOVE {
		return nil
	}
	reply, err := s.PlanRemoval(ctx, &hkctlv1.PlanRemovalRequest{Nodes: request.GetNodes()})
	if status.Code(err) == codes.Unimplemented {
		f := finding.UpdateUnfinished.Newf("the cluster's controller is too old to say what a replacement loses")
		f.Fix = "Update it with `hkctl apply` first, or use the hkctl of its own version."
		return refuse(finding.List{f}.Err())
	} else if err != nil {
		return err
	}
	a.log.Plan(s.cluster.Name, reply.GetPlan())
	request.ApprovedLosses = loss.In(reply.GetPlan().GetChanges())
	return nil
}
