package cloudservers

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// mergeListing brings the record up to what Hetzner said, and returns what is news.
// Before is the record as the listing began.
func mergeListing(r *hkctlv1.Record, before *record.View, cluster *spec.Cluster, listed map[int64]*hetznerdata.Server, gone []int64, started time.Time) []*hkctlv1.Event {
	var news []*hkctlv1.Event
	recorded := map[int64]bool{}
	for name, n := range r.GetNodes() {
		id := n.GetServer().GetId()
		recorded[id] = true
		if server := listed[id]; server != nil {
			node.RefreshServer(n, server.Server)
		}
		if slices.Contains(gone, id) && node.Lose(n) {
			if node.IsAutoscaled(n) { // The autoscaler deletes servers as it pleases.
				node.Retire(n)
			}
			news = append(news, &hkctlv1.Event{Kind: "server-gone", Node: name, Message: "the server of " + name + " no longer exists"})
		}
	}
	var found []*hkctlv1.NodeRecord
	groups := cluster.NodeGroups(r.GetClusterId())
	for id, server := range listed {
		// A node that was removed while the listing was on its way must not come back.
		if recorded[id] || before.NodeWithID(node.IDOfServer(id)) != nil || server.Status == hetznerdata.StatusDeleting || node.IsEarly(r, server.Name) || node.IsEarly(before.Record, server.Name) {
			continue
		}
		intent, taken := r.GetNodes()[server.Name]
		group := slices.IndexFunc(groups, func(g spec.NodeGroup) bool { return g.Name == server.NodeGroup() })
		switch {
		case taken && intent.GetServer() == nil && server.NodeGroup() == "":
			// Its create call has not been answered yet, or its answer was lost.
			node.Place(intent, server.Server)
		case !taken && group >= 0:
			node.Adopt(r, node.OnServer(server, groups[group].Pool), record.Current(r).GetNumber())
			found = append(found, r.GetNodes()[server.Name])
			news = append(news, &hkctlv1.Event{Kind: "server-autoscaled", Node: server.Name, Message: "the autoscaler created " + server.Name})
		default:
			node.ReserveName(r, server.Labels[hetznerdata.LabelPool], server.Name)
		}
	}
	return append(news, retireSurplus(r, cluster, listed, found, started)...)
}

// unrecorded reports the listed servers that the record knew neither before the listing nor after it.
func unrecorded(before, after *record.View, listed map[int64]*hetznerdata.Server) finding.List {
	var findings finding.List
	for _, id := range slices.Sorted(maps.Keys(listed)) {
		server := listed[id]
		if server.Status != hetznerdata.StatusDeleting && before.NodeWithID(node.IDOfServer(id)) == nil && after.NodeWithID(node.IDOfServer(id)) == nil && after.Node(server.Name) == nil && !node.IsEarly(before.Record, server.Name) {
			findings = append(findings, finding.ServerUnrecorded.Newf("the server %s (%d) belongs to the cluster and is none of its nodes", server.Name, id))
		}
	}
	return findings
}

func isUnfiltered(n *hkctlv1.NodeRecord, server *hetznerdata.Server) bool {
	return node.PhaseOf(n) == node.InService && server.Status == hetznerdata.StatusRunning && !server.Busy && server.HasPublicAddress() && len(server.FirewallIDs) == 0
}

// unfiltered reports the nodes that face the internet with no firewall. The cluster's cannot be deleted before it is taken off them.
func unfiltered(view *record.View, listed map[int64]*hetznerdata.Server) finding.List {
	var names []string
	for _, n := range view.SortedNodes() {
		if server := listed[n.GetServer().GetId()]; server != nil && isUnfiltered(n, server) {
			names = append(names, n.GetName())
		}
	}
	if len(names) == 0 {
		return nil
	}
	f := finding.FirewallMissing.Newf("%s is open to the internet, with no firewall", names[0])
	if len(names) > 1 {
		f.Message = fmt.Sprintf("%s and %d more are open to the internet, with no firewall", names[0], len(names)-1)
	}
	return finding.List{f}
}
