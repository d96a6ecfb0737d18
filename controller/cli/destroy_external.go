package cli

import (
	"context"
	"slices"
	"time"

	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/config"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/operator/display"
	"github.com/hkctl/hkctl/controller/internal/operator/progress"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	// releaseLimit outlasts the controller's own limits for a drain and a cleaning.
	releaseLimit = 7 * time.Minute
	releaseTries = 5
)

// cleanByHand is all that is left to do once the cluster is gone, whose own secrets then open nothing.
const cleanByHand = "Run `hk-agent leave` on it as root."

// externalNodes returns a cluster's external nodes, and whether its controller said.
func externalNodes(ctx context.Context, s *session) (nodes []*hkctlv1.NodeStatus, known bool) {
	ctx, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	status, err := s.CurrentStatus(ctx)
	return slices.DeleteFunc(status.GetNodes(), func(n *hkctlv1.NodeStatus) bool { return !n.GetExternal() }), err == nil
}

// showExternal says what a destroy does to external machines, which Hetzner does not list.
// It returns them, and warnings about those that no controller can be asked to clean.
func (a *app) showExternal(ctx context.Context, name string, active []*session) (shown map[*session][]*hkctlv1.NodeStatus, left finding.List) {
	shown = map[*session][]*hkctlv1.NodeStatus{}
	for _, s := range active {
		nodes, known := externalNodes(ctx, s)
		if known {
			shown[s] = nodes
		}
		if len(nodes) == 0 {
			continue
		}
		a.log.Tonef(display.Strong, "It removes k3s, its data and the cluster's secrets from %s, and leaves all else there:", display.Count(len(nodes), "external machine"))
		var rows [][]display.Cell
		for _, n := range nodes {
			rows = append(rows, display.Row(display.Plain, n.GetName(), n.GetPublicIp()))
		}
		a.log.Table("  ", rows)
	}
	file, err := config.Lenient(a.path(a.file))
	if len(shown) > 0 || err != nil || file.Name != name {
		return shown, nil
	}
	for _, pool := range file.ExternalPools() {
		f := finding.MachineNotClean.Newf("no controller answers, so each machine of the external pool %s may still have k3s, its pods and their data, the cluster's secrets and the agent", pool.Name)
		f.Fix, left = "Run `hk-agent leave` on each as root.", append(left, f)
	}
	a.log.Findings(left)
	return shown, left
}

// releaseExternal has a frozen cluster's controller clean its external machines, and returns what may be left on them.
func releaseExternal(ctx context.Context, s *session, nodes []*hkctlv1.NodeStatus, tracker *progress.Tracker) (left finding.List) {
	limit := answerLimit // With no node, it only names the machines that earlier removals could not clean.
	if len(nodes) > 0 {
		limit = releaseLimit
		tracker.Step("draining and cleaning %s, for at most %s", display.Count(len(nodes), "external machine"), display.Duration(limit))
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	reply, err := s.ReleaseMachines(ctx, &hkctlv1.ReleaseMachinesRequest{})
	// Once the control planes are deleted there is no second chance, so a restart of the controller is waited out.
	for tries := 1; err != nil && len(nodes) > 0 && tries < releaseTries && sleep.For(ctx, answerLimit); tries++ {
		freeze(ctx, s)
		reply, err = s.ReleaseMachines(ctx, &hkctlv1.ReleaseMachinesRequest{})
	}
	for _, remnant := range reply.GetRemnants() {
		left = append(left, finding.LeftOn(remnant))
	}
	for _, n := range nodes {
		if err != nil {
			f := finding.MachineNotClean.Newf("%s (%s) may still have k3s and the cluster's secrets, since the controller did not finish: %v", n.GetName(), n.GetPublicIp(), err)
			left = append(left, f)
		}
	}
	for _, f := range left {
		f.Fix = cleanByHand
	}
	return left
}
