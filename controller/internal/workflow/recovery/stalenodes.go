package recovery

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/nodespec"
	"github.com/hkctl/hkctl/controller/kube"
)

const clearLimit = 10 * time.Minute

// persist repeats a change in Kubernetes, which has only just started.
func persist(ctx context.Context, what string, change func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, clearLimit)
	defer cancel()
	for {
		err := change(ctx)
		if err == nil {
			return nil
		}
		if !sleep.For(ctx, clusterstate.Tick) {
			return fmt.Errorf("%s: %w", what, err)
		}
	}
}

// deleteRemains deletes what the snapshot and the record still have of servers that are gone.
func (r *run) deleteRemains(ctx context.Context) error {
	if err := persist(ctx, "delete the Node objects of servers that are gone", r.deleteStaleNodes); err != nil {
		return err
	}
	for _, n := range r.Store.View().SortedNodes() {
		if node.IsControlPlane(n) && node.IsGone(n) {
			if err := r.Machines.Release(ctx, n, loss.Approval{}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *run) deleteStaleNodes(ctx context.Context) error {
	w := r.World()
	if w.Kubernetes.Cluster == nil {
		return fmt.Errorf("the Kubernetes API does not answer: %s", w.Kubernetes.Error)
	}
	// Not the observed list, which may be from before the reset.
	var objects []kube.Node
	watching, listed := context.WithCancel(ctx)
	defer listed()
	_ = w.Kubernetes.Cluster.WatchNodes(watching, func(nodes []kube.Node) { objects = nodes; listed() }) // It ends only with its context.
	exists := map[string]bool{}
	for _, server := range r.Cloud.All() {
		exists[server.Name] = true
	}
	for _, object := range objects {
		n := w.Node(object.Name)
		departed := n == nil && !exists[object.Name] && (w.GetRecovery().GetMoved() || object.Annotations[nodespec.ManagedAnnotation] != "" || strings.HasPrefix(object.Name, w.GetName()+"-"))
		if object.Name != r.self && (departed || node.IsGone(n) || node.IsControlPlane(n) && node.IsLeaving(n)) {
			if err := w.Kubernetes.Cluster.DeleteNode(ctx, object.Name); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}
