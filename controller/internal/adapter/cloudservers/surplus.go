package cloudservers

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// retireSurplus retires those of the servers just found that take their pool over its maximum, newest first. The
// autoscaler's quota misses servers that have yet to join, after its restart or an order that failed in part.
//
// It spares a server made before that maximum was applied, which no plan has shown, and one made before this controller
// started, which may be at work although a restored record lacks it.
func retireSurplus(r *hkctlv1.Record, cluster *spec.Cluster, listed map[int64]*hetznerdata.Server, found []*hkctlv1.NodeRecord, started time.Time) []*hkctlv1.Event {
	if !cluster.AddonEnabled(spec.AddonAutoscaler) || !cluster.AddonManaged(spec.AddonAutoscaler) {
		return nil
	}
	sizes := map[string]int{}
	for _, n := range r.GetNodes() {
		server := listed[n.GetServer().GetId()]
		if node.IsAutoscaled(n) && !node.IsLeaving(n) && server != nil && server.Status != hetznerdata.StatusDeleting {
			sizes[n.GetPool()]++
		}
	}
	slices.SortFunc(found, func(a, b *hkctlv1.NodeRecord) int { return cmp.Compare(b.GetServer().GetId(), a.GetServer().GetId()) })
	var news []*hkctlv1.Event
	for _, n := range found {
		pool, _ := cluster.Pool(n.GetPool())
		made := n.GetServer().GetCreatedAt().AsTime()
		if sizes[pool.Name] <= pool.MaxCount() || made.Before(started) || made.Before(record.Current(r).GetTime().AsTime()) {
			continue
		}
		sizes[pool.Name]--
		node.Retire(n)
		news = append(news, &hkctlv1.Event{
			Severity: hkctlv1.Severity_SEVERITY_WARNING, Kind: "server-surplus", Node: n.GetName(),
			Message: fmt.Sprintf("%s is deleted, since it takes the pool %s over its max of %d", n.GetName(), pool.Name, pool.MaxCount()),
		})
	}
	return news
}
