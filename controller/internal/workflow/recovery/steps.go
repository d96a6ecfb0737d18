package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	// reconnectLimit is how long agents have to find the new writer.
	reconnectLimit = 45 * time.Second
	// stopLimit outlasts systemd's 90 seconds for a unit that will not stop.
	stopLimit = 2 * time.Minute
	// resetLimit outlasts the agent's own limit, whose message is better.
	resetLimit = 20 * time.Minute
	// A reset is repeated, since a restart of the agent or the machine fails it.
	maxResets   = 3
	listLimit   = time.Minute
	journalTail = 8
)

func (r *run) others(w clusterstate.World) []*hkctlv1.NodeRecord {
	return slices.DeleteFunc(w.ControlPlanes(), func(n *hkctlv1.NodeRecord) bool { return n.GetName() == r.self })
}

// stopped reports whether a node's agent has taken the hold, which also keeps k3s from starting at a boot.
func stopped(agent observed.Agent) bool {
	unit := agent.K3s()
	return agent.Connected && node.Hold(unit.GetWaitingFor()) == node.HoldForRecovery && (unit.GetActiveState() == "inactive" || unit.GetActiveState() == "failed")
}

// stop leaves no etcd running: each control plane's agent says so, or its server is off.
func (r *run) stop(ctx context.Context) error {
	r.say("stopping k3s on every control plane")
	// Again, since a rollout may have had the last word as it ended.
	if err := r.update(ctx, holdAll); err != nil {
		return err
	}
	if err := r.observeMachines(ctx); err != nil {
		return err
	}
	// k3s does not start on a new server before that has its volumes.
	if r.Store.View().GetRecovery().GetRebuilt() {
		if err := r.Cloud.Configure(ctx, r.self); err != nil {
			return err
		}
	}
	began := time.Now()
	_, err := r.await(ctx, stopLimit, func(w clusterstate.World) bool {
		return !slices.ContainsFunc(r.others(w), func(n *hkctlv1.NodeRecord) bool {
			agent := w.Agents[n.GetName()]
			if agent.Connected {
				return !stopped(agent)
			}
			return node.HasEnrolled(n) && !w.IsOff(n) && w.Now.Sub(began) < reconnectLimit
		})
	})
	if err != nil {
		return err
	}
	w := r.World()
	for _, n := range r.others(w) {
		if node.HasEnrolled(n) && !stopped(w.Agents[n.GetName()]) {
			r.say("powering off %s, whose agent has not stopped k3s", n.GetName())
			if err := r.fence(ctx, n); err != nil {
				return err
			}
		}
	}
	r.say("waiting up to %s for its agent to stop k3s", r.bootTimeout())
	if held, err := r.await(ctx, r.bootTimeout(), func(w clusterstate.World) bool { return stopped(w.Agents[r.self]) }); err != nil {
		return err
	} else if !held {
		return r.overdue("its agent has not confirmed within %s that k3s is stopped", r.bootTimeout())
	}
	return r.update(ctx, func(next *hkctlv1.Record) {
		next.Recovery.Step = stepReset
		node.SetDetached(next.GetNodes()[r.self], true)
	})
}

// observeMachines learns which servers are gone. Only a new server cannot do without Hetzner.
func (r *run) observeMachines(ctx context.Context) error {
	limited, cancel := context.WithTimeout(ctx, listLimit)
	defer cancel()
	err := r.Machines.Observe(limited)
	w := r.World()
	if !w.GetRecovery().GetRebuilt() {
		return nil
	}
	if _, listed := w.Listing.Machines[r.self]; err != nil || !listed {
		return fmt.Errorf("find the server of %s at Hetzner: %w", r.self, cmp.Or(err, errors.New("the listing lacks it")))
	}
	servers := r.Cloud.All()
	return r.update(ctx, func(next *hkctlv1.Record) {
		node.TakeBack(next, w.Spec, servers, record.Current(next).GetNumber(), time.Now())
	})
}

