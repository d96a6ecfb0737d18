package rollout

import (
	"context"
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/kube"
)

// approveVolumes returns the approval for all the volumes on the node's disk, or refuses its removal.
func (w work) approveVolumes(ctx context.Context, cluster kube.Cluster) (approval kube.Approval, err error) {
	volumes, err := cluster.LocalVolumes(ctx)
	if err != nil {
		return nil, err
	}
	var refused []string
	for _, volume := range volumes {
		switch {
		case !slices.Contains(volume.Nodes, w.name):
		case loss.ApprovedIn(w.Store.View().Record).Allows(loss.Object(volume.UID)):
			approval = append(approval, volume.UID)
		default:
			refused = append(refused, volume.String())
		}
	}
	if len(refused) == 0 {
		return approval, nil
	}
	f := finding.LossNotApproved.Newf("hkctl will not delete %s, since no approved plan showed the loss of %s", w.name, refused[0])
	f.Node, f.Evidence = w.name, refused[1:]
	f.Fix = "Move the data off the node, and run `hkctl rollout resume`. To give the data up, run `hkctl apply --allow-delete` or `hkctl node replace " + w.name + "`, which list it."
	return nil, finding.List{f}.Err()
}
