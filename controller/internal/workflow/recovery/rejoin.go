package recovery

import (
	"context"
	"slices"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/nodespec"
	"github.com/hkctl/hkctl/controller/internal/model/taskqueue"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// joinedAfterBackup reports whether the restored cluster has never seen a node. It
// will get another pod range, and only a reboot rids its bridge of the old one.
func joinedAfterBackup(state *hkctlv1.Recovery, n *hkctlv1.NodeRecord) bool {
	return state.GetBackupTime() != nil && node.JoinedAfter(n, state.GetBackupTime().AsTime())
}

func rebootOperation(recovery string) *hkctlv1.Operation {
	return &hkctlv1.Operation{Id: operationID(recovery, "reboot"), Action: &hkctlv1.Operation_Reboot{Reboot: &hkctlv1.Reboot{}}}
}

// recallNodes edits the record so that every node returns to the new etcd, of which only self is a member.
func recallNodes(r *hkctlv1.Record, self string) {
	state := r.GetRecovery()
	for name, n := range r.GetNodes() {
		reboots := joinedAfterBackup(state, n)
		switch {
		case name == self:
			continue
		case node.IsGone(n) && (node.IsControlPlane(n) || state.GetRebuilt()):
			node.Forget(r, name) // Its pool orders another.
			continue
		case node.IsGone(n) || !node.RunsK3s(n) || !node.HasEnrolled(n) && !node.AwaitsKey(n):
			continue
		case node.IsControlPlane(n):
			node.LeaveEtcd(n)
			node.Ask(n, &hkctlv1.Operation{
				Id: operationID(state.GetId(), "wipe"), Action: &hkctlv1.Operation_WipeEtcd{WipeEtcd: &hkctlv1.WipeEtcd{}},
			})
		case !reboots:
			// Its watches are ahead of the restored data, and the servers that it remembers may be gone. Its pods keep running.
			node.Ask(n, nodespec.RestartK3s(operationID(state.GetId(), "restart"), n))
		}
		if reboots {
			node.Ask(n, rebootOperation(state.GetId()))
		}
	}
	taskqueue.DropControlPlanes(r)
}

// rejoin sets the other control planes' data aside. Those that were powered off
// come up one at a time, since two might form a quorum of the etcd of before.
func (r *run) rejoin(ctx context.Context) error {
	before := r.World()
	// One that was powered on before this controller restarted must be wiped before another is powered on.
	on, off := slices.DeleteFunc(r.others(before), before.IsOff), slices.DeleteFunc(r.others(before), func(n *hkctlv1.NodeRecord) bool { return !before.IsOff(n) })
	for _, node := range slices.Concat(on, off) {
		if err := r.wipe(ctx, node); err != nil {
			return err
		}
	}
	w := r.World()
	err := r.update(ctx, func(next *hkctlv1.Record) {
		release(next, w)
		next.Recovery.Step = stepDone
	})
	if err == nil {
		r.Events.Infof("recovered", r.self, "etcd runs again on %s, and revision %d is in force", r.self, w.Current().GetNumber())
	}
	return err
}

func (r *run) wipe(ctx context.Context, n *hkctlv1.NodeRecord) error {
	name := n.GetName()
	wiped := func(w clusterstate.World) bool {
		done, _ := answered(n, w.Agents[name])
		return done || node.IsGone(w.Node(name))
	}
	if w := r.World(); !wiped(w) && !w.Agents[name].Connected {
		r.say("powering on %s", name)
		if err := r.Machines.Unfence(ctx, n); err != nil {
			r.Log.Warn("a control plane stays as it is", "node", name, "err", err)
			return ctx.Err()
		}
	}
	r.say("waiting up to %s for %s to set its old data aside", r.bootTimeout(), name)
	if held, err := r.await(ctx, r.bootTimeout(), wiped); held || err != nil || r.Observed.Agent(name).Connected {
		return err
	}
	return r.fence(ctx, n)
}
