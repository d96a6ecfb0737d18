package recovery

import (
	"context"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/adapter/core"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Tend looks after the nodes that were away when a recovery ended, until the context ends. Only the active controller runs it.
func (m *Manager) Tend(ctx context.Context) {
	defer m.Env.Live.Withdraw(Source)
	m.Env.Loop(ctx, func(w core.World) {
		report, due := observed.Report{Attempt: w.GetAttempt()}, false
		for _, node := range w.SortedNodes() {
			name, agent := node.GetName(), w.Agents[node.GetName()]
			switch done, failure := answered(node, agent); {
			case w.Recovering():
			case releasable(node, agent), node.GetDetached() && node.GetJoinedAt() != nil && w.GetRecovery() != nil:
				due = true
			case node.GetHold() == hold && !node.GetRetiring() && (failure != "" || !agent.Connected):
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
			err := m.Env.Store.Update(ctx, func(r *hkctlv1.Record) error {
				if r.GetRecovery().GetStep() == stepDone {
					release(r, w)
				}
				return nil
			})
			report.Findings = append(report.Findings, finding.Explain(err, finding.RecordUnsaved)...)
		}
		m.Env.Live.Report(Source, report)
	})
}

// release drops the operations that nodes have finished, and lets the wiped control planes join.
func release(r *hkctlv1.Record, w core.World) {
	for name, node := range r.GetNodes() {
		// Until a new server has joined, only this lets its k3s run with no other to join.
		node.Detached = node.GetDetached() && node.GetJoinedAt() == nil
		if releasable(node, w.Agents[name]) {
			core.DropOperations(node, operationPrefix)
			switch {
			case node.GetHold() != hold:
			case node.GetRetiring():
				node.Hold = "its removal"
			default:
				node.Hold = ""
			}
		}
	}
}

func releasable(node *hkctlv1.NodeRecord, agent observed.Agent) bool {
	done, failure := answered(node, agent)
	if node.GetHold() == hold {
		return done && failure == ""
	}
	return done && slices.ContainsFunc(node.GetOperations(), func(o *hkctlv1.Operation) bool { return strings.HasPrefix(o.GetId(), operationPrefix) })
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
