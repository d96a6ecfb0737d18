package recovery

import (
	"context"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// AwaitLatecomers looks after the nodes that were away when a recovery ended, until the context ends. Only the active controller runs it.
func (m *Manager) AwaitLatecomers(ctx context.Context) {
	m.Reconcile(ctx, Source, func(w clusterstate.World) observed.Report {
		report, due := observed.Report{Attempt: w.GetAttempt()}, false
		for _, n := range w.SortedNodes() {
			name, agent := n.GetName(), w.Agents[n.GetName()]
			switch done, failure := answered(n, agent); {
			case w.Recovering():
			case w.GetRecovery() != nil && w.LacksPoolOf(n) && !node.IsLeaving(n):
				if _, known := w.Spec.Pool(n.GetPool()); known {
					due = true
				} else if w.GetRestored() {
					f := finding.PoolUnknown.Newf("%s is of the pool %s, which revision %d does not have", name, n.GetPool(), w.Current().GetNumber())
					f.Node = name
					report.Findings = append(report.Findings, f)
				}
			case releasable(n, agent), node.IsDetached(n) && node.HasJoined(n) && w.GetRecovery() != nil:
				due = true
			case node.PhaseOf(n) == node.Held && (failure != "" || !agent.Connected):
				f := finding.ControlPlaneFenced.Newf("%s still has etcd's data from before the recovery, and is kept out", name)
				if f.Node, f.Fix = name, finding.Fill(f.GetFix(), name, ""); failure != "" {
					f.Evidence = []string{failure}
				}
				report.Findings = append(report.Findings, f)
			case !done && agent.Connected:
				report.WaitingFor = []string{"nodes to return from the recovery"}
			}
		}
		if due {
			err := m.Store.Update(ctx, func(r *hkctlv1.Record) error {
				if r.GetRecovery().GetStep() == stepDone {
					release(r, w)
				}
				return nil
			})
			report.Findings = append(report.Findings, finding.Explain(err, finding.RecordUnsaved)...)
		}
		return report
	})
}

// release drops the operations that nodes have finished, and lets the wiped control planes join.
func release(r *hkctlv1.Record, w clusterstate.World) {
	for name, n := range r.GetNodes() {
		// Until a new server has joined, only this lets its k3s run with no other to join.
		if node.HasJoined(n) {
			node.SetDetached(n, false)
		}
		if _, known := w.Spec.Pool(n.GetPool()); known && w.LacksPoolOf(n) {
			node.Pin(n, w.Current().GetNumber())
		}
		if releasable(n, w.Agents[name]) {
			node.DropOperations(n, operationPrefix)
			node.Release(n)
		}
	}
}

func releasable(n *hkctlv1.NodeRecord, agent observed.Agent) bool {
	done, failure := answered(n, agent)
	if node.HoldOf(n) == node.HoldForRecovery && !node.IsGone(n) {
		return done && failure == ""
	}
	return done && node.HasOperation(n, operationPrefix)
}

// answered reports whether a node has finished what a recovery asked of it, and the first failure among that.
func answered(node *hkctlv1.NodeRecord, agent observed.Agent) (done bool, failure string) {
	for _, operation := range node.GetOperations() {
		if !strings.HasPrefix(operation.GetId(), operationPrefix) {
			continue
		}
		switch result := agent.Result(operation.GetId()); result.GetState() {
		case hkctlv1.OperationState_OPERATION_STATE_SUCCEEDED:
		case hkctlv1.OperationState_OPERATION_STATE_FAILED:
			return true, result.GetError()
		default:
			return false, ""
		}
	}
	return true, ""
}
