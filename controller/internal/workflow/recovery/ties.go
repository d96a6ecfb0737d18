package recovery

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/model/catalogue"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/kube"
)

// cutTies keeps the CCM, the CSI driver and the autoscaler from acting on the resources of the backup's
// time, which may be a running cluster's. No pod of theirs can start before its last step.
func (r *run) cutTies(ctx context.Context) error {
	w := r.World()
	cluster := w.Kubernetes.Cluster
	if cluster == nil {
		return fmt.Errorf("the Kubernetes API does not answer: %s", w.Kubernetes.Error)
	}
	if err := pointAtThisProject(ctx, w); err != nil {
		return err
	}
	if w.GetRecovery().GetCopy() {
		separation := kube.Separation{ClusterID: w.GetClusterId()}
		// Their arguments have the first cluster's ID. The add-ons' workflow installs them again.
		for _, addon := range []spec.AddonName{spec.AddonAutoscaler, spec.AddonCSI} {
			release, err := cluster.GetRelease(ctx, kube.SystemNamespace, string(addon))
			if err != nil && !errors.Is(err, kube.ErrNotFound) {
				return err
			}
			for _, object := range release.Objects {
				if object.Kind == "Deployment" {
					separation.Deployments = append(separation.Deployments, object)
				}
			}
		}
		if err := cluster.Separate(ctx, separation); err != nil {
			return err
		}
	}
	return cluster.UpdateNode(ctx, r.self, kube.NodeChange{RemoveTaints: []kube.Taint{{Key: record.RestoringTaint, Effect: "NoSchedule"}}})
}

// pointAtThisProject replaces the token and the network that the snapshot gives the add-ons.
func pointAtThisProject(ctx context.Context, w clusterstate.World) error {
	cluster := w.Kubernetes.Cluster
	if err := cluster.DeleteSecret(ctx, kube.SystemNamespace, catalogue.AutoscalerSecret); err != nil {
		return err
	}
	secret, err := cluster.GetSecret(ctx, kube.SystemNamespace, catalogue.HetznerSecret)
	if errors.Is(err, kube.ErrNotFound) || err == nil && secret.Data == nil {
		return nil
	} else if err != nil {
		return err
	}
	secret.Data["token"] = []byte(w.GetSecrets().GetHetznerToken())
	if id := w.GetInfrastructure().GetNetworkId(); id != 0 {
		secret.Data["network"] = strconv.AppendInt(nil, id, 10)
	}
	_, err = cluster.PutSecret(ctx, secret)
	return err
}
