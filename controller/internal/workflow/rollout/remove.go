package rollout

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/room"
	"github.com/hkctl/hkctl/controller/kube"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// k3s removes a Node's etcd member when it gets the first annotation, and answers with the second.
const (
	removeMemberAnnotation  = "etcd.k3s.cattle.io/remove"
	memberRemovedAnnotation = "etcd.k3s.cattle.io/removed-node-name"
)

const stopLimit = 2 * time.Minute

func (w work) awaitReplacement(ctx context.Context) error {
	err := w.awaitGate(ctx, 3*w.bootTimeout(), func(world clusterstate.World, n *hkctlv1.NodeRecord) (string, error) {
		return missingReplacement(world, n), nil
	})
	if world := w.World(); err == nil && goesBeforeReplacement(world, world.Node(w.name)) {
		return w.CheckStock(ctx, world.Node(w.name))
	}
	return err
}

// goesBeforeReplacement reports whether a node that still serves is deleted to make room for its own replacement.
func goesBeforeReplacement(w clusterstate.World, n *hkctlv1.NodeRecord) bool {
	return node.HasJoined(n) && node.HasMachine(n) && w.Health(n) != node.Down && !node.SlotOf(w.Record, n).GetGivenUp() &&
		slices.ContainsFunc(w.Shortfalls(), func(short node.Shortfall) bool {
			return short.Pool.Name == n.GetPool() && room.For(short.Pool, w.Record, w.Spec) == 0
		})
}

// checkDeletable comes before the drain, so that a server which cannot be deleted stays in service.
func (w work) checkDeletable(ctx context.Context) error {
	// A control plane that has left etcd cannot come back, so a listing of some minutes ago will not do.
	if n := w.Store.View().Node(w.name); node.IsControlPlane(n) && node.HasMachine(n) {
		if err := w.Machines.Observe(ctx); err != nil {
			return err
		}
	}
	world := w.World()
	switch n := world.Node(w.name); {
	case !node.HasMachine(n):
		return nil
	case world.Listing.Machines[w.name].Protected:
		return finding.ResourceProtected.Errorf("the server of %s has delete protection", w.name)
	default:
		return node.CheckRelease(n, loss.ApprovedIn(world.Record))
	}
}

// missingReplacement names what must be up before a node that may still serve is removed, or returns "".
func missingReplacement(w clusterstate.World, n *hkctlv1.NodeRecord) string {
	if !node.HasJoined(n) || w.Health(n) == node.Down || !node.IsReplaceable(n) {
		return ""
	}
	if obstacle := w.NATObstacle(n); obstacle != "" {
		return obstacle
	}
	for _, other := range w.SortedNodes() {
		name := other.GetName()
		if other.GetRole() != n.GetRole() || node.HasJoined(other) || node.IsLeaving(other) || !node.IsStatic(other) || slices.Contains(w.Current().GetDeletableNodes(), name) {
			continue
		}
		if node.IsSecured(other) && w.Predecessor(other) != nil {
			continue // It starts with the public addresses of the one that it replaces.
		}
		agent := w.Agents[name]
		if prepared := joinsAfterPredecessor(w, other) && agent.Connected && len(agent.Health.GetProblems()) == 0 && agent.K3s() != nil; !prepared {
			return "the new server " + name
		}
	}
	if short := room.Shortfalls(w.Record, w.Spec); len(short) > 0 {
		return "a new server in the pool " + short[0].Pool.Name
	}
	return ""
}

// removeNode takes a node out of etcd, Hetzner and Kubernetes, in that order.
func (w work) removeNode(ctx context.Context) error {
	n := w.Store.View().Node(w.name)
	if n == nil {
		return nil
	}
	if node.IsControlPlane(n) && node.HasEnrolled(n) {
		if err := w.leaveEtcd(ctx); err != nil {
			return err
		}
	}
	w.say(w.name, "giving up its machine")
	if err := w.Machines.Release(ctx, n, loss.ApprovedIn(w.Store.View().Record)); err != nil {
		return err
	}
	if !node.RunsK3s(n) || !node.HasEnrolled(n) {
		return nil
	}
	// Last, since a kubelet that still runs would register again.
	return w.withKubernetes(ctx, func(cluster kube.Cluster) error { return cluster.DeleteNode(ctx, w.name) })
}

// leaveEtcd stops the member first where the quorum allows, since one that is
// removed while it runs restarts and joins again.
func (w work) leaveEtcd(ctx context.Context) error {
	if world := w.World(); world.QuorumSurvivesStop(world.Node(w.name)) {
		if err := w.stopK3s(ctx); err != nil {
			return err
		}
	} else if err := w.awaitJoinAddressDropped(ctx); err != nil {
		return err
	}
	err := w.withKubernetes(ctx, func(cluster kube.Cluster) error {
		return cluster.UpdateNode(ctx, w.name, kube.NodeChange{SetAnnotations: map[string]string{removeMemberAnnotation: "true"}})
	})
	if err != nil {
		return err
	}
	overdue, err := w.await(ctx, w.bootTimeout(), func(world clusterstate.World, _ *hkctlv1.NodeRecord) (string, error) {
		// Deleting the Node, as the CCM does for a deleted server, also removes the member.
		if object, exists := world.Kubernetes.Nodes[w.name]; world.Kubernetes.Nodes == nil || exists && object.Annotations[memberRemovedAnnotation] == "" {
			return "k3s to remove its etcd member", nil
		}
		return "", nil
	})
	if err != nil {
		return err
	}
	if overdue != "" {
		return fmt.Errorf("k3s did not remove its etcd member within %s", w.bootTimeout())
	}
	w.Events.Infof("etcd-member-removed", w.name, "%s is no longer a member of etcd", w.name)
	return w.stopK3s(ctx)
}

// awaitJoinAddressDropped waits for the agent to take away the address that k3s would join again.
// A member that had rejoined by the time that it is stopped would take the quorum with it.
func (w work) awaitJoinAddressDropped(ctx context.Context) error {
	_, err := w.await(ctx, stopLimit, func(world clusterstate.World, _ *hkctlv1.NodeRecord) (string, error) {
		if world.Agents[w.name].Connected && !world.HasApplied(w.name) {
			return "its agent to prepare for leaving etcd", nil
		}
		return "", nil
	})
	return err
}

// stopK3s does not insist: the server is about to be deleted.
func (w work) stopK3s(ctx context.Context) error {
	if err := w.Store.UpdateNode(ctx, w.name, func(n *hkctlv1.NodeRecord) { node.Stop(n) }); err != nil {
		return err
	}
	_, err := w.await(ctx, stopLimit, func(world clusterstate.World, n *hkctlv1.NodeRecord) (string, error) {
		agent := world.Agents[w.name]
		if state := agent.K3s().GetActiveState(); agent.Connected && !node.IsGone(n) && agent.K3s() != nil && state != "inactive" && state != "failed" {
			return "k3s to stop", nil
		}
		return "", nil
	})
	return err
}
