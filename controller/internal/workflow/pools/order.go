package pools

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// serverJob is one name for all work on a node's server, so that none overlaps.
func serverJob(n *hkctlv1.NodeRecord) string { return serverJobPrefix + n.GetName() }

const serverJobPrefix = "server/"

// orderMachines starts an order for every node that has no machine, all at once.
func (r *reconciler) orderMachines(w clusterstate.World) (waits []string) {
	// New agents must be told a private address of a controller.
	if w.ClusterAddress(w.Node(w.Self)) == "" {
		return []string{"the first control plane's private address"}
	}
	quotaMet := r.jobs.Findings().Has(finding.QuotaExceeded)
	for _, n := range w.SortedNodes() {
		if n.GetServer() != nil {
			continue
		}
		pool, wanted := hetznerdata.Pool(w.Spec, n.GetPool())
		switch {
		case !wanted || node.IsLeaving(n) || slices.Contains(w.Current().GetDeletableNodes(), n.GetName()):
			r.jobs.Once(serverJob(n), "withdraw", func(ctx context.Context) error { return r.Machines.Withdraw(ctx, n) })
		case lacksNAT(w, pool):
			waits = []string{awaitedNAT}
		case !quotaMet:
			r.jobs.Once(serverJob(n), fmt.Sprint("order ", r.revision), func(ctx context.Context) error { return r.order(ctx, n) })
		}
	}
	return waits
}

// cancelOldOrders ends the orders of a revision once there is another. The rate
// limit can hold one up for minutes, and it would then make what the old file asked for.
func (r *reconciler) cancelOldOrders(w clusterstate.World) {
	if r.revision == w.Current().GetNumber() {
		return
	}
	r.revision = w.Current().GetNumber()
	for _, n := range w.SortedNodes() {
		if n.GetServer() == nil {
			r.jobs.Cancel(serverJob(n))
		}
	}
}

func (r *reconciler) order(ctx context.Context, n *hkctlv1.NodeRecord) error {
	token := pki.NewToken()
	// After a crash from here on, the machine is found by its name and its token is known.
	err := r.Store.UpdateNode(ctx, n.GetName(), func(stored *hkctlv1.NodeRecord) {
		node.Request(stored, pki.HashToken(token), r.Store.View().JoiningRevision(stored), time.Now())
	})
	if err != nil {
		return finding.Explain(err, finding.RecordUnsaved).Err()
	}
	return r.Machines.Order(ctx, n, token)
}
