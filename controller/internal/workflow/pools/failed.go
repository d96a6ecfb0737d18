package pools

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// maxFailed is how many of a pool's servers may fail to come up before it orders no more for this apply.
const maxFailed = 3

// forgetFailedServer forgets a node whose server vanished before its agent ever
// dialled, so that the pool orders another. Hetzner does that when a create action fails.
func (r *reconciler) forgetFailedServer(n *hkctlv1.NodeRecord) {
	name, pool := n.GetName(), n.GetPool()
	if !slices.Contains(r.failed[pool], name) {
		r.failed[pool] = append(r.failed[pool], name)
	}
	r.jobs.Once(serverJob(n), "forget", func(ctx context.Context) error {
		evidence, err := r.Machines.WhyFailed(ctx, n)
		if err != nil {
			return err
		}
		// A first apply routes through its NAT server before that has come up.
		if node.IsNAT(n) {
			if err := r.Machines.Release(ctx, n, loss.Approval{}); err != nil {
				return err
			}
		}
		r.Events.Add(&hkctlv1.Event{
			Severity: hkctlv1.Severity_SEVERITY_WARNING, Kind: "server-vanished", Node: name,
			Message: "the server of " + name + " vanished before it came up", Evidence: evidence,
		})
		return r.Store.Update(ctx, func(next *hkctlv1.Record) error { node.Forget(next, name); return nil })
	})
}

func (r *reconciler) failingPools() finding.List {
	var findings finding.List
	for _, pool := range slices.Sorted(maps.Keys(r.failed)) {
		if count := len(r.failed[pool]); count >= maxFailed {
			f := finding.ServersVanish.Newf("%d servers of the pool %s were accepted by Hetzner and never came up", count, pool)
			f.Evidence = []string{fmt.Sprintf("`hkctl events` has Hetzner's reason for each server of %s", pool)}
			findings = append(findings, f)
		}
	}
	return findings
}
