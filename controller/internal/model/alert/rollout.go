package alert

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// NoteTasks adds the nodes that a rollout works on to the state, and reports whether it changed.
// A task may be shorter than the time between two steps, so this is for every version of the record.
func NoteTasks(state *hkctlv1.Alerts, r *hkctlv1.Record) (changed bool) {
	for _, task := range r.GetRollout().GetTasks() {
		// What the autoscaler gives back is no news.
		routine := task.GetKind() == hkctlv1.TaskKind_TASK_KIND_REMOVE && node.IsAutoscaled(r.GetNodes()[task.GetNode()])
		if routine || slices.Contains(state.GetRollout().GetNodes(), task.GetNode()) {
			continue
		}
		if state.Rollout == nil {
			state.Rollout = &hkctlv1.WatchedRollout{CancelledAttempt: r.GetRollout().GetCancellation().GetAttempt()}
		}
		state.Rollout.Nodes, changed = append(state.Rollout.Nodes, task.GetNode()), true
	}
	return changed
}

// followRollout tells of a rollout's end. One that a failure or a pause stops has a finding, and has not ended.
func (t *Tracker) followRollout(l *look) bool {
	watched, rollout := l.state.GetRollout(), l.Record.GetRollout()
	if watched == nil || len(rollout.GetTasks()) > 0 || rollout.GetHalt() != nil || l.RolloutPending() {
		t.idleSince = time.Time{}
		return false
	}
	if t.idleSince = cmp.Or(t.idleSince, l.Now); l.Now.Sub(t.idleSince) < clearAfter {
		return false
	}
	l.state.Rollout = nil
	current, nodes := record.Current(l.Record), slices.Sorted(slices.Values(watched.GetNodes()))
	notice := &hkctlv1.Notice{
		Kind: hkctlv1.NoticeKind_NOTICE_KIND_ROLLOUT_FINISHED, Nodes: nodes[:min(len(nodes), maxNodes)], NodeCount: uint32(len(nodes)),
		Finding: &hkctlv1.Finding{
			Severity: hkctlv1.Severity_SEVERITY_INFO,
			Message:  fmt.Sprintf("the rollout has finished, at revision %d with k3s %s", current.GetNumber(), current.GetK3S().GetVersion()),
		},
	}
	switch cancellation := rollout.GetCancellation(); {
	case cancellation == nil, cancellation.GetAttempt() == watched.GetCancelledAttempt():
	case l.Findings.Has(finding.RolloutCancelled):
		return true
	default:
		notice.Kind, notice.Finding.Message = hkctlv1.NoticeKind_NOTICE_KIND_ROLLOUT_STOPPED, cancellation.GetAuthor()+" cancelled the rollout"
	}
	return (&batch{notices: []*hkctlv1.Notice{notice}}).post(l.state, l.Now)
}
