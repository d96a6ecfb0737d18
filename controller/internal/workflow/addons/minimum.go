package addons

import (
	"context"
	"fmt"

	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/node"
)

// minimumJob warns of autoscaled pools that stay below their minimum, which the
// autoscaler only logs. It holds up no apply, since filling them is the autoscaler's work.
func minimumJob(in Inputs) job {
	var short []string
	for _, pool := range in.Spec.AutoscaledPools() {
		count := 0
		for _, n := range in.Record.GetNodes() {
			if n.GetPool() == pool.Name && !node.IsGone(n) {
				count++
			}
		}
		if count < pool.Autoscale.Min {
			short = append(short, fmt.Sprintf("the pool %s has %d of its minimum of %d servers", pool.Name, count, pool.Autoscale.Min))
		}
	}
	return job{key: "minimum", name: "cluster-autoscaler", fingerprint: digest(short...), run: func(ctx context.Context, r *run) {
		r.report(state{ready: true})
		if len(short) == 0 || !sleep.For(ctx, deadline) {
			return
		}
		var found finding.List
		for _, message := range short {
			found = append(found, finding.PoolBelowMinimum.Newf("%s", message))
		}
		r.report(state{ready: true, findings: found})
	}}
}
