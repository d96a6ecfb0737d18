package recovery

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/core"
	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/workflow/membership"
	"github.com/hkctl/hkctl/controller/kube"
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
			if err := provision.DeleteServer(ctx, r.Env.Cloud(), view.Spec, view.GetClusterId(), node); err != nil {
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
