package kubemodel

import (
	"context"
	"time"

	"github.com/hkctl/hkctl/lab/autoscaler"
)

// scanInterval is how long the autoscaler trusts its list of servers.
const scanInterval = time.Minute

// scaler is cluster-autoscaler's pod. No pod of the model asks for room, so all
// that it does is keep each node group at its minimum.
type scaler struct {
	cluster  *Cluster
	run      program
	provider *autoscaler.Provider
	scanned  time.Time
}

func (s *scaler) step(ctx context.Context) {
	run, ok := s.cluster.findProgram(roleAutoscaler)
	if !ok {
		return
	}
	if !run.sameRun(s.run) {
		provider, err := autoscaler.Start(ctx, run.secret, run.machine.Transport())
		if !s.cluster.started(run, err, func(err error) string { return "Failed to create Hetzner manager: " + err.Error() }) {
			return
		}
		s.run, s.provider, s.scanned = run, provider, time.Time{}
	}
	if time.Since(s.scanned) < scanInterval {
		return
	}
	s.scanned = time.Now()
	for _, group := range s.provider.Groups {
		if group.Min == 0 {
			continue
		}
		if servers, err := s.provider.Servers(ctx, group); err == nil && len(servers) < group.Min {
			_, _ = s.provider.Resize(ctx, group, group.Min) // The next scan tries again.
		}
	}
}
