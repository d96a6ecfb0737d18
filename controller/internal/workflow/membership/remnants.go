package membership

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/kube"
)

// remnantWarning is how long a machine that was not cleaned is warned of. The controller never learns that someone has cleaned it.
const remnantWarning = 24 * time.Hour

// keepRemnantsOut deletes the Node of a removed machine whose k3s has started again, and warns of such machines.
func keepRemnantsOut(jobs clusterstate.Jobs, w clusterstate.World) (found finding.List) {
	back := map[string]bool{}
	for _, remnant := range w.GetRemnants() {
		name := remnant.GetNode()
		if object, registered := w.Kubernetes.Nodes[name]; registered && w.Kubernetes.Up && w.Node(name) == nil {
			back[name] = true
			jobs.Once(name, fmt.Sprint(object.Created.Unix()), func(ctx context.Context) error {
				if err := w.Kubernetes.Cluster.DeleteNode(ctx, name); err != nil && !errors.Is(err, kube.ErrNotFound) {
					return fmt.Errorf("delete the Node %s, which was removed and has registered again: %w", name, err)
				}
				return nil
			})
		}
		if w.Now.Sub(remnant.GetTime().AsTime()) < remnantWarning {
			found = append(found, finding.LeftOn(remnant))
		}
	}
	jobs.Keep(func(name string) bool { return back[name] })
	return append(found, jobs.Findings()...)
}
