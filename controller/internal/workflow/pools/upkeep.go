package pools

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// stillOffAfter is how long a new server may be off between its creation and its start. The autoscaler
// starts some itself, and deletes a server that another's action has locked.
func stillOffAfter(cluster *spec.Cluster, n *hkctlv1.NodeRecord) time.Duration {
	if node.IsAutoscaled(n) {
		return 5 * time.Minute
	}
	return provision.OffLimit(cluster)
}

// finishServers does what a create call leaves undone, and deals with servers that never came up.
func (r *reconciler) finishServers(w clusterstate.World) (waits []string) {
	unfinished := 0
	for _, n := range w.SortedNodes() {
		server := r.Cloud.Listed(n)
		if !r.tendAddresses(w, n) {
			unfinished++
		}
		switch {
		case n.GetServer() == nil || node.IsLeaving(n), node.IsParked(n) && !node.IsGone(n):
		case node.IsGone(n):
			if !node.HasEnrolled(n) {
				r.forgetFailedServer(n)
			}
		case server == nil || server.Busy || server.Status != hetznerdata.StatusRunning:
			if server != nil && server.Status == hetznerdata.StatusOff && !server.Busy && !node.HasEnrolled(n) &&
				w.Listing.At.Sub(n.GetRequestedAt().AsTime()) > stillOffAfter(w.Spec, n) {
				r.jobs.Once(serverJob(n), fmt.Sprint("start ", w.GetAttempt()), func(ctx context.Context) error { return r.Cloud.Start(ctx, n) })
			}
			// Its agent is up, so the listing is out of date.
			if w.Agents[n.GetName()].Connected && r.needsListing(w, n) {
				unfinished++
			}
		case slices.Contains(w.Current().GetDeletableNodes(), n.GetName()):
			// The plan buys it nothing, and an address bought now would outlive it.
		case !r.jobs.Once(serverJob(n), settingsVersion(w, n), func(ctx context.Context) error { return r.Cloud.Configure(ctx, n.GetName()) }), lacksFloatingIP(w, n):
			unfinished++
		}
	}
	if unfinished > 0 {
		waits = append(waits, "volumes, addresses and labels of servers at Hetzner")
	}
	r.jobs.Keep(func(job string) bool {
		if name, ofAddresses := strings.CutPrefix(job, addressJobPrefix); ofAddresses {
			return node.HasMachine(w.Node(name))
		}
		name, ofServer := strings.CutPrefix(job, serverJobPrefix)
		return !ofServer || w.Node(name) != nil
	})
	return waits
}

// settingsVersion changes whenever a node's server may be due something: at an apply, when its slot becomes its own, or when that is lent an address.
func settingsVersion(w clusterstate.World, n *hkctlv1.NodeRecord) string {
	lent := ""
	if ip := node.SlotOf(w.Record, n).GetFloatingIp(); ip.GetBorrowed() {
		lent = ip.GetAddress()
	}
	return fmt.Sprint("settings ", w.GetAttempt(), n.GetSlot(), w.Predecessor(n).GetName(), lent)
}

// lacksFloatingIP is true while an address of the user's has yet to come free.
func lacksFloatingIP(w clusterstate.World, n *hkctlv1.NodeRecord) bool {
	pool, _ := w.Spec.Pool(n.GetPool())
	return pool.HasFloatingIP() && len(n.GetServer().GetFloatingIps()) == 0 && w.Predecessor(n) == nil
}

// needsListing reports whether a server has settings that its create call could not give it.
func (r *reconciler) needsListing(w clusterstate.World, node *hkctlv1.NodeRecord) bool {
	pool, _ := w.Spec.Pool(node.GetPool())
	return len(pool.Volumes) > 0 || pool.HasFloatingIP() || pool.Backups || pool.DeleteProtection || w.Spec.ReverseDNSDomain != ""
}
