package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/operator/display"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func (a *app) rolloutCommand() *cobra.Command {
	status := &cobra.Command{
		Use:     "status",
		Short:   "Show the nodes that are being changed, and those that are next",
		Example: "  hkctl rollout status -o json",
		Args:    cobra.NoArgs,
		RunE:    a.withCluster(func(ctx context.Context, s *session, _ []string) error { return a.showRollout(ctx, s, nil) }),
	}
	cmd := parent("rollout", "Follow, pause, resume or cancel the change under way", status, a.cancelCommand(),
		a.pauseCommand("pause", "Start on no further node; those under way are finished", true),
		a.pauseCommand("resume", "Go on with a rollout that was paused or has stopped", false))
	cmd.Example = "  hkctl rollout status\n  hkctl rollout pause"
	return cmd
}

func (a *app) pauseCommand(name, summary string, paused bool) *cobra.Command {
	cmd := &cobra.Command{
		Use:     name,
		Short:   summary,
		Example: "  hkctl rollout " + name,
		Args:    cobra.NoArgs,
		RunE: a.withCluster(func(ctx context.Context, s *session, _ []string) error {
			if _, err := s.PauseRollout(ctx, &hkctlv1.PauseRolloutRequest{Paused: paused}); err != nil {
				return err
			}
			return a.showRollout(ctx, s, nil)
		}),
	}
	ignoredYesFlag(cmd)
	return cmd
}

func (a *app) cancelCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cancel",
		Short: "Drop the tasks that have not begun; those under way are finished",
		Long: `Drop the tasks that have not begun, and forget why the rollout had stopped. Tasks under way are finished.
A change of the cluster file then reaches no further node until the next apply.`,
		Example: "  hkctl rollout cancel",
		Args:    cobra.NoArgs,
		RunE: a.withCluster(func(ctx context.Context, s *session, _ []string) error {
			reply, err := s.CancelRollout(ctx, &hkctlv1.CancelRolloutRequest{})
			if err != nil {
				return err
			}
			return a.showRollout(ctx, s, reply.GetDropped())
		}),
	}
	ignoredYesFlag(cmd)
	return cmd
}

type rolloutDocument struct {
	// State is idle, running, paused or stopped.
	State   string         `json:"state"`
	Paused  bool           `json:"paused"`
	Running []taskDocument `json:"running"`
	Pending []taskDocument `json:"pending"`
	// Dropped is what this command cancelled.
	Dropped  []taskDocument    `json:"dropped,omitempty"`
	Findings []display.Finding `json:"findings"`
}

type taskDocument struct {
	Node       string `json:"node"`
	Kind       string `json:"kind"`
	Step       string `json:"step,omitempty"`
	Unattended bool   `json:"unattended,omitempty"`
}

var (
	taskKinds = map[hkctlv1.TaskKind]string{
		hkctlv1.TaskKind_TASK_KIND_RECONFIGURE: "reconfigure",
		hkctlv1.TaskKind_TASK_KIND_RESTART:     "restart",
		hkctlv1.TaskKind_TASK_KIND_REBOOT:      "reboot",
		hkctlv1.TaskKind_TASK_KIND_UPDATE_OS:   "update-os",
		hkctlv1.TaskKind_TASK_KIND_RESIZE:      "resize",
		hkctlv1.TaskKind_TASK_KIND_REMOVE:      "remove",
	}
	taskSteps = map[hkctlv1.TaskStep]string{
		hkctlv1.TaskStep_TASK_STEP_PREPARE:  "prepare",
		hkctlv1.TaskStep_TASK_STEP_GATE:     "gate",
		hkctlv1.TaskStep_TASK_STEP_DRAIN:    "drain",
		hkctlv1.TaskStep_TASK_STEP_ACT:      "act",
		hkctlv1.TaskStep_TASK_STEP_VERIFY:   "verify",
		hkctlv1.TaskStep_TASK_STEP_PUT_BACK: "put-back",
		hkctlv1.TaskStep_TASK_STEP_RELEASE:  "release",
	}
)

func taskDocuments(tasks []*hkctlv1.Task) []taskDocument {
	documents := make([]taskDocument, len(tasks))
	for i, task := range tasks {
		documents[i] = taskDocument{task.GetNode(), taskKinds[task.GetKind()], taskSteps[task.GetStep()], task.GetUnattended()}
	}
	return documents
}

func (a *app) showRollout(ctx context.Context, s *session, dropped []*hkctlv1.Task) error {
	reply, err := s.RolloutStatus(ctx, &hkctlv1.RolloutStatusRequest{})
	if err != nil {
		return err
	}
	document := rolloutDocument{State: "idle", Paused: reply.GetPaused(), Running: taskDocuments(reply.GetRunning()), Pending: taskDocuments(reply.GetPending())}
	document.Dropped = taskDocuments(dropped)
	var halt finding.List
	switch {
	case reply.GetHalt() != nil:
		document.State, halt = "stopped", finding.List{reply.GetHalt()}
	case reply.GetPaused():
		document.State = "paused"
	case len(document.Running)+len(document.Pending) > 0:
		document.State = "running"
	}
	document.Findings = display.FindingsOf(halt)
	return a.result(document, func(out *display.Printer) {
		for _, task := range document.Dropped {
			out.Linef("Dropped: %s %s", task.Kind, task.Node)
		}
		out.Linef("The rollout is %s.", document.State)
		var rows [][]display.Cell
		for _, task := range slices.Concat(document.Running, document.Pending) {
			switch {
			case task.Step != "":
			case task.Unattended:
				task.Step = "in the maintenance window"
			default:
				task.Step = "waiting"
			}
			rows = append(rows, display.Row(display.Plain, task.Node, task.Kind, task.Step))
		}
		out.Table("  ", rows)
		out.Findings(halt)
	})
}
