package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/operator/display"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func (a *app) nodeRemoveCommand() *cobra.Command {
	var yes bool
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "remove NODE...",
		Short: "Drain a node, delete its server, and shrink its pool by one",
		Long: `Drain a node and delete its server, with no replacement. Its volumes are kept, and used again when the pool grows.
Afterwards, put the count that it names in the cluster file, or the next apply grows the pool again.

An external machine is drained, cleaned of k3s and the cluster's secrets, and revoked. The machine and its other data stay.`,
		Example:           "  hkctl node remove prod-general-2",
		ValidArgsFunction: a.completeNode,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("name at least one node")
			}
			return nil
		},
		RunE: a.withCluster(func(ctx context.Context, s *session, names []string) error {
			return a.removeNodes(ctx, s, names, yes, timeout)
		}),
	}
	yesFlag(cmd, &yes)
	timeoutFlag(cmd, &timeout, time.Hour)
	return cmd
}

func (a *app) removeNodes(ctx context.Context, s *session, names []string, yes bool, timeout time.Duration) error {
	planned, err := s.PlanShrink(ctx, &hkctlv1.PlanShrinkRequest{Nodes: names})
	if status.Code(err) == codes.Unimplemented {
		f := finding.UpdateUnfinished.Newf("the cluster's controller is too old to remove a chosen node")
		f.Fix = "Update it with `hkctl apply` first."
		return refuse(finding.List{f}.Err())
	} else if err != nil {
		return err
	}
	subject := strings.Join(names, ", ")
	a.log.Plan(s.cluster.Name, planned.GetPlan())
	a.log.Findings(planned.GetPlan().GetFindings())
	if err := a.confirm(ctx, yes, fmt.Sprintf("Remove %s from cluster %s?", subject, s.cluster.Name)); err != nil {
		return err
	}
	reply, err := s.Shrink(ctx, &hkctlv1.ShrinkRequest{Nodes: names, Approved: planned.GetPlan(), BaseRevision: planned.GetBaseRevision()})
	if err != nil {
		return err
	}
	sayCounts := func(out *display.Printer) {
		for _, pool := range slices.Sorted(maps.Keys(planned.GetCounts())) {
			out.Linef("Set `count: %d` for the pool %s in the cluster file, or the next apply grows it again.", planned.GetCounts()[pool], pool)
		}
	}
	last, err := a.awaitGoal(ctx, s, rolloutDone, reply.GetAttempt(), timeout)
	if err == nil {
		err = checkNodesLeft(last, names)
	}
	if err != nil {
		sayCounts(a.log) // The pool is smaller in the cluster's own copy of the file all the same.
		return err
	}
	document := struct {
		display.Status
		Counts map[string]uint32 `json:"counts"`
	}{display.StatusOf(last), map[string]uint32{}}
	maps.Copy(document.Counts, planned.GetCounts())
	return a.result(document, func(out *display.Printer) {
		out.Tonef(display.Good, "Done: %s removed.", subject)
		sayCounts(out)
	})
}
