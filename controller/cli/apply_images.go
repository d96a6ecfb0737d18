package cli

import (
	"context"
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/operator/preflight"
)

// canBuildImages reports whether missing snapshots are all that is wrong, and someone is there to agree to a build.
func (r *applying) canBuildImages(err error) bool {
	found := finding.In(err)
	return r.interactive() && found.Has(finding.SnapshotMissing) && !slices.DeleteFunc(slices.Clone(found), finding.SnapshotMissing.Is).HasError()
}

// buildMissingImages offers to build the snapshots that the findings ask for. --yes does not cover a build, which no plan showed.
func (r *applying) buildMissingImages(ctx context.Context, found finding.List) error {
	r.log.Findings(found)
	var order imageOrder
	for _, missing := range preflight.MissingSnapshots(found) {
		targets, err := imageTargets([]string{string(missing.OS)}, []string{missing.Arch})
		if err != nil {
			return err
		}
		order.targets = append(order.targets, targets...)
	}
	_, err := r.buildImages(ctx, order)
	return err
}
