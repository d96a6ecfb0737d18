package recovery

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/controller/internal/core"
	"github.com/hkctl/hkctl/controller/internal/finding"
	"github.com/hkctl/hkctl/controller/internal/infra"
	"github.com/hkctl/hkctl/controller/internal/inventory"
	"github.com/hkctl/hkctl/controller/internal/live"
	"github.com/hkctl/hkctl/controller/internal/membership"
	"github.com/hkctl/hkctl/controller/internal/nodespec"
	"github.com/hkctl/hkctl/controller/internal/record"
	"github.com/hkctl/hkctl/controller/internal/sleep"
	"github.com/hkctl/hkctl/controller/kube"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const clearLimit = 2 * time.Minute

// clearAway deletes what the snapshot and the record still have of servers that are gone.
func (r *run) clearAway(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, clearLimit)
	defer cancel()
	for {
		err := r.deleteStaleNodes(ctx)
		if err == nil {
			break
		}
		if !sleep.For(ctx, core.Tick) {
			return fmt.Errorf("delete the Node objects of servers that are gone: %w", err)
		}
	}
	view := r.Env.Store.View()
	for _, node := range view.SortedNodes() {
		if record.IsControlPlane(node) && node.GetGone() && len(node.GetServer().GetFloatingIps()) > 0 {
			if err := infra.DeleteServer(ctx, r.Env.Cloud(), view.Spec, view.GetClusterId(), node); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *run) deleteStaleNodes(ctx context.Context) error {
	w := r.Env.World()
	if w.Kubernetes.Cluster == nil {
		return fmt.Errorf("the Kubernetes API does not answer: %s", w.Kubernetes.Error)
	}
	// Not the observed list, which may be from before the reset.
	var objects []kube.Node
	watching, listed := context.WithCancel(ctx)
	defer listed()
	_ = w.Kubernetes.Cluster.WatchNodes(watching, func(nodes []kube.Node) { objects = nodes; listed() }) // It ends only with its context.
	exists := map[string]bool{}
	for _, server := range r.Fleet.Servers() {
		exists[server.Name] = true
	}
	for _, object := range objects {
		node := w.Node(object.Name)
		departed := node == nil && !exists[object.Name] && (object.Annotations[membership.ManagedAnnotation] != "" || strings.HasPrefix(object.Name, w.GetName()+"-"))
		if object.Name != r.self && (departed || node.GetGone() || record.IsControlPlane(node) && node.GetRetiring()) {
			if err := w.Kubernetes.Cluster.DeleteNode(ctx, object.Name); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

// joinedAfterBackup reports whether the restored cluster has never seen a node. It
// will get another pod range, and only a reboot rids its bridge of the old one.
func joinedAfterBackup(state *hkctlv1.Recovery, node *hkctlv1.NodeRecord) bool {
	return state.GetBackupTime() != nil && node.GetJoinedAt() != nil && node.GetJoinedAt().AsTime().After(state.GetBackupTime().AsTime())
}

func rebootOperation(recovery string) *hkctlv1.Operation {
	return &hkctlv1.Operation{Id: operationID(recovery, "reboot"), Action: &hkctlv1.Operation_Reboot{Reboot: &hkctlv1.Reboot{}}}
}

// callBack edits the record so that every node returns to the new etcd, of which only self is a member.
func callBack(r *hkctlv1.Record, self string) {
	state := r.GetRecovery()
	for name, node := range r.GetNodes() {
		reboots := joinedAfterBackup(state, node)
		switch {
		case name == self:
			node.Retiring = false
			continue
		case record.IsControlPlane(node) && node.GetGone():
			delete(r.Nodes, name) // Its pool orders another.
			continue
		case node.GetGone() || !record.RunsK3s(node) || node.GetEnrolment() == nil && !node.GetReadmit():
			continue
		case record.IsControlPlane(node):
			node.JoinedAt = nil
			node.Operations = append(node.Operations, &hkctlv1.Operation{
				Id: operationID(state.GetId(), "wipe"), Action: &hkctlv1.Operation_WipeEtcd{WipeEtcd: &hkctlv1.WipeEtcd{}},
			})
		case !reboots:
			// Its watches are ahead of the restored data, and the servers that it remembers may be gone. Its pods keep running.
			node.Operations = append(node.Operations, &hkctlv1.Operation{
				Id:     operationID(state.GetId(), "restart"),
				Action: &hkctlv1.Operation_RestartUnit{RestartUnit: &hkctlv1.RestartUnit{Name: nodespec.K3sUnit(node)}},
			})
		}
		if reboots {
			node.Operations = append(node.Operations, rebootOperation(state.GetId()))
		}
	}
	if rollout := r.GetRollout(); rollout != nil {
		// What was being done to a control plane starts over, if it is still needed.
		void := func(t *hkctlv1.Task) bool {
			node := r.GetNodes()[t.GetNode()]
			return node == nil || record.IsControlPlane(node)
		}
		for _, task := range rollout.GetTasks() {
			if task.StepStartedAt = timestamppb.Now(); void(task) {
				core.DropOperations(r.GetNodes()[task.GetNode()], task.GetId())
			}
		}
		rollout.Tasks, rollout.Queue = slices.DeleteFunc(rollout.Tasks, void), slices.DeleteFunc(rollout.Queue, void)
	}
}

// answered reports whether a node has finished what a recovery asked of it, and the first failure among that.
func answered(node *hkctlv1.NodeRecord, agent live.Agent) (done bool, failure string) {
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

// rejoin sets the other control planes' data aside. Those that were powered off
// come up one at a time, since two might form a quorum of the etcd of before.
func (r *run) rejoin(ctx context.Context) error {
	nodes := r.others(r.Env.World())
	// One that was just powered on, before this controller restarted, must not get company.
	slices.SortStableFunc(nodes, func(a, b *hkctlv1.NodeRecord) int { return r.offRank(a) - r.offRank(b) })
	for _, node := range nodes {
		if err := r.wipe(ctx, node); err != nil {
			return err
		}
	}
	w := r.Env.World()
	err := r.update(ctx, func(next *hkctlv1.Record) {
		release(next, w)
		next.Recovery.Step = stepDone
	})
	if err == nil {
		r.Env.Events.Infof("recovered", r.self, "etcd runs again on %s, and revision %d is in force", r.self, w.Current().GetNumber())
	}
	return err
}

func (r *run) offRank(node *hkctlv1.NodeRecord) int {
	if server := r.Fleet.Server(node); server != nil && server.Status == inventory.StatusOff {
		return 1
	}
	return 0
}

func (r *run) wipe(ctx context.Context, node *hkctlv1.NodeRecord) error {
	name := node.GetName()
	wiped := func(w core.World) bool {
		done, _ := answered(node, w.Agents[name])
		return done || w.Node(name).GetGone()
	}
	if w := r.Env.World(); !wiped(w) && !w.Agents[name].Connected {
		r.say("powering on %s", name)
		if err := infra.PowerOn(ctx, r.Env.Cloud(), node.GetServer().GetId()); err != nil {
			r.Env.Log.Warn("a control plane stays as it is", "node", name, "err", err)
			return ctx.Err()
		}
	}
	r.say("waiting up to %s for %s to set its old data aside", r.bootTimeout(), name)
	if held, err := r.await(ctx, r.bootTimeout(), wiped); held || err != nil || r.Env.Live.Agent(name).Connected {
		return err
	}
	return r.powerOff(ctx, node)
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

func releasable(node *hkctlv1.NodeRecord, agent live.Agent) bool {
	done, failure := answered(node, agent)
	if node.GetHold() == hold {
		return done && failure == ""
	}
	return done && slices.ContainsFunc(node.GetOperations(), func(o *hkctlv1.Operation) bool { return strings.HasPrefix(o.GetId(), operationPrefix) })
}

// Tend looks after the nodes that were away when a recovery ended, until the context ends. Only the active controller runs it.
func (m *Manager) Tend(ctx context.Context) {
	defer m.Env.Live.Withdraw(Source)
	m.Env.Loop(ctx, func(w core.World) {
		report, due := live.Report{Attempt: w.GetAttempt()}, false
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
