package change

import (
	"cmp"
	"context"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/internal/model/plan"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/workflow/addons"
)

// kubernetesTimeout leaves a plan time to answer when the API server hangs.
const kubernetesTimeout = 45 * time.Second

// observeKubernetes adds what is at stake in Kubernetes. That it does not answer is no error,
// since the apply may be the cure, and the workflows refuse each loss that the plan then lacks.
func (p Planner) observeKubernetes(ctx context.Context, w clusterstate.World, input *plan.Input) error {
	wanted, err := spec.Unmarshal(input.Wanted.GetSpec())
	if err != nil {
		return err
	}
	cluster := w.Kubernetes.Cluster
	if cluster == nil || !w.Kubernetes.Up {
		input.Kubernetes.Unread = cmp.Or(w.Kubernetes.Error, "k3s has not started")
		return nil
	}
	limited, cancel := context.WithTimeout(ctx, kubernetesTimeout)
	defer cancel()
	volumes, volumesErr := cluster.LocalVolumes(limited)
	proposal := addons.Proposal{Record: w.Record, Revision: input.Wanted, Spec: wanted, Findings: w.Reports[observed.AddonsSource].Findings}
	if input.Viewer {
		proposal.Running = plan.ForViewer(w.Spec)
	}
	input.Kubernetes, err = addons.Preview(limited, cluster, proposal)
	input.Kubernetes.LocalVolumes = volumes
	var encryptedErr error
	if plan.PassphraseChanges(cmp.Or(proposal.Running, w.Spec), wanted) {
		input.Kubernetes.Encrypted, encryptedErr = addons.ReadEncrypted(limited, cluster, input.Viewer)
	}
	if failure := cmp.Or(volumesErr, err, encryptedErr); failure != nil {
		input.Kubernetes.Unread = failure.Error()
	}
	// A load balancer that the CCM has only just made lacks the cluster's label.
	for _, l := range input.Kubernetes.Losses {
		if _, listed := input.Holdings.OfService(l.UID); l.IsService() && !listed {
			balancers, err := provision.ServiceBalancers(ctx, p.Hetzner(), l.UID)
			if err != nil {
				return err
			}
			input.Holdings.Balancers = append(input.Holdings.Balancers, balancers...)
		}
	}
	return nil
}
