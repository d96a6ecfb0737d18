package watch

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

func (w *Watch) approved(l Loss, approvals []approval) bool {
	approvals = slices.DeleteFunc(slices.Clone(approvals), func(a approval) bool { return a.void || a.began.After(l.At) })
	if slices.ContainsFunc(approvals, func(a approval) bool { return !a.until.Before(l.since) && w.covers(a, l) }) {
		return true
	}
	if l.goesWith != 0 {
		return w.approved(Loss{Kind: Server, ID: strconv.FormatInt(l.goesWith, 10), resource: l.goesWith, At: l.At}, approvals)
	}
	if l.Kind == BoundVolume { // No plan comes before unattended work.
		return slices.ContainsFunc(slices.Collect(maps.Values(w.resources)), func(h *history) bool {
			return slices.Contains(h.names, l.object.Node) && granted(h, approvals)
		})
	}
	return l.Kind == Server && granted(w.historyOf(l.resource), approvals)
}

func (w *Watch) covers(a approval, l Loss) bool {
	var h *history
	if l.resource != 0 {
		h = w.historyOf(l.resource)
	}
	if a.is("destroy") {
		return h != nil && destroys(a, h, l)
	}
	deletion := h != nil && string(l.Kind) == word(h.kind)
	if deletion && a.byName && a.is("node") { // It printed no plan, but the operator named the nodes.
		return slices.ContainsFunc(h.names, func(name string) bool { return slices.Contains(a.words, name) })
	}
	// A plan can name a load balancer that is yet to be made only by its Service.
	if deletion && h.made.at.After(a.began) && slices.ContainsFunc(a.shown, func(s shown) bool { return s.loss == "object "+h.labels["hcloud-ccm/service-uid"] }) {
		return true
	}
	return slices.ContainsFunc(a.shown, func(s shown) bool { return s.is(l) || deletion && (a.byName || s.unnamed) && s.deletes(h) })
}

// destroys reports whether a confirmed destroy covers the loss of a resource, or of a part of it.
func destroys(a approval, h *history, l Loss) bool {
	if l.At.After(a.until) || l.Kind == Protection && !a.has("--lift-protection") || l.Kind == Volume && !a.has("--volumes") {
		return false
	}
	// It cannot list what the cluster makes meanwhile, or what Hetzner hides.
	unlisted := h.made.at.After(a.began) || slices.ContainsFunc(h.withheldAt, func(at time.Time) bool { return !at.Before(a.began) && !at.After(l.At) })
	return unlisted && !h.isStrangers() || slices.ContainsFunc(a.shown, func(s shown) bool { return s.names(h) })
}

// granted reports whether the file in force lets a server be deleted unattended.
func granted(server *history, approvals []approval) bool {
	group := server.labels["hcloud/node-group"]
	for _, a := range slices.Backward(approvals) {
		if file := a.file; a.is("apply") && len(server.names) > 0 && strings.HasPrefix(server.names[0], file.Name+"-") {
			for _, pool := range file.Workers {
				if pool.Autoscale != nil && strings.HasPrefix(group, file.Name+"-"+pool.Name+"-") ||
					file.Rollout.ReplaceDeadWorkers.Enabled && server.harmed && server.labels["hkctl/pool"] == pool.Name {
					return true
				}
			}
			return false
		}
	}
	return false
}
