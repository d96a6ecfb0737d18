package rollout

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/kube"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	// Less than a day, so that a daily window is never just missed.
	osUpdatesEvery = 20 * time.Hour
	osUpdateLimit  = 45 * time.Minute
	// osStaleAfter is a month, the usual interval of those who update by hand.
	osStaleAfter = 30 * day
	// The agent looks for the reboot flag on a timer of its own.
	rebootFlagWithin = 6 * time.Second
	// staleNodesNamed bounds the evidence of the warning.
	staleNodesNamed = 10
)

// whyNotUpdated says what keeps a node from unattended OS updates, or nothing.
func whyNotUpdated(w clusterstate.World, n *hkctlv1.NodeRecord) string {
	pool, _ := w.Spec.Pool(n.GetPool())
	sameRole := func(other *hkctlv1.NodeRecord) bool { return other != n && other.GetRole() == n.GetRole() }
	switch setting := w.Spec.Rollout.OSUpdates; {
	case setting == spec.On:
		return ""
	case setting == spec.Off, !record.KnowsOSUpdateDefault(w.Record):
		return "`rollout.os_updates` is off"
	case w.Spec.OSOf(pool).Stock():
		return "its system cannot roll an update back"
	case !slices.ContainsFunc(w.SortedNodes(), sameRole):
		return "no other node has its role"
	case len(pool.Volumes) > 0 || len(n.GetServer().GetFloatingIps()) > 0:
		return "no other node has its volumes or floating IP"
	case node.RunsK3s(n) && !w.Spec.Rollout.Drain.On():
		return "`rollout.drain` is off, so a reboot would stop its pods"
	case node.RunsK3s(n) && !podsFitElsewhere(w, n.GetName()):
		return "no other node could take its pods"
	}
	return ""
}

func osUpdatesDue(w clusterstate.World) []*hkctlv1.Task {
	if !w.Spec.Rollout.Window.Open(w.Now) || w.Now.Sub(w.GetRollout().GetOsUpdatesQueuedAt().AsTime()) < osUpdatesEvery {
		return nil
	}
	// A node that is down may be the second that another relies on.
	if w.Spec.Rollout.OSUpdates == spec.Unset && slices.ContainsFunc(w.SortedNodes(), func(n *hkctlv1.NodeRecord) bool { return !w.UpWithAgent(n) }) {
		return nil
	}
	var tasks []*hkctlv1.Task
	for _, n := range w.SortedNodes() {
		// A new cluster is left alone on its first day.
		if hasNoTask(w, n) && w.Now.Sub(node.JoinedAt(n)) > osUpdatesEvery && whyNotUpdated(w, n) == "" {
			tasks = append(tasks, &hkctlv1.Task{Node: n.GetName(), Kind: updateOS, Unattended: true, Change: osChange(n, w.Now)})
		}
	}
	return tasks
}

func osChange(node *hkctlv1.NodeRecord, now time.Time) string {
	return fmt.Sprintf("OS update of %s on %s", now.UTC().Format(time.RFC3339), node.GetPool())
}

// waitingForUpdates warns of the nodes that unattended updates have passed by.
func waitingForUpdates(w clusterstate.World) finding.List {
	var names, evidence []string
	for _, n := range w.SortedNodes() {
		updated := node.JoinedAt(n)
		if n.GetOsUpdatedAt() != nil {
			updated = n.GetOsUpdatedAt().AsTime()
		}
		stale, pending := w.Now.Sub(updated) > osStaleAfter, w.Agents[n.GetName()].Health.GetRebootNeeded()
		if !stale && !pending || !hasNoTask(w, n) {
			continue
		}
		why := whyNotUpdated(w, n)
		if why == "" && !stale {
			continue // The next round reboots it.
		} else if why == "" {
			why = "it holds a local volume, another node is down, or the rollout is stopped"
		}
		names, evidence = append(names, n.GetName()), append(evidence, n.GetName()+": "+why)
	}
	if len(names) == 0 {
		return nil
	}
	f := finding.OSUpdatesWaiting.Newf("%d nodes wait for OS updates", len(names))
	if len(names) == 1 {
		f.Message, f.Node = names[0]+" waits for OS updates", names[0]
	}
	f.Evidence = evidence[:min(len(evidence), staleNodesNamed)]
	return finding.List{f}
}

// passesOver reports whether an unattended update leaves the node alone after all.
func (w work) passesOver(ctx context.Context) (passes bool, err error) {
	world := w.World()
	if n := world.Node(w.name); !world.Agents[w.name].Connected || whyNotUpdated(world, n) != "" {
		return true, nil
	} else if world.Spec.Rollout.OSUpdates.On() || !node.RunsK3s(n) {
		return false, nil
	}
	err = w.withKubernetes(ctx, func(cluster kube.Cluster) error {
		volumes, err := cluster.LocalVolumes(ctx)
		passes = slices.ContainsFunc(volumes, func(volume kube.LocalVolume) bool { return slices.Contains(volume.Nodes, w.name) })
		return err
	})
	return passes, err
}

func (w work) installOSUpdate(ctx context.Context) error {
	if w.task.GetUnattended() {
		if passes, err := w.passesOver(ctx); err != nil {
			return err
		} else if passes {
			return errNothingToDo
		}
	}
	update := &hkctlv1.Operation{Action: &hkctlv1.Operation_UpdateOs{UpdateOs: &hkctlv1.UpdateOS{}}}
	if err := w.operate(ctx, "update", "installing OS updates", osUpdateLimit, update); err != nil {
		return err
	}
	if err := w.Store.UpdateNode(ctx, w.name, func(n *hkctlv1.NodeRecord) { node.NoteOSUpdate(n, time.Now()) }); err != nil {
		return err
	}
	overdue, err := w.await(ctx, rebootFlagWithin, func(world clusterstate.World, _ *hkctlv1.NodeRecord) (string, error) {
		if world.Agents[w.name].Health.GetRebootNeeded() {
			return "", nil
		}
		return "word on whether it needs a reboot", nil
	})
	if err == nil && overdue != "" {
		return errNothingToDo
	}
	return err
}

func (w work) rollBackOS(ctx context.Context) error {
	rollBack := &hkctlv1.Operation{Action: &hkctlv1.Operation_RollBackOs{RollBackOs: &hkctlv1.RollBackOS{}}}
	if err := w.operate(ctx, "rollback", "rolling the OS back", w.bootTimeout(), rollBack); err != nil {
		return err
	}
	return w.rebootAs(ctx, "reboot-back")
}
