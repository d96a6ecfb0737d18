package api

import (
	"context"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func (s *clusterService) PlanShrink(ctx context.Context, in *hkctlv1.PlanShrinkRequest) (*hkctlv1.PlanShrinkResponse, error) {
	nodes, err := s.nodes(in.GetNodes())
	if err != nil {
		return nil, err
	}
	reply, err := s.Planner.PlanShrink(ctx, operatorOf(ctx), nodes)
	return reply, withClusterToken(err)
}

func (s *clusterService) Shrink(ctx context.Context, in *hkctlv1.ShrinkRequest) (*hkctlv1.ShrinkResponse, error) {
	nodes, err := s.nodes(in.GetNodes())
	if err != nil {
		return nil, err
	}
	reply, err := s.Planner.Shrink(ctx, operatorOf(ctx), nodes, in)
	return reply, withClusterToken(err)
}