func (r *run) reset(ctx context.Context) error {
	state := r.Store.View().GetRecovery()
	what := "resetting etcd to this node alone"
	if state.GetBackup() != "" {
		what = "restoring " + state.GetBackup()
	}
	r.say("%s", what)
	_, failure := r.Operate(ctx, r.self, &hkctlv1.Operation{
		Id:     operationID(r.id, fmt.Sprint("reset-", state.GetFailedResets())),
		Action: &hkctlv1.Operation_ResetEtcd{ResetEtcd: &hkctlv1.ResetEtcd{SnapshotSha256: state.GetSnapshotSha256()}},
	}, what, resetLimit)
	if failure != nil {
		result := r.Observed.Agent(r.self).Result(operationID(r.id, fmt.Sprint("reset-", state.GetFailedResets())))
		if result.GetState() != hkctlv1.OperationState_OPERATION_STATE_FAILED || state.GetFailedResets()+1 == maxResets {
			return failure
		}
		return r.update(ctx, func(next *hkctlv1.Record) { next.Recovery.FailedResets++ })
	}
	if joinedAfterBackup(state, r.Store.View().Node(r.self)) {
		r.say("rebooting, since it joined after the backup")
		if _, err := r.Operate(ctx, r.self, rebootOperation(r.id), "rebooting", 2*r.bootTimeout()); err != nil {
			return err
		}
	}
	return r.update(ctx, func(next *hkctlv1.Record) {
		own := next.GetNodes()[r.self]
		node.DropOperations(own, operationPrefix)
		// It is etcd's only member now, so it stays even if it was on its way out.
		node.CancelRemoval(own)
		node.Release(own)
		next.Recovery.Step, next.Recovery.SnapshotSha256 = stepStart, ""
	})
}

// start waits for the recorded cluster to answer, and for its Secret to name this
// writer: the one that came back may let any other controller lead from an old record.
func (r *run) start(ctx context.Context) error {
	limit, sequence := 2*r.bootTimeout(), r.Store.View().GetSequence()
	r.say("waiting up to %s for Kubernetes to answer", limit)
	swept := false
	held, err := r.await(ctx, limit, func(w clusterstate.World) bool {
		// At the API server's first answer, since the snapshot has the accounts of credentials that have ended since.
		swept = swept || w.Kubernetes.Cluster != nil && r.SweepAccounts(ctx) == nil
		return swept && w.Kubernetes.Up && w.Agents[r.self].K3sActive() && r.RecordIsShared(ctx, sequence)
	})
	if err != nil {
		return err
	} else if !held {
		return r.overdue("Kubernetes has not come back within %s", limit)
	}
	r.say("deleting the Node objects of servers that are gone")
	if err := r.deleteRemains(ctx); err != nil {
		return err
	}
	if r.Store.View().Quarantined() {
		r.say("cutting Kubernetes' ties to the earlier resources at Hetzner")
		if err := persist(ctx, "cut Kubernetes' ties to the earlier resources", r.cutTies); err != nil {
			return err
		}
	}
	return r.update(ctx, func(next *hkctlv1.Record) {
		recallNodes(next, r.self)
		next.Recovery.Step, next.Recovery.PreviousK3SServerPassword = stepRejoin, ""
	})
}

// overdue explains a wait that ran out with what is known of this node.
func (r *run) overdue(format string, args ...any) error {
	w := r.World()
	f := finding.RecoveryStopped.Newf(format, args...)
	for _, cause := range w.Evidence().OfNode(w.Node(r.self)) {
		f.Evidence = append(f.Evidence, cause.GetMessage())
	}
	if !w.Kubernetes.Up {
		f.Evidence = append(f.Evidence, w.Kubernetes.Error)
	}
	tail := w.Agents[r.self].Tail
	f.Evidence = append(f.Evidence, tail[max(len(tail)-journalTail, 0):]...)
	return finding.List{f}.Err()
}
