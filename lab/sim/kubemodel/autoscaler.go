package kubemodel

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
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
// node group at its minimum, and makes one server for a pod that fits nowhere else, in the first group that can.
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
	s.provider.Quotas, s.provider.Nodes = s.cluster.CapacityQuotas(), nil
	s.cluster.read(func() { s.provider.Nodes = slices.Collect(maps.Keys(s.cluster.Nodes)) })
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
	groups := slices.DeleteFunc(slices.Clone(s.provider.Groups), func(g autoscaler.Group) bool { return !s.wanted(g) })
	for _, group := range groups {
		if servers, err := s.provider.Servers(ctx, group); err != nil || len(servers) > 0 {
			return
		}
	}
	for _, group := range groups {
		// If all fail, the pod still waits, so they are tried again.
		if _, err := s.provider.Resize(ctx, group, 1); err == nil {
			return
		}
	}
}

// readQuotas takes them from the chart's extra objects. They count only with the flag, which came with 1.36.
func (r *rendered) readQuotas(data []byte) error {
	var v struct {
		Image struct {
			Tag string `json:"tag"`
		} `json:"image"`
		Args struct {
			Enabled bool `json:"capacity-quotas-enabled"`
		} `json:"extraArgs"`
		Objects []autoscaler.Quota `json:"extraObjects"`
	}
	if err := json.Unmarshal(data, &v); err != nil {
		return fmt.Errorf("values of the autoscaler's chart: %w", err)
	}
	if v.Args.Enabled && v.Image.Tag >= "v1.36" {
		r.quotas = slices.DeleteFunc(v.Objects, func(q autoscaler.Quota) bool { return q.Kind != "CapacityQuota" })
	}
	return nil
}

// CapacityQuotas returns those that the autoscaler honours.
func (c *Cluster) CapacityQuotas() (quotas []autoscaler.Quota) {
	c.read(func() {
		for _, r := range c.Releases {
			quotas = append(quotas, r.Quotas...)
		}
	})
	return quotas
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
