package pools

import (
	"context"
	"slices"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	earlyJobPrefix = "early/"
	enrolWithin    = time.Hour
	awaitedNAT     = "the NAT server, which private-only servers need"
)

// lacksNAT reports whether a pool's servers would have no way out yet.
func lacksNAT(w clusterstate.World, pool spec.Pool) bool {
	return !pool.PublicIPv4.On() && w.Spec.Network.NAT != nil && !node.HasMachine(w.Node(w.GetActiveNat()))
}

// takeEarlyNodes admits the servers that hkctl ordered beside the first control plane, and gives back those that no pool can use.
func (r *reconciler) takeEarlyNodes(ctx context.Context, w clusterstate.World) (waits []string, err error) {
	if len(w.GetEarlyNodes()) == 0 {
		return nil, nil
	}
	missing := map[string]int{}
	for _, short := range w.Shortfalls() {
		missing[short.Pool.Name] = short.Missing
	}
	var admitted []*hkctlv1.NodeRecord
	for _, n := range w.GetEarlyNodes() {
		pool, _ := hetznerdata.Pool(w.Spec, n.GetPool())
		job := earlyJobPrefix + n.GetName()
		why := misfit(w.View, pool, n)
		if why == "" && (missing[pool.Name] == 0 || r.givenUp[n.GetName()]) {
			why = "the cluster file does not ask for it"
		}
		if why != "" {
			r.givenUp[n.GetName()] = true
			r.jobs.Once(job, "", func(ctx context.Context) error { return r.GiveBack(ctx, n, why) })
			waits = append(waits, "servers that never joined to be given back")
			continue
		}
		if missing[pool.Name]--; lacksNAT(w, pool) {
			waits = append(waits, awaitedNAT)
		} else {
			admitted = append(admitted, n)
		}
	}
	slices.Sort(waits)
	if waits = slices.Compact(waits); len(admitted) == 0 {
		return waits, nil
	}
	err = r.Store.Update(ctx, func(next *hkctlv1.Record) error {
		for _, n := range admitted {
			// Otherwise the next pass judges them by the new file.
			if record.Current(next).GetNumber() == w.Current().GetNumber() {
				node.AdmitEarly(next, n.GetName(), w.Current().GetNumber(), time.Now(), enrolWithin)
			}
		}
		return nil
	})
	for _, n := range admitted {
		if server := r.World().Node(n.GetName()).GetServer(); server != nil {
			r.Events.Infof("server-created", n.GetName(), "hkctl created %s, a %s in %s", n.GetName(), server.GetType(), server.GetLocation())
		}
	}
	return waits, err
}

// misfit says why an early node cannot be one of a pool's, or returns "". The file may have changed since its order.
func misfit(view *record.View, pool spec.Pool, n *hkctlv1.NodeRecord) string {
	server := n.GetServer()
	image := hetznerdata.Image(view.Current().GetImages(), hetznerdata.ImageName(view.Spec, pool), server.GetArch())
	switch {
	case len(n.GetTokenHashes()) == 0 || view.Node(n.GetName()) != nil:
		return "it was ordered for another first control plane, or another cluster file"
	case pool.Name == "" || node.RoleOf(pool) != n.GetRole():
		return "the cluster file no longer has its pool"
	case server == nil:
		return ""
	case !slices.Contains(pool.Placements(), spec.Placement{Type: server.GetType(), Location: server.GetLocation()}):
		return "its pool has another type or location now"
	case server.GetImageId() != image.GetId():
		return "its pool has another image now"
	case pool.PublicIPv4.On() != (server.GetPublicIpv4() != ""), pool.PublicIPv6.On() != (server.GetPublicIpv6() != ""):
		return "its pool has other public addresses now"
	}
	return ""
}

// awaitsEarlyNodes reports whether a pool must order nothing yet: servers of its own are still to be admitted, or any hold names and quota that will come free.
func (r *reconciler) awaitsEarlyNodes(of *hkctlv1.Record, pool string) bool {
	return slices.ContainsFunc(of.GetEarlyNodes(), func(n *hkctlv1.NodeRecord) bool { return n.GetPool() == pool || r.givenUp[n.GetName()] })
}
