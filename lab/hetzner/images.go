package hetzner

import (
	"cmp"
	"errors"
	"strconv"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"github.com/hkctl/hkctl/proto/version"
)

const (
	systemImage   = "system"
	snapshotImage = "snapshot"
	maxSnapshots  = 30
)

type image struct {
	record
	imageType    string
	status       string
	description  string
	architecture string
	diskGB       int
	os           string
	baked        bool
	source       *schema.ImageCreatedFrom
	deprecation  *schema.DeprecationInfo
}

type wireImage struct {
	schema.Image
	Deprecated gone `json:"deprecated,omitempty"`
}

func (p *project) addStockImages() {
	for _, name := range []string{"ubuntu-24.04", "debian-12", "debian-13"} {
		for _, architecture := range []string{"x86", "arm"} {
			i := &image{imageType: systemImage, status: "available", description: name, architecture: architecture, diskGB: 5, os: name}
			p.images.insert(i, p.newID(), name, nil)
		}
	}
}

func (p *project) addReadySnapshots(builtBy string) {
	// A label value cannot hold the plus sign of a version's build suffix.
	builtBy = strings.ReplaceAll(cmp.Or(builtBy, version.Current()), "+", "_")
	for _, os := range []string{"microos", "leapmicro"} {
		for _, architecture := range []string{"x86", "arm"} {
			p.images.insert(&image{
				imageType: snapshotImage, status: "available", description: "hkctl " + os + " " + architecture,
				architecture: architecture, diskGB: 40, os: os, baked: true,
			}, p.newID(), "", &map[string]string{"hkctl/os": os, "hkctl/version": builtBy})
		}
	}
}

func (*project) renderImage(i *image) wireImage {
	w := schema.Image{
		ID: i.id, Status: i.status, Type: i.imageType, Description: i.description, DiskSize: float32(i.diskGB),
		Created: &i.created, CreatedFrom: i.source, OSFlavor: "ubuntu", Architecture: i.architecture,
		Protection: schema.ImageProtection{Delete: i.protected}, Labels: i.labels,
	}
	w.Deprecation = i.deprecation
	if i.imageType == systemImage {
		flavor, release, _ := strings.Cut(i.name, "-")
		w.Name, w.OSFlavor, w.OSVersion, w.RapidDeploy = &i.name, flavor, &release, true
	} else if i.status == "available" {
		w.ImageSize = new(float32(1.5))
	}
	return wireImage{Image: w}
}

func deprecateImage(p *project, args arguments) (string, error) {
	days, err := strconv.Atoi(args.at(1, "30"))
	named := filter(p.images.rows, func(i *image) bool { return i.imageType == systemImage && i.name == args[0] })
	if err != nil || len(named) == 0 {
		return "", errors.New("NAME must be that of a system image, and DAYS a whole number")
	}
	for _, i := range named {
		i.deprecation = deprecation(now().AddDate(0, 0, days))
	}
	return "", nil
}

// imageFor finds the image that a server of this type and disk can boot.
func (p *project) imageFor(ref schema.IDOrName, t *serverType, diskGB int) (*image, error) {
	for _, i := range p.images.rows {
		byName := ref.Name != "" && i.name == ref.Name && i.architecture == t.Architecture
		switch {
		case !byName && i.id != ref.ID:
		case i.status != "available":
			return nil, invalid("image", "image %d is not available yet", i.id)
		case i.deprecation != nil && now().After(i.deprecation.UnavailableAfter):
			return nil, invalid("image", "image %d is deprecated and can no longer be used", i.id)
		case i.architecture != t.Architecture:
			return nil, invalid("image", "image architecture %s does not match server type architecture %s", i.architecture, t.Architecture)
		case i.diskGB > diskGB:
			return nil, invalid("image", "image disk is bigger than server type disk")
		default:
			return i, nil
		}
	}
	return nil, invalid("image", "image %q not found", textOf(ref))
}

func mountImages(r routes) {
	k := kind[*image, wireImage]{
		name:   "image",
		table:  func(p *project) *table[*image] { return &p.images },
		render: (*project).renderImage,
		keep: func(c *call, i *image) bool {
			if i.deprecation != nil && c.query.Get("include_deprecated") != "true" {
				return false
			}
			return c.wants("type", i.imageType) && c.wants("status", i.status) && c.wants("architecture", i.architecture)
		},
		update: func(c *call, i *image) error {
			var request schema.ImageUpdateRequest
			if err := firstOf(i.checkOwned(), c.decode(&request)); err != nil {
				return err
			}
			i.description = valueOr(request.Description, i.description)
			return nil
		},
	}
	k.mount(r)
	k.mountProtection(r)
	r["DELETE /images/{id}"] = k.on(func(c *call, i *image) (reply, error) {
		if err := firstOf(i.checkOwned(), i.checkDeletable()); err != nil {
			return refuse(err)
		}
		c.images.remove(i)
		return replyEmpty()
	})
}

func (i *image) checkOwned() error {
	if i.imageType == systemImage {
		return fail("forbidden", "system images cannot be changed")
	}
	return nil
}

func createImage(c *call, s *server, req schema.ServerActionCreateImageRequest) (reply, error) {
	if valueOr(req.Type, snapshotImage) != snapshotImage {
		return refuse(invalid("type", "the lab makes snapshots only"))
	}
	if err := checkLabels(req.Labels); err != nil {
		return refuse(err)
	}
	if len(filter(c.images.rows, func(i *image) bool { return i.imageType == snapshotImage })) >= maxSnapshots {
		return refuse(overLimit("snapshot_limit"))
	}
	i := c.images.insert(&image{
		imageType: snapshotImage, status: "creating", architecture: s.serverType.Architecture, diskGB: s.diskGB,
		description: valueOr(req.Description, "snapshot "+strconv.FormatInt(now().Unix(), 10)),
		os:          s.image.os, baked: s.image.baked, source: &schema.ImageCreatedFrom{ID: s.id, Name: s.name},
	}, c.newID(), "", req.Labels)
	a := c.start(job{command: "create_image", locks: []resource{s, i}, finish: func(err error) {
		i.status = "available"
		if err != nil {
			i.status = "unavailable"
		}
	}})
	return replyCreated(object{"action": a, "image": c.renderImage(i)})
}
