package preflight

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/version"
)

// resolveImages finds an image for each architecture that any pool or fallback needs.
func (c *check) resolveImages(ctx context.Context) error {
	listed, err := c.client.API.Image.AllWithOpts(ctx, hcloud.ImageListOpts{
		ListOpts: hetznerapi.Labelled(""), IncludeDeprecated: true,
		Type: []hcloud.ImageType{hcloud.ImageTypeSystem, hcloud.ImageTypeSnapshot}, Status: []hcloud.ImageStatus{hcloud.ImageStatusAvailable},
	})
	if err != nil {
		return hetznerapi.Explain(err, "list images")
	}
	for _, pool := range c.pools() {
		name := hetznerdata.ImageName(c.cluster, pool.Pool)
		for _, at := range pool.Placements() {
			serverType, known := c.catalogue.Types[at.Type]
			if !known {
				continue
			}
			image := c.pick(listed, pool, name, serverType.Arch)
			if image != nil {
				c.deprecation(pool, image, name)
			}
			switch {
			case image == nil:
				c.missing(listed, pool, name, serverType)
			case int(image.DiskSize) > serverType.DiskGB:
				c.add(pool.pathOf(at, "type"), finding.ImageUnusable.Newf("image %s (ID %d) needs a disk of %.0f GB, and %s has %d GB", name, image.ID, image.DiskSize, at.Type, serverType.DiskGB))
			case hetznerdata.Image(c.images, name, serverType.Arch) == nil:
				_, baked := image.Labels[hetznerdata.LabelOS]
				os := c.cluster.OSOf(pool.Pool)
				if !baked && !os.Stock() {
					c.add(pool.path+".image", finding.FileRisk.Newf("image %q was not built by hkctl, and a %s image must already hold the agent", name, os)).Fix =
						"Build it with `hkctl image build`, or set the pool's `os` to the Debian or Ubuntu release that the image has."
				}
				c.images = append(c.images, &hkctlv1.Image{Name: name, Arch: serverType.Arch, Id: image.ID, Stock: !baked && os.Stock(), Version: builtBy(image)})
			}
		}
	}
	slices.SortFunc(c.images, func(a, b *hkctlv1.Image) int {
		return cmp.Or(cmp.Compare(a.GetName(), b.GetName()), cmp.Compare(a.GetArch(), b.GetArch()))
	})
	return nil
}

func (p filePool) imagePath() string {
	switch {
	case p.Image != "":
		return p.path + ".image"
	case p.OS != "":
		return p.path + ".os"
	default:
		return "os"
	}
}

// deprecation refuses a withdrawn image only for a pool that is about to order servers.
func (c *check) deprecation(pool filePool, image *hcloud.Image, name string) {
	last := image.UnavailableAfter().Format(time.DateOnly)
	switch {
	case !image.IsDeprecated():
	case c.now.Before(image.UnavailableAfter()):
		c.add(pool.imagePath(), finding.ImageDeprecated.Newf("image %s is deprecated, and Hetzner withdraws it on %s", name, last))
	case c.orders(pool):
		c.add(pool.imagePath(), finding.ImageUnusable.Newf("image %s is deprecated, and Hetzner withdrew it on %s", name, last)).Fix = finding.ImageDeprecated.Fix
	default:
		c.add(pool.imagePath(), finding.ImageDeprecated.Newf("Hetzner withdrew the deprecated image %s on %s, so no server can be made from it", name, last))
	}
}

// pick keeps the recorded image while it exists. Otherwise it takes the newest that this hkctl can run.
func (c *check) pick(listed []*hcloud.Image, pool filePool, name string, arch hkctlv1.Arch) *hcloud.Image {
	recorded := hetznerdata.Image(c.previous.GetImages(), name, arch)
	var best *hcloud.Image
	for _, image := range listed {
		switch {
		case hetznerapi.ArchOf(image.Architecture) != arch:
		case image.ID == recorded.GetId():
			return image
		case c.matches(image, pool, name) && (best == nil || better(image, best)):
			best = image
		}
	}
	return best
}

func (c *check) matches(image *hcloud.Image, pool filePool, name string) bool {
	switch {
	case pool.Image != "":
		// A snapshot has no name, so its description stands in.
		return strconv.FormatInt(image.ID, 10) == name || cmp.Or(image.Name, image.Description) == name
	case c.cluster.OSOf(pool.Pool).Stock():
		return image.Type == hcloud.ImageTypeSystem && image.Name == name
	}
	return image.Labels[hetznerdata.LabelOS] == name
}

func better(a, b *hcloud.Image) bool {
	tooNew := func(image *hcloud.Image) bool { return version.Older(version.Current(), builtBy(image)) }
	if tooNew(a) != tooNew(b) {
		return tooNew(b)
	}
	return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID)) > 0
}

// builtBy undoes the spelling of a plus sign, which a label cannot hold.
func builtBy(image *hcloud.Image) string {
	return strings.ReplaceAll(image.Labels[hetznerdata.LabelVersion], "_", "+")
}

func (c *check) missing(listed []*hcloud.Image, pool filePool, name string, serverType hetznerdata.ServerType) {
	arch := hetznerdata.ArchName(serverType.Arch)
	path := pool.imagePath()
	switch otherArch := slices.ContainsFunc(listed, func(image *hcloud.Image) bool { return c.matches(image, pool, name) }); {
	case pool.Image != "" && otherArch:
		c.add(pool.path+".image", finding.ImageUnusable.Newf("image %q is not for %s, which %s needs", name, arch, serverType.Name))
	case pool.Image != "":
		c.add(pool.path+".image", finding.ImageUnusable.Newf("the project has no available image with the ID, name or description %q", name))
	case c.cluster.OSOf(pool.Pool).Stock():
		c.add(path, finding.ImageUnusable.Newf("Hetzner has no %s image for %s", name, arch)).Fix = "Choose another `os`."
	default:
		c.add(path, finding.SnapshotMissing.Newf(snapshotMissing, name, arch))
	}
}

const snapshotMissing = "the project has no %s snapshot for %s"

// Snapshot is one that must be built.
type Snapshot struct {
	OS spec.OS
	// Arch is Hetzner's word: x86 or arm.
	Arch string
}

// MissingSnapshots returns the snapshots that Run's findings ask for.
func MissingSnapshots(found finding.List) []Snapshot {
	var missing []Snapshot
	for _, os := range []spec.OS{spec.MicroOS, spec.LeapMicro} {
		for _, arch := range []hkctlv1.Arch{hkctlv1.Arch_ARCH_AMD64, hkctlv1.Arch_ARCH_ARM64} {
			message := fmt.Sprintf(snapshotMissing, os, hetznerdata.ArchName(arch))
			if slices.ContainsFunc(found, func(f *hkctlv1.Finding) bool { return finding.SnapshotMissing.Is(f) && f.GetMessage() == message }) {
				missing = append(missing, Snapshot{os, hetznerdata.ArchName(arch)})
			}
		}
	}
	return missing
}
