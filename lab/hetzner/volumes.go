package hetzner

import (
	"context"
	"fmt"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
)

const (
	minVolumeGB         = 10
	maxVolumeGB         = 10240
	maxVolumesPerServer = 16
)

type volume struct {
	record
	sizeGB   int
	location schema.Location
	format   *string
	server   *server
	status   string
}

func (v *volume) device() string { return fmt.Sprintf("/dev/disk/by-id/scsi-0HC_Volume_%d", v.id) }

func mountVolumes(r routes) {
	k := kind[*volume, schema.Volume]{
		name:   "volume",
		table:  func(p *project) *table[*volume] { return &p.volumes },
		render: (*project).renderVolume,
		keep:   func(c *call, v *volume) bool { return c.wants("status", v.status) },
	}
	k.mount(r)
	k.mountProtection(r)
	r["POST /volumes"] = withBody(createVolume)
	r["DELETE /volumes/{id}"] = k.on(deleteVolume)
	mountAction(r, k, "attach", attachVolume)
	mountAction(r, k, "detach", detachVolume)
	mountAction(r, k, "resize", func(c *call, v *volume, req schema.VolumeActionResizeVolumeRequest) (reply, error) {
		if req.Size <= v.sizeGB || req.Size > maxVolumeGB {
			return refuse(invalid("size", "a volume can only grow, to at most %d GB", maxVolumeGB))
		}
		v.sizeGB = req.Size
		return replyAction(c.start(job{command: "resize_volume", locks: []resource{v}, touches: present(v.server)}))
	})
}

func (*project) renderVolume(v *volume) schema.Volume {
	return schema.Volume{
		ID: v.id, Name: v.name, Server: idOrNil(v.server), Status: v.status, Location: v.location, Size: v.sizeGB, Format: v.format,
		Protection: schema.VolumeProtection{Delete: v.protected}, Labels: v.labels, LinuxDevice: v.device(), Created: v.created,
	}
}

func createVolume(c *call, req schema.VolumeCreateRequest) (reply, error) {
	s, location, err := c.homeOf(req.Server, textOf(valueOr(req.Location, schema.IDOrName{})))
	v := &volume{sizeGB: req.Size, location: location, format: req.Format, status: "creating"}
	switch format := valueOr(req.Format, "ext4"); {
	case err != nil:
	case req.Size < minVolumeGB || req.Size > maxVolumeGB:
		err = invalid("size", "must be between %d and %d", minVolumeGB, maxVolumeGB)
	case format != "ext4" && format != "xfs":
		err = invalid("format", "must be ext4 or xfs")
	case s != nil && req.Location != nil:
		err = invalid("location", "give either server or location")
	case s != nil:
		err = c.checkAttachable(v, s)
	}
	if err := firstOf(c.volumes.checkNew(req.Name, req.Labels), err, c.faults.checkQuota("volume", len(c.volumes.rows))); err != nil {
		return refuse(err)
	}
	c.volumes.insert(v, c.newID(), req.Name, req.Labels)
	made := newOutcome()
	first := c.start(job{command: "create_volume", locks: []resource{v}, outcome: made, finish: func(error) { v.status = "available" }})
	next := []*action{}
	if s != nil {
		next = append(next, c.startAttaching(v, s, made))
	}
	return replyCreated(object{"volume": c.renderVolume(v), "action": first, "next_actions": next})
}

func deleteVolume(c *call, v *volume) (reply, error) {
	if err := v.checkDeletable(); err != nil {
		return refuse(err)
	}
	if v.server != nil {
		return refuse(fail("service_error", "volume with ID '%d' is still attached to a server", v.id))
	}
	c.volumes.remove(v)
	// The reply has no action that could report a failure.
	c.background(func(ctx context.Context) { _ = c.machines.DeleteVolume(ctx, v.id) })
	return replyEmpty()
}

func (p *project) checkAttachable(v *volume, s *server) error {
	switch {
	case v.server != nil:
		return fail("volume_already_attached", "the volume is already attached to a server")
	case v.location.ID != s.location.ID:
		return invalid("server", "the volume is in %s and the server in %s", v.location.Name, s.location.Name)
	case len(p.volumesOf(s)) >= maxVolumesPerServer:
		return overLimit("volumes_per_server_limit")
	}
	return nil
}

func attachVolume(c *call, v *volume, req schema.VolumeActionAttachVolumeRequest) (reply, error) {
	s, _, err := c.homeOf(&req.Server, "")
	if err == nil {
		err = c.checkAttachable(v, s)
	}
	if err != nil {
		return refuse(err)
	}
	return replyAction(c.startAttaching(v, s, nil))
}

func (p *project) startAttaching(v *volume, s *server, after *outcome) *action {
	v.server = s
	return p.start(job{command: "attach_volume", locks: []resource{v, s}, after: after, finish: func(err error) {
		if err != nil {
			v.server = nil
		}
	}})
}

func detachVolume(c *call, v *volume, _ noBody) (reply, error) {
	s := v.server
	if s != nil {
		if err := s.checkIdle(); err != nil {
			return refuse(err)
		}
	}
	v.server = nil
	return replyAction(c.start(job{command: "detach_volume", locks: append([]resource{v}, present(s)...)}))
}
