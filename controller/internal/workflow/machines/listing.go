package machines

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// mergeListing brings the record up to what Hetzner said, and returns what is news.
// Before is the record as the listing began.
func mergeListing(r *hkctlv1.Record, before *record.View, cluster *spec.Cluster, listed map[int64]*hetznerapi.Server, gone []int64, started time.Time) []*hkctlv1.Event {
	var news []*hkctlv1.Event
	recorded := map[int64]bool{}
	for name, node := range r.GetNodes() {
		id := node.GetServer().GetId()
		recorded[id] = true
		if server := listed[id]; server != nil {
			node.Server = refreshed(node.GetServer(), server.Server)
		}
		if slices.Contains(gone, id) && !node.GetGone() {
			node.Gone = true
			// The autoscaler deletes servers as it pleases.
			node.Retiring = node.GetRetiring() || node.GetNodeGroup() != ""
			news = append(news, &hkctlv1.Event{Kind: "server-gone", Node: name, Message: "the server of " + name + " no longer exists"})
		}
	}
	var found []*hkctlv1.NodeRecord
	groups := cluster.NodeGroups(r.GetClusterId())
	for id, server := range listed {
		// A node that was removed while the listing was on its way must not come back.
		if recorded[id] || before.NodeOn(id) != nil || server.Status == hetznerdata.StatusDeleting {
			continue
		}
		intent, taken := r.GetNodes()[server.Name]
		group := slices.IndexFunc(groups, func(g spec.NodeGroup) bool { return g.Name == server.NodeGroup() })
		switch {
		case taken && intent.GetServer() == nil && server.NodeGroup() == "":
			// Its create call has not been answered yet, or its answer was lost.
			intent.Server = proto.CloneOf(server.Server)
		case !taken && group >= 0:
			r.Nodes[server.Name] = &hkctlv1.NodeRecord{
				Name: server.Name, Pool: groups[group].Pool.Name, Role: hkctlv1.Role_ROLE_WORKER, NodeGroup: server.NodeGroup(),
				Revision: record.Current(r).GetNumber(), Server: proto.CloneOf(server.Server), RequestedAt: server.GetCreatedAt(),
			}
			found = append(found, r.Nodes[server.Name])
			news = append(news, &hkctlv1.Event{Kind: "server-autoscaled", Node: server.Name, Message: "the autoscaler created " + server.Name})
		default:
			// Never give its name to another.
			pool := server.Labels[hetznerdata.LabelPool]
			if number, ok := spec.ServerNumber(cluster.Name, pool, server.Name); ok {
				reserveIndex(r, pool, uint32(number))
			}
		}
	}
	return append(news, retireSurplus(r, cluster, listed, found, started)...)
}

func reserveIndex(r *hkctlv1.Record, pool string, index uint32) {
	if r.LastIndex == nil {
		r.LastIndex = map[string]uint32{}
	}
	r.LastIndex[pool] = max(r.GetLastIndex()[pool], index)
}

// refreshed keeps what a listing does not give. It also keeps a private address
// that has gone, so that the agent reports the missing interface.
func refreshed(known, listed *hkctlv1.Server) *hkctlv1.Server {
	server := proto.CloneOf(listed)
	server.Volumes, server.FloatingIps, server.FloatingIpsProtected = known.GetVolumes(), known.GetFloatingIps(), known.GetFloatingIpsProtected()
	server.PrivateIp, server.PrivateMac = cmp.Or(listed.GetPrivateIp(), known.GetPrivateIp()), cmp.Or(listed.GetPrivateMac(), known.GetPrivateMac())
	server.ImageId = cmp.Or(listed.GetImageId(), known.GetImageId())
	return server
}

// unrecorded reports the listed servers that the record knew neither before the listing nor after it.
func unrecorded(before, after *record.View, listed map[int64]*hetznerapi.Server) finding.List {
	var findings finding.List
	for _, id := range slices.Sorted(maps.Keys(listed)) {
		server := listed[id]
		if server.Status != hetznerdata.StatusDeleting && before.NodeOn(id) == nil && after.NodeOn(id) == nil && after.Node(server.Name) == nil {
			findings = append(findings, finding.ServerUnrecorded.Newf("the server %s (%d) belongs to the cluster and is none of its nodes", server.Name, id))
		}
	}
	return findings
}
