package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hkctl/hkctl/controller/internal/client"
	"github.com/hkctl/hkctl/controller/internal/display"
	"github.com/hkctl/hkctl/controller/internal/finding"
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
			status, err := a.awaitRollout(ctx, s, reply.GetAttempt(), timeout)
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

// awaitRollout watches until the rollout has nothing left to do and every new
// node has joined. Faults of other nodes are shown, and do not fail it.
func (a *app) awaitRollout(ctx context.Context, s *session, attempt uint64, timeout time.Duration) (*hkctlv1.ClusterStatus, error) {
	tracker, stop := a.track()
	defer stop()
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var last *hkctlv1.ClusterStatus
	err := s.Watch(limited, client.Patience{Limit: lossLimit}, func(current *hkctlv1.ClusterStatus) (bool, error) {
		last = current
		tracker.Status(current)
		if current.GetAttempt() < attempt {
			return false, nil
		}
		for _, f := range current.GetFindings() {
			if blocks(f) && !joinedAndIdle(current, f) {
				return false, finding.List(current.GetFindings()).Err()
			}
		}
		tracker.Findings(current.GetFindings()...)
		return !current.GetChanging(), nil
	})
	if errors.Is(limited.Err(), context.DeadlineExceeded) {
		late := finding.ApplyTimedOut.Newf("the rollout has not finished after %s", timeout)
		late.Evidence = []string{tracker.Waiting()}
		return nil, append(finding.List(last.GetFindings()), late).Err()
	}
	return last, err
}

// joinedAndIdle reports whether a finding is about a node that was down before, and that the rollout has not touched.
func joinedAndIdle(status *hkctlv1.ClusterStatus, f *hkctlv1.Finding) bool {
	if finding.StopsRollout(f) {
		return false
	}
	for _, node := range status.GetNodes() {
		if node.GetName() == f.GetNode() {
			return node.GetPhase() == hkctlv1.Phase_PHASE_DOWN || node.GetPhase() == hkctlv1.Phase_PHASE_READY
		}
	}
	return false
}
