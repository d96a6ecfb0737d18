package api

import (
	"context"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/workflow/rollout"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func (s *clusterService) RolloutStatus(context.Context, *hkctlv1.RolloutStatusRequest) (*hkctlv1.RolloutStatusResponse, error) {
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
	return reply, nil
}

func (s *clusterService) PauseRollout(ctx context.Context, in *hkctlv1.PauseRolloutRequest) (*hkctlv1.PauseRolloutResponse, error) {
	attempt, err := rollout.Pause(ctx, s.Shared, callerOf(ctx).name, in.GetPaused())
	return &hkctlv1.PauseRolloutResponse{Attempt: attempt}, err
}

func (s *clusterService) QueueTasks(ctx context.Context, in *hkctlv1.QueueTasksRequest) (*hkctlv1.QueueTasksResponse, error) {
	var nodes []*hkctlv1.NodeRecord
	for _, name := range in.GetNodes() {
		n, err := s.node(name)
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, n)
	}
	if in.GetAll() && in.GetKind() != hkctlv1.TaskKind_TASK_KIND_REMOVE {
		nodes = slices.DeleteFunc(slices.Clone(s.Store.View().SortedNodes()), func(n *hkctlv1.NodeRecord) bool {
			return !node.HasJoined(n) || node.IsGone(n) || node.IsLeaving(n)
		})
	}
	if len(nodes) == 0 {
		return nil, status.Error(codes.InvalidArgument, "the request names no node")
	}
	attempt, err := rollout.Queue(ctx, s.Shared, callerOf(ctx).name, in.GetKind(), nodes)
	return &hkctlv1.QueueTasksResponse{Attempt: attempt}, err
}
