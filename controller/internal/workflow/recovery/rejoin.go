package recovery

import (
	"context"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/controller/internal/adapter/core"
	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/nodespec"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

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
			node.JoinedAt, node.Voting = nil, false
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
	if server := r.Fleet.Server(node); server != nil && server.Status == hetznerdata.StatusOff {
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
		if err := provision.PowerOn(ctx, r.Env.Cloud(), node.GetServer().GetId()); err != nil {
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
