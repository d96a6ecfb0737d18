package cli

import (
	"context"
	"slices"
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/config"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/operator/display"
	"github.com/hkctl/hkctl/controller/internal/operator/progress"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// releaseLimit outlasts the controller's own limits for a drain and a cleaning.
const releaseLimit = 7 * time.Minute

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
// It returns the warnings about those that no controller can be asked to clean.
func (a *app) showExternal(ctx context.Context, name string, active []*session) (left finding.List) {
	asked := false
	for _, s := range active {
		nodes, known := externalNodes(ctx, s)
		if asked = asked || known; len(nodes) == 0 {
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
	if asked || err != nil || file.Name != name {
		return nil
	}
	for _, pool := range file.ExternalPools() {
		f := finding.MachineNotClean.Newf("no controller answers, so each machine of the external pool %s keeps k3s, its pods and their data, the cluster's secrets and the agent", pool.Name)
		f.Fix, left = "Run `hk-agent leave` on each as root.", append(left, f)
	}
	a.log.Findings(left)
	return left
}

// releaseExternal has a frozen cluster's controller clean its external machines, and returns what may be left on them.
func releaseExternal(ctx context.Context, s *session, tracker *progress.Tracker) (left finding.List) {
	nodes, _ := externalNodes(ctx, s)
	if len(nodes) > 0 {
		tracker.Step("draining and cleaning %s, for at most %s", display.Count(len(nodes), "external machine"), display.Duration(releaseLimit))
	}
	limit := releaseLimit
	if len(nodes) == 0 {
		limit = answerLimit // It only names the machines that earlier removals could not clean.
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	reply, err := s.ReleaseMachines(ctx, &hkctlv1.ReleaseMachinesRequest{})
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
