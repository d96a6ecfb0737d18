package progress

import (
	"fmt"
	"maps"
	"slices"

	"github.com/hkctl/hkctl/controller/internal/operator/display"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// fewNodes is the most nodes of one phase that get a line each.
const fewNodes = 5

// changes returns a line for what differs between two statuses. With no earlier one, what is ready is no news.
func changes(before, after *hkctlv1.ClusterStatus) []string {
	was := map[string]hkctlv1.Phase{}
	for _, node := range before.GetNodes() {
		was[node.GetName()] = node.GetPhase()
	}
	var moved []*hkctlv1.NodeStatus
	for _, node := range after.GetNodes() {
		if isNews(was[node.GetName()], node, before == nil) {
			moved = append(moved, node)
		}
		delete(was, node.GetName())
	}
	var lines []string
	for _, group := range byPhase(moved) {
		phase := display.Word(group[0].GetPhase())
		if len(group) > fewNodes {
			lines = append(lines, fmt.Sprintf("%d nodes: %s", len(group), phase))
			continue
		}
		for _, node := range group {
			lines = append(lines, withDetail(node.GetName()+": "+phase, node.GetDetail()))
		}
	}
	if len(was) > 0 {
		lines = append(lines, display.Some(slices.Sorted(maps.Keys(was)), fewNodes, ", ")+": gone")
	}
	for _, addon := range after.GetAddons() {
		wasReady := slices.ContainsFunc(before.GetAddons(), func(a *hkctlv1.AddonStatus) bool { return a.GetName() == addon.GetName() && a.GetReady() })
		if before != nil && addon.GetReady() && !wasReady {
			lines = append(lines, "add-on "+addon.GetName()+": ready")
		}
	}
	return lines
}

// isNews leaves out that a controller has lost sight of a node for a moment, and found it as it was.
func isNews(was hkctlv1.Phase, node *hkctlv1.NodeStatus, first bool) bool {
	switch now := node.GetPhase(); {
	case now == was, now == hkctlv1.Phase_PHASE_UNKNOWN:
		return false
	case was == hkctlv1.Phase_PHASE_UNKNOWN:
		return now != hkctlv1.Phase_PHASE_READY && !node.GetQueued()
	default:
		return !first || now != hkctlv1.Phase_PHASE_READY
	}
}

func withDetail(text, detail string) string {
	if detail == "" {
		return text
	}
	return text + " (" + detail + ")"
}

// byPhase groups nodes, in the order of the phases.
func byPhase(nodes []*hkctlv1.NodeStatus) [][]*hkctlv1.NodeStatus {
	groups := map[hkctlv1.Phase][]*hkctlv1.NodeStatus{}
	for _, node := range nodes {
		groups[node.GetPhase()] = append(groups[node.GetPhase()], node)
	}
	var ordered [][]*hkctlv1.NodeStatus
	for _, phase := range slices.Sorted(maps.Keys(groups)) {
		ordered = append(ordered, groups[phase])
	}
	return ordered
}
