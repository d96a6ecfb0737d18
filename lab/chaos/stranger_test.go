package chaos

import (
	"fmt"
	"net"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
)

func must[T any](value T, _ *hcloud.Response, err error) T {
	if err != nil {
		panic(err) // The lab's own client meets no faults.
	}
	return value
}

// moveIn fills the project with what is not the cluster's.
func (r *run) moveIn(who stranger, like file) {
	ctx, client := r.t.Context(), r.API.Client()
	switch who {
	case neighbour:
		like.controlPlanes, like.workers = 1, 0
		r.WriteFile("neighbour.yaml", like.yaml(clusterName+"-2"))
		r.Must("apply", "-f", "neighbour.yaml", "--yes")
	case bystander:
		labels := map[string]string{"hkctl/pool": "general", "hkctl/role": "worker"}
		r.strangersServer(clusterName+"-general-90", labels)
		must(client.Volume.Create(ctx, hcloud.VolumeCreateOpts{Name: clusterName + "-general-90-data", Size: 10, Labels: labels, Location: &hcloud.Location{Name: "fsn1"}}))
		must(client.Network.Create(ctx, hcloud.NetworkCreateOpts{Name: clusterName + "-old", IPRange: &net.IPNet{IP: net.IPv4(10, 0, 0, 0), Mask: net.CIDRMask(16, 32)}}))
	case nobody, squatter:
		return
	}
	// IDs are given out in order, across kinds.
	marker := must(client.PlacementGroup.Create(ctx, hcloud.PlacementGroupCreateOpts{Name: "marker", Type: hcloud.PlacementGroupTypeSpread}))
	r.lastForeignID = marker.PlacementGroup.ID
	r.foreign = r.API.Resources()
}

func (r *run) strangersServer(name string, labels map[string]string) int64 {
	return must(r.API.Client().Server.Create(r.t.Context(), hcloud.ServerCreateOpts{
		Name: name, Labels: labels, ServerType: &hcloud.ServerType{Name: "cx23"}, Image: &hcloud.Image{Name: "debian-13"}, Location: &hcloud.Location{Name: "fsn1"},
	})).Server.ID
}

// squat takes the name that the cluster would give its next worker.
func (r *run) squat(f file) {
	name := fmt.Sprintf("%s-general-%d", clusterName, max(int(r.record().GetLastIndex()["general"]), f.workers)+1)
	if _, taken := r.API.Server(name); !taken {
		id := r.strangersServer(name, map[string]string{"hkctl/pool": "general"})
		r.locked(func() { r.squatterID = id })
		r.note("a stranger has made %s", name)
	}
}

// evictSquatter follows hkctl's advice about a name that is taken.
func (r *run) evictSquatter() {
	var id int64
	r.locked(func() { id = r.squatterID })
	if id == 0 {
		return
	}
	ctx, client := r.t.Context(), r.API.Client()
	result, _, err := client.Server.DeleteWithResult(ctx, &hcloud.Server{ID: id})
	if err == nil {
		err = client.Action.WaitFor(ctx, result.Action)
	}
	if err != nil {
		r.breach(onlyItsOwn, "the stranger cannot delete their server: %v", err)
	}
}

func (r *run) isForeign(id int64) (foreign bool) {
	r.locked(func() { foreign = id <= r.lastForeignID || id == r.squatterID })
	return foreign
}
