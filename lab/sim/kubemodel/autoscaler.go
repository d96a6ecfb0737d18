package kubemodel

import (
	"context"
	"slices"
	"time"

	"github.com/hkctl/hkctl/controller/kube"
	"github.com/hkctl/hkctl/lab/autoscaler"
)

const (
	// scanInterval is how long the autoscaler trusts its list of servers.
	scanInterval = time.Minute
	// pendingFor is how long a pod waits before the autoscaler's loop comes round to it.
	pendingFor = 10 * time.Second
)

// scaler is cluster-autoscaler's pod. No pod of the model asks for room, so it keeps each
// node group at its minimum, and gives an empty group one server for a pod that fits nowhere else.
type scaler struct {
	cluster  *Cluster
	run      program
	provider *autoscaler.Provider
	scanned  time.Time
	// wantedSince is when a pod began to wait for an empty group.
	wantedSince time.Time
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
	s.scaleFromZero(ctx)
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

func (s *scaler) scaleFromZero(ctx context.Context) {
	i := slices.IndexFunc(s.provider.Groups, s.wanted)
	if i < 0 || s.wantedSince.IsZero() {
		if s.wantedSince = (time.Time{}); i >= 0 {
			s.wantedSince = time.Now()
		}
		return
	}
	if time.Since(s.wantedSince) < pendingFor {
		return
	}
	s.wantedSince = time.Now()
	if servers, err := s.provider.Servers(ctx, s.provider.Groups[i]); err == nil && len(servers) == 0 {
		_, _ = s.provider.Resize(ctx, s.provider.Groups[i], 1) // The pod still waits, so it is tried again.
	}
}

// wanted reports whether a workload would fit the group's node, and no node that exists.
func (s *scaler) wanted(group autoscaler.Group) (wanted bool) {
	template := s.provider.Template(group)
	expected := kube.Node{Labels: template.Labels}
	for _, taint := range template.Taints {
		expected.Taints = append(expected.Taints, kube.Taint(taint))
	}
	s.cluster.read(func() {
		for _, w := range s.cluster.Workloads {
			homeless := len(w.Pods) > 0 && !slices.ContainsFunc(w.Pods, func(p *pod) bool { return p.Node != "" })
			wanted = wanted || group.Max > 0 && homeless && s.cluster.misfit(w, expected) == ""
		}
	})
	return wanted
}
