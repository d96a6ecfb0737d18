package api

import (
	"context"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// AllowReset leaves the reset to hkctl, since the server may be this controller's own.
func (s *clusterService) AllowReset(ctx context.Context, in *hkctlv1.AllowResetRequest) (*hkctlv1.AllowResetResponse, error) {
	n, err := s.node(in.GetNode())
	if err != nil {
		return nil, err
	}
	name, actor, w := n.GetName(), callerOf(ctx).name, s.World()
	switch {
	case !node.HasMachine(n):
		f := finding.ResetRefused.Newf("%s has no server", name)
		f.Fix = "Run `hkctl apply`."
		return nil, finding.Refusal(f)
	case node.IsExternal(n):
		return s.resetExternal(ctx, w, n)
	case node.PhaseOf(n) == node.Held && w.IsOff(n):
		f := finding.ResetRefused.Newf("a recovery keeps %s powered off", name)
		f.Fix = "Let the recovery finish; it powers the server on."
		return nil, finding.Refusal(f)
	// With fewer than three members, any restart loses the quorum.
	case node.IsControlPlane(n) && len(w.Members()) >= 3 && w.UpWithAgent(n) && !w.QuorumSurvivesStop(n):
		return nil, finding.Refusal(finding.ResetRefused.Newf("%s works, and etcd would lose its quorum without it", name))
	}
	s.Shared.Events.Auditf(actor, "node-reset", name, "%s resets the server of %s", actor, name)
	return &hkctlv1.AllowResetResponse{ServerId: n.GetServer().GetId()}, nil
}
