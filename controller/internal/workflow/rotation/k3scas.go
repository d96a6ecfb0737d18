package rotation

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// k3s reads its CAs from etcd only at its start, and signs with the first of each bundle. Three
// rounds of restarts keep every node's certificates, and every pod's token, accepted throughout.
var phases = map[hkctlv1.RotationStep]hkctlv1.CAPhase{
	stepTrustCAs: hkctlv1.CAPhase_CA_PHASE_TRUST,
	stepUseCAs:   hkctlv1.CAPhase_CA_PHASE_USE,
	stepDropCAs:  hkctlv1.CAPhase_CA_PHASE_DROP_OLD,
}

func (f Workflow) changeK3sCAs(ctx context.Context, step hkctlv1.RotationStep) error {
	change := &hkctlv1.RotateCAs{Phase: phases[step]}
	err := f.Store.Update(ctx, func(r *hkctlv1.Record) error {
		if change.Id = ""; slices.Index(r.GetRotation().GetSteps(), step) == 0 {
			r.Rotation.K3SCasId = cmp.Or(r.GetRotation().GetK3SCasId(), newID())
			change.Id = r.GetRotation().GetK3SCasId()
		}
		return nil
	})
	if err != nil || change.GetId() == "" {
		return err
	}
	if step == stepDropCAs {
		if err := f.renewCalicoToken(ctx, change.GetId()); err != nil {
			return err
		}
	}
	if err := f.operate(ctx, &hkctlv1.Operation{Action: &hkctlv1.Operation_RotateCas{RotateCas: change}}, "the rotation of k3s's CAs", "k3s-ca"); err != nil {
		return err
	}
	return f.Store.Update(ctx, func(r *hkctlv1.Record) error {
		if r.GetRotation().GetK3SCasId() == change.GetId() && record.EndRotationStep(r, step) {
			restartAll(r, r.GetRotation().GetRequestedBy(), true)
		}
		record.DropRotationOperations(r)
		return nil
	})
}

// renewCalicoToken restarts calico-node. A kubelet renews its pods' tokens when it restarts, but
// calico-node keeps one on each host for its CNI plugin, and renews that only after hours.
func (f Workflow) renewCalicoToken(ctx context.Context, mark string) error {
	w := f.World()
	if w.Spec.Network.CNI != spec.Calico {
		return nil
	}
	if w.Kubernetes.Cluster == nil {
		return errors.New("restart calico-node: the Kubernetes API does not answer")
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	_, err := w.Kubernetes.Cluster.RestartConsumers(ctx, "calico-system", "node-certs", mark)
	return err
}

func (f Workflow) confirmK3sCAs(ctx context.Context) error {
	return f.end(ctx, stepConfirmCAs, "k3s accepts only its new CAs, so every earlier kubeconfig has ended", func(r *hkctlv1.Record) error {
		r.K3SCasRotatedAt = timestamppb.Now()
		return nil
	})
}
