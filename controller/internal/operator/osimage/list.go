// Package osimage builds, lists and prunes the project's hkctl snapshots. They belong to the
// project, not to any one cluster.
package osimage

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"golang.org/x/mod/semver"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// Snapshot is one of hkctl's images at Hetzner.
type Snapshot struct {
	ID int64   `json:"id"`
	OS spec.OS `json:"os"`
	// Arch is x86 or arm.
	Arch string `json:"arch"`
	// Version is that of the hkctl that built it.
	Version string    `json:"version"`
	Created time.Time `json:"created"`
	// SizeGB is what Hetzner bills.
	SizeGB    float32 `json:"size_gb"`
	Ready     bool    `json:"ready"`
	Protected bool    `json:"protected"`
	// Servers counts the servers that were made from it.
	Servers int `json:"servers"`
}

// List returns the snapshots by OS and architecture, newest first.
func List(ctx context.Context, c *hetznerapi.Client) ([]Snapshot, error) {
	snapshots, err := labelled(ctx, c, hetznerdata.LabelOS+","+hetznerdata.LabelVersion)
	if err != nil {
		return nil, err
	}
	servers, err := c.API.Server.AllWithOpts(ctx, hcloud.ServerListOpts{ListOpts: hetznerapi.Labelled("")})
	if err != nil {
		return nil, hetznerapi.Explain(err, "list servers")
	}
	made := map[int64]int{}
	for _, server := range servers {
		if server.Image != nil {
			made[server.Image.ID]++
		}
	}
	for i := range snapshots {
		snapshots[i].Servers = made[snapshots[i].ID]
	}
	return snapshots, nil
}

func labelled(ctx context.Context, c *hetznerapi.Client, selector string) ([]Snapshot, error) {
	images, err := c.API.Image.AllWithOpts(ctx, hcloud.ImageListOpts{
		ListOpts: hetznerapi.Labelled(selector), Type: []hcloud.ImageType{hcloud.ImageTypeSnapshot}})
	if err != nil {
		return nil, hetznerapi.Explain(err, "list snapshots")
	}
	snapshots := make([]Snapshot, len(images))
	for i, image := range images {
		snapshots[i] = Snapshot{
			ID: image.ID, OS: spec.OS(image.Labels[hetznerdata.LabelOS]), Arch: string(image.Architecture),
			Version: image.Labels[hetznerdata.LabelVersion], Created: image.Created, SizeGB: image.ImageSize,
			Ready: image.Status == hcloud.ImageStatusAvailable, Protected: image.Protection.Delete,
		}
	}
	slices.SortFunc(snapshots, func(a, b Snapshot) int {
		return cmp.Or(cmp.Compare(a.OS, b.OS), cmp.Compare(b.Arch, a.Arch),
			semver.Compare(b.Version, a.Version), b.Created.Compare(a.Created), cmp.Compare(b.ID, a.ID))
	})
	return snapshots, nil
}

// Stale picks from List's result what can go: all but the newest keep of each OS and architecture,
// unless it is protected, unfinished or may be in use. A pool with no servers, such as an autoscaled
// one at rest, shows no use, so a version that any server was made from is kept whole.
func Stale(snapshots []Snapshot, keep int) []Snapshot {
	type kind struct {
		os   spec.OS
		arch string
	}
	inUse, newer := map[string]bool{}, map[kind]int{}
	for _, s := range snapshots {
		inUse[s.Version] = inUse[s.Version] || s.Servers > 0
	}
	stale := []Snapshot{}
	for _, s := range snapshots {
		if !s.Ready {
			continue
		}
		if newer[kind{s.OS, s.Arch}] >= keep && !s.Protected && !inUse[s.Version] {
			stale = append(stale, s)
		}
		newer[kind{s.OS, s.Arch}]++
	}
	return stale
}

// Delete removes a snapshot. One that is gone already is no error.
func Delete(ctx context.Context, c *hetznerapi.Client, s Snapshot) error {
	_, err := c.API.Image.Delete(ctx, &hcloud.Image{ID: s.ID})
	return hetznerapi.Explain(hetznerapi.IgnoreMissing(err), "delete snapshot %d", s.ID)
}
