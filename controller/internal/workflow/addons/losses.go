package addons

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/kube"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// inputs are the newest, since an apply may approve a loss without restarting the job that meets it.
func (r *run) inputs() Inputs {
	r.workflow.mu.Lock()
	defer r.workflow.mu.Unlock()
	return r.workflow.inputs
}

// approve returns the approval of all the losses, or refuses with those that the revision does not allow.
// Doing says what would cause them, such as "uninstall traefik".
func (r *run) approve(ctx context.Context, doing string, losses []kube.Loss) (approval kube.Approval, err error) {
	agreed := loss.ApprovedIn(r.inputs().Record)
	var refused []string
	for _, l := range losses {
		lost, what := loss.Object(l.UID), l.String()
		if l.IsService() && !agreed.Allows(lost) {
			if lost, err = r.balancerOf(ctx, l); err != nil {
				return nil, err
			}
			what = "the load balancer of " + what
		}
		if lost == nil || agreed.Allows(lost) {
			approval = append(approval, l.UID)
		} else if !slices.Contains(refused, what) {
			refused = append(refused, what)
		}
	}
	if len(refused) == 0 {
		return approval, nil
	}
	f := finding.LossNotApproved.Newf("hkctl will not %s, since no approved plan showed the loss of %s", doing, refused[0])
	f.Evidence = refused[1:]
	return nil, finding.List{f}.Err()
}

// balancerOf returns nil for a Service that has no load balancer at Hetzner.
func (r *run) balancerOf(ctx context.Context, service kube.Loss) (*hkctlv1.Loss, error) {
	id, err := r.workflow.options.BalancerID(ctx, service.UID)
	if err != nil {
		return nil, fmt.Errorf("look for the load balancer of %s: %w", service, err)
	}
	if id == 0 {
		return nil, nil
	}
	return loss.LoadBalancer(id), nil
}

// withApproval first tries a change with no approval, so that one which loses nothing costs no request to Hetzner.
func (r *run) withApproval(ctx context.Context, doing string, change func(kube.Approval) error) error {
	err := change(nil)
	refused, ok := errors.AsType[*kube.UnapprovedError](err)
	if !ok {
		return err
	}
	approval, err := r.approve(ctx, doing, refused.Losses)
	if err != nil {
		return err
	}
	return change(approval)
}

// applyManifest keeps an object that moves to another manifest, and fails until that one has taken it over.
func (r *run) applyManifest(ctx context.Context, request kube.ManifestRequest) (kube.Manifest, error) {
	manifest, err := r.cluster.ApplyManifest(ctx, request)
	refused, ok := errors.AsType[*kube.UnapprovedError](err)
	if !ok {
		return manifest, err
	}
	in := r.inputs()
	losses, err := r.cluster.ManifestLosses(ctx, wantedManifests(in.Spec, factsOf(in.Record, record.Current(in.Record))))
	if err != nil {
		return manifest, err
	}
	losses = slices.DeleteFunc(losses, func(l kube.Loss) bool { return !slices.Contains(refused.Kept(), l.Cause) })
	if request.Approval, err = r.approve(ctx, "finish applying "+request.Name, losses); err != nil {
		return manifest, err
	}
	manifest, err = r.cluster.ApplyManifest(ctx, request)
	if moving, ok := errors.AsType[*kube.UnapprovedError](err); ok && !moving.Losses[0].Retyped {
		return manifest, fmt.Errorf("%s is kept until the manifest that it moves to is applied", moving.Kept()[0])
	}
	return manifest, err
}

func unapproved(err error) bool { return finding.In(err).Has(finding.LossNotApproved) }
