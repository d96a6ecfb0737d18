package rollout

import (
	"context"
	"time"

	"github.com/hkctl/hkctl/controller/internal/core"
	"github.com/hkctl/hkctl/controller/kube"
)

// cordonAnnotation tells our cordon from an operator's, which must stay. It is
// set before the cordon and removed after it, so even a stale Node tells the truth.
const cordonAnnotation = "hkctl/cordoned"

const liftTimeout = 5 * time.Second

func cordonedByAnother(node kube.Node) bool {
	return node.Unschedulable && node.Annotations[cordonAnnotation] == ""
}

func claimCordon(ctx context.Context, cluster kube.Cluster, name string) error {
	return cluster.UpdateNode(ctx, name, kube.NodeChange{SetAnnotations: map[string]string{cordonAnnotation: "true"}})
}

func liftCordon(ctx context.Context, cluster kube.Cluster, name string) error {
	if err := cluster.Uncordon(ctx, name); err != nil {
		return err
	}
	return cluster.UpdateNode(ctx, name, kube.NodeChange{RemoveAnnotations: []string{cordonAnnotation}})
}

// returnRecovered uncordons the nodes that a failed task left out of service, once
// they are sound and an operator has let the rollout go on. It returns what it waits for.
func returnRecovered(ctx context.Context, w core.World) (waits []string) {
	if w.GetRollout().GetHalt() != nil || !w.Kubernetes.Up {
		return nil
	}
	for _, node := range w.SortedNodes() {
		name := node.GetName()
		if w.Kubernetes.Nodes[name].Annotations[cordonAnnotation] == "" || taskOn(w.GetRollout().GetTasks(), name) != nil || node.GetRetiring() || !healthy(w, node) {
			continue
		}
		limited, cancel := context.WithTimeout(ctx, liftTimeout)
		if err := liftCordon(limited, w.Kubernetes.Cluster, name); err != nil {
			waits = append(waits, name+" to be uncordoned: "+err.Error())
		}
		cancel()
	}
	return waits
}
