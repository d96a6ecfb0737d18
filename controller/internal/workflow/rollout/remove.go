package rollout

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/core"
	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/kube"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// k3s removes a Node's etcd member when it gets the first annotation, and answers with the second.
const (
	removeMemberAnnotation  = "etcd.k3s.cattle.io/remove"
	memberRemovedAnnotation = "etcd.k3s.cattle.io/removed-node-name"
)

const (
	stopLimit   = 2 * time.Minute
	deleteLimit = 10 * time.Minute
)

// removeNode takes a node out of etcd, Hetzner and Kubernetes, in that order.
func (w work) removeNode(ctx context.Context) error {
	node := w.Env.Store.View().Node(w.name)
	if node == nil {
		return nil
	}
	if record.IsControlPlane(node) && node.GetEnrolment() != nil {
		if err := w.leaveEtcd(ctx); err != nil {
			return err
		}
	}
	if err := w.deleteServer(ctx); err != nil {
		return err
	}
	if !record.RunsK3s(node) || node.GetEnrolment() == nil {
		return nil
	}
	// Last, since a kubelet that still runs would register again.
	return w.withKubernetes(ctx, func(cluster kube.Cluster) error { return cluster.DeleteNode(ctx, w.name) })
}

// leaveEtcd stops the member first where the quorum allows, since one that is
// removed while it runs restarts and joins again.
func (w work) leaveEtcd(ctx context.Context) error {
	world := w.Env.World()
	others := etcdBeside(world, w.name, world.Members())
	if world.Node(w.name).GetJoinedAt() == nil {
		others.members++ // It is a member well before it is Ready.
	}
	if others.survivesStop() {
		if err := w.stopK3s(ctx); err != nil {
			return err
		}
	} else if err := w.awaitNoWayBack(ctx); err != nil {
		return err
	}
	err := w.withKubernetes(ctx, func(cluster kube.Cluster) error {
		return cluster.UpdateNode(ctx, w.name, kube.NodeChange{SetAnnotations: map[string]string{removeMemberAnnotation: "true"}})
	})
	if err != nil {
		return err
	}
	overdue, err := w.await(ctx, w.bootTimeout(), func(world core.World, _ *hkctlv1.NodeRecord) (string, error) {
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
	w.Env.Events.Infof("etcd-member-removed", w.name, "%s is no longer a member of etcd", w.name)
	return w.stopK3s(ctx)
}

// awaitNoWayBack waits for the agent to take away the address that k3s would join again.
// A member that had rejoined by the time that it is stopped would take the quorum with it.
func (w work) awaitNoWayBack(ctx context.Context) error {
	_, err := w.await(ctx, stopLimit, func(world core.World, _ *hkctlv1.NodeRecord) (string, error) {
		if agent := world.Agents[w.name]; agent.Connected && agent.Health.GetAppliedDigest() != w.Env.Desired.Of(world.View, w.name).GetDigest() {
			return "its agent to prepare for leaving etcd", nil
		}
		return "", nil
	})
	return err
}

// stopK3s does not insist: the server is about to be deleted.
func (w work) stopK3s(ctx context.Context) error {
	if err := w.Env.Store.UpdateNode(ctx, w.name, func(node *hkctlv1.NodeRecord) { node.Hold = "its removal" }); err != nil {
		return err
	}
	_, err := w.await(ctx, stopLimit, func(world core.World, node *hkctlv1.NodeRecord) (string, error) {
		agent := world.Agents[w.name]
		if state := agent.K3s().GetActiveState(); agent.Connected && !node.GetGone() && agent.K3s() != nil && state != "inactive" && state != "failed" {
			return "k3s to stop", nil
		}
		return "", nil
	})
	return err
}

// deleteServer returns once Hetzner confirms that the server is gone.
func (w work) deleteServer(ctx context.Context) error {
	w.say(w.name, "deleting its server")
	deleted := false
	for pause, deadline := time.Second/4, time.Now().Add(deleteLimit); ; pause = min(2*pause, 15*time.Second) {
		view := w.Env.Store.View()
		node := view.Node(w.name)
		var err error
		// Even a server that is gone may have left a floating IP.
		if !deleted && (!node.GetGone() || len(node.GetServer().GetFloatingIps()) > 0) {
			if err = provision.DeleteServer(ctx, w.Env.Cloud(), view.Spec, view.GetClusterId(), node); err == nil {
				deleted = true
				w.Env.Events.Infof("server-deleted", w.name, "deleted the server of %s (%d)", w.name, node.GetServer().GetId())
			}
		}
		gone := node.GetGone()
		if err == nil && !gone {
			gone, err = provision.Gone(ctx, w.Env.Cloud(), view.GetClusterId(), view.GetInfrastructure(), node.GetServer().GetId())
		}
		switch {
		case err == nil && gone:
			return w.Env.Store.UpdateNode(ctx, w.name, func(n *hkctlv1.NodeRecord) { n.Gone = true })
		case finding.In(err).Blocks():
			return err
		case time.Now().After(deadline) || !sleep.For(ctx, pause):
			return errors.Join(fmt.Errorf("its server still exists after %s", deleteLimit), err)
		}
	}
}
