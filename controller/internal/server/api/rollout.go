package api

import (
	"context"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/workflow/rollout"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func (s *clusterService) RolloutStatus(ctx context.Context, _ *hkctlv1.RolloutStatusRequest) (*hkctlv1.RolloutStatusResponse, error) {
	w := s.World()
	state := w.GetRollout()
	reply := &hkctlv1.RolloutStatusResponse{Paused: state.GetPaused(), Pending: rollout.Pending(w)}
	if state.GetHalt() != nil {
		reply.Halt = s.Redactor.Finding(state.GetHalt())
	}
	for _, task := range state.GetTasks() {
		task = proto.CloneOf(task)
		task.Failure = nil // It becomes the halt.
		reply.Running = append(reply.Running, task)
	}
	return forCaller(ctx, s, reply), nil
}

func (s *clusterService) PauseRollout(ctx context.Context, in *hkctlv1.PauseRolloutRequest) (*hkctlv1.PauseRolloutResponse, error) {
	attempt, err := rollout.Pause(ctx, s.Shared, callerOf(ctx).name, in.GetPaused())
	return &hkctlv1.PauseRolloutResponse{Attempt: attempt}, err
}

func (s *clusterService) CancelRollout(ctx context.Context, _ *hkctlv1.CancelRolloutRequest) (*hkctlv1.CancelRolloutResponse, error) {
	dropped, err := rollout.Cancel(ctx, s.Shared, callerOf(ctx).name)
	return &hkctlv1.CancelRolloutResponse{Dropped: dropped}, err
}

func (s *clusterService) nodes(names []string) (nodes []*hkctlv1.NodeRecord, err error) {
	for _, name := range names {
		n, err := s.node(name)
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, n)
	}
	return nodes, nil
}

func (s *clusterService) PlanRemoval(ctx context.Context, in *hkctlv1.PlanRemovalRequest) (*hkctlv1.PlanRemovalResponse, error) {
	nodes, err := s.nodes(in.GetNodes())
	if err != nil {
		return nil, err
	}
	if err := rollout.Refuse(s.Store.View(), hkctlv1.TaskKind_TASK_KIND_REMOVE, nodes); err != nil {
		return nil, err
	}
	planned, err := s.Planner.PlanRemoval(ctx, in.GetNodes()...)
	if refusals := finding.List(planned.GetFindings()); refusals.HasError() {
		return nil, finding.Refusal(refusals...)
	}
	return &hkctlv1.PlanRemovalResponse{Plan: planned}, withClusterToken(err)
}

// approvedRemoval looks again, and returns the removal's losses if the operator saw them all.
func (s *clusterService) approvedRemoval(ctx context.Context, in *hkctlv1.QueueTasksRequest) ([]*hkctlv1.Loss, error) {
	reply, err := s.PlanRemoval(ctx, &hkctlv1.PlanRemovalRequest{Nodes: in.GetNodes()})
	if err != nil {
		return nil, err
	}
	seen := loss.Approve(in.GetApprovedLosses()...)
	for _, change := range reply.GetPlan().GetChanges() {
		if change.GetDestructive() && !seen.Allows(change.GetLoss()) {
			f := finding.ApplyConflict.Newf("the removal would now delete the %s %s, which was not shown", change.GetKind(), change.GetName())
			f.Fix = "Run the command again."
			return nil, finding.Refusal(f)
		}
	}
	return loss.In(reply.GetPlan().GetChanges()), nil
}

func (s *clusterService) QueueTasks(ctx context.Context, in *hkctlv1.QueueTasksRequest) (*hkctlv1.QueueTasksResponse, error) {
	nodes, err := s.nodes(in.GetNodes())
	if err != nil {
		return nil, err
	}
	if in.GetAll() && in.GetKind() != hkctlv1.TaskKind_TASK_KIND_REMOVE {
		nodes = slices.DeleteFunc(slices.Clone(s.Store.View().SortedNodes()), func(n *hkctlv1.NodeRecord) bool {
			return !node.HasJoined(n) || node.IsGone(n) || node.IsLeaving(n)
		})
	}
	if len(nodes) == 0 {
		return nil, status.Error(codes.InvalidArgument, "the request names no node")
	}
	var approved []*hkctlv1.Loss
	if in.GetKind() == hkctlv1.TaskKind_TASK_KIND_REMOVE {
		if approved, err = s.approvedRemoval(ctx, in); err != nil {
			return nil, err
		}
	}
	attempt, err := rollout.Queue(ctx, s.Shared, callerOf(ctx).name, in.GetKind(), nodes, approved)
	return &hkctlv1.QueueTasksResponse{Attempt: attempt}, err
}
