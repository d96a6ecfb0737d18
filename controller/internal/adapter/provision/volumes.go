package provision

import (
	"context"
	"fmt"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// volumeSteps give a server its slot's volumes. They also drop from its record those that the pool no
// longer lists, which stay the slot's, and stay attached until the server is deleted.
func (p *pass) volumeSteps(ctx context.Context, pool spec.Pool, s *hetznerapi.Server, slot *hkctlv1.Slot) []step {
	recorded := s.Volumes
	s.Volumes = nil
	var steps []step
	for i, want := range pool.Volumes {
		var have *hkctlv1.Volume
		if at := slices.IndexFunc(recorded, func(v *hkctlv1.Volume) bool { return v.GetName() == want.Name }); at >= 0 {
			have = recorded[at]
		}
		s.Volumes = append(s.Volumes, have)
		right := slices.Contains(s.VolumeIDs, have.GetId()) && int(have.GetSizeGb()) >= want.Size.GB()
		if owned := node.SlotVolume(slot, want.Name, s.GetLocation()); have == nil && owned != nil {
			have = &hkctlv1.Volume{Id: owned.GetId(), Inherited: true}
		}
		detail := fmt.Sprintf("attach volume %q of %v", want.Name, want.Size)
		if have != nil && !slices.Contains(s.VolumeIDs, have.GetId()) {
			detail += ", or an empty one if it was deleted"
		}
		steps = append(steps, step{!right, detail, func() (err error) {
			if s.Volumes[i], err = p.ensureVolume(ctx, pool, s, want, have); err == nil && !slices.Contains(s.VolumeIDs, s.Volumes[i].GetId()) {
				s.VolumeIDs = append(s.VolumeIDs, s.Volumes[i].GetId())
			}
			return err
		}})
	}
	return steps
}

func (p *pass) nodeSelector(node string) string {
	return hetznerdata.Selector(p.id) + "," + hetznerdata.LabelNode + "=" + node
}

// nodeLabels say whose a volume or a floating IP is now.
func nodeLabels(pool spec.Pool, s *hetznerapi.Server) map[string]string {
	return map[string]string{hetznerdata.LabelPool: pool.Name, hetznerdata.LabelNode: s.Name}
}

// isAnotherClusters keeps a record that was copied from another cluster's backup away from what that cluster owns.
func (p *pass) isAnotherClusters(labels map[string]string) bool {
	return labels[hetznerdata.LabelCluster] != "" && !hetznerdata.Owned(labels, p.id)
}

// findVolume goes by the recorded ID. The labels find one that was made and not recorded, or that the file lists again.
func (p *pass) findVolume(ctx context.Context, s *hetznerapi.Server, name string, recorded *hkctlv1.Volume) (*hcloud.Volume, error) {
	if recorded != nil {
		if volume, _, err := p.api.Volume.GetByID(ctx, recorded.GetId()); err != nil || volume != nil && !p.isAnotherClusters(volume.Labels) {
			return volume, err
		}
	}
	// A restored record may lack what the server has, and one listing that lacks it too must not put an empty volume in its place.
	for _, id := range s.VolumeIDs {
		volume, _, err := p.api.Volume.GetByID(ctx, id)
		if err != nil || volume != nil && hetznerdata.Owned(volume.Labels, p.id) && volume.Labels[hetznerdata.LabelVolume] == name {
			return volume, err
		}
	}
	selector := p.nodeSelector(s.Name) + "," + hetznerdata.LabelVolume + "=" + name
	listed, err := p.api.Volume.AllWithOpts(ctx, hcloud.VolumeListOpts{ListOpts: hetznerapi.Labelled(selector)})
	return first(listed), err
}

func (p *pass) ensureVolume(ctx context.Context, pool spec.Pool, s *hetznerapi.Server, want spec.Volume, recorded *hkctlv1.Volume) (*hkctlv1.Volume, error) {
	volume, err := p.findVolume(ctx, s, want.Name, recorded)
	if err != nil {
		return nil, err
	}
	if volume == nil {
		if volume, err = p.createVolume(ctx, pool, s, want); err != nil {
			return nil, err
		}
	}
	if volume.Server != nil && volume.Server.ID != s.GetId() {
		return nil, p.attachedElsewhere(ctx, volume, s.Name)
	}
	finish, size := p.client.Finish(ctx), max(volume.Size, want.Size.GB())
	err = p.run("volume", volume.Name,
		step{volume.Server == nil, "attach it", func() error {
			return finish(p.api.Volume.AttachWithOpts(ctx, volume, hcloud.VolumeAttachOpts{Server: &hcloud.Server{ID: s.GetId()}, Automount: new(false)}))
		}},
		step{volume.Size < size, "grow it", func() error { return finish(p.api.Volume.Resize(ctx, volume, size)) }})
	if err == nil {
		err = p.protectVolume(ctx, hetznerdata.Resource{ID: volume.ID, Name: volume.Name, Labels: volume.Labels, Protected: volume.Protection.Delete}, nodeLabels(pool, s))
	}
	return &hkctlv1.Volume{Id: volume.ID, Name: want.Name, Device: volume.LinuxDevice, SizeGb: uint32(size), Inherited: recorded.GetInherited() && recorded.GetId() == volume.ID}, err
}

// attachedElsewhere is an error that a retry cures if the other server was deleted, since Hetzner detaches its volumes a little later.
func (p *pass) attachedElsewhere(ctx context.Context, volume *hcloud.Volume, nodeName string) error {
	holder, err := p.client.Server(ctx, volume.Server.ID)
	switch {
	case err != nil:
		return err
	case holder == nil || holder.Status == hetznerdata.StatusDeleting:
		return finding.HetznerUnavailable.Errorf("Hetzner has yet to detach volume %q of %s from a deleted server", volume.Name, nodeName)
	}
	f := finding.VolumeTaken.Newf("volume %q of %s is attached to the server %s", volume.Name, nodeName, holder.Name)
	f.Fix = fmt.Sprintf("Unmount it there, run `hcloud volume detach %d`, and apply again.", volume.ID)
	return finding.List{f}.Err()
}

// createVolume has Hetzner format it, and leaves attaching to the step that also mends a detached one.
func (p *pass) createVolume(ctx context.Context, pool spec.Pool, s *hetznerapi.Server, want spec.Volume) (*hcloud.Volume, error) {
	name := uniqueName(p.id, s.Name, want.Name)
	var actions []*hcloud.Action
	volume, err := creation[hcloud.Volume]{
		kind: "volume", name: name, byName: p.api.Volume.GetByName,
		labels: func(v *hcloud.Volume) map[string]string { return v.Labels },
		create: func() (*hcloud.Volume, error) {
			result, _, err := p.api.Volume.Create(ctx, hcloud.VolumeCreateOpts{
				Name: name, Size: want.Size.GB(), Location: &hcloud.Location{Name: s.Location}, Format: new(string(want.Filesystem)),
				Labels: p.labels(nodeLabels(pool, s), map[string]string{hetznerdata.LabelVolume: want.Name}),
			})
			actions = append(result.NextActions, result.Action)
			return result.Volume, err
		},
	}.run(ctx, p.id)
	if err != nil {
		return nil, err
	}
	return volume, p.client.Wait(ctx, actions...)
}
