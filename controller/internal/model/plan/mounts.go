package plan

import (
	"fmt"
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/catalogue"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

const kindMount = "mount"

// MountPoint is a folder on one node.
type MountPoint struct{ Node, Path string }

// Folder is an agent's answer about a mount point.
type Folder struct {
	// Files are a few of those that it holds.
	Files []string
	// Failure says why there is no answer.
	Failure string
}

// MountPoints returns what to ask the agents for Input.Folders: the folders that get a volume while their nodes run.
func MountPoints(view *record.View, wanted *spec.Cluster) map[MountPoint]*hkctlv1.FolderQuery {
	queries := map[MountPoint]*hkctlv1.FolderQuery{}
	for _, r := range remountsOf(view, wanted) {
		for _, volume := range r.added() {
			if query := r.query(volume); query != nil && r.hiddenData(volume) == "" {
				queries[MountPoint{r.node.GetName(), volume.Mount}] = query
			}
		}
	}
	return queries
}

// remount is the volumes of a node that stays in its pool, as it has them and as the file wants them.
type remount struct {
	node     *hkctlv1.NodeRecord
	from, to []spec.Volume
	// path is its pool's in the file.
	path string
	data []catalogue.DataFolder
}

// remountsOf includes nodes that are to be replaced, since they take the change while they wait for their turn.
func remountsOf(view *record.View, wanted *spec.Cluster) []remount {
	var all []remount
	for path, pool := range wanted.PoolsByPath() {
		for _, n := range view.SortedNodes() {
			if n.GetPool() != pool.Name || !node.HasMachine(n) {
				continue
			}
			_, running := view.Revision(n.GetRevision())
			was, _ := running.Pool(pool.Name)
			r := remount{node: n, from: was.Volumes, to: pool.Volumes, path: path}
			if len(r.added())+len(r.dropped()) > 0 {
				kept := catalogue.DataFolders(wanted)
				r.data = slices.DeleteFunc(catalogue.DataFolders(running), func(f catalogue.DataFolder) bool { return !slices.Contains(kept, f) })
				all = append(all, r)
			}
		}
	}
	return all
}

func (r remount) added() []spec.Volume   { return mountedOnlyIn(r.to, r.from) }
func (r remount) dropped() []spec.Volume { return mountedOnlyIn(r.from, r.to) }

func mountedOnlyIn(these, others []spec.Volume) []spec.Volume {
	return slices.DeleteFunc(slices.Clone(these), func(v spec.Volume) bool {
		return slices.ContainsFunc(others, func(other spec.Volume) bool { return other.Name == v.Name && other.Mount == v.Mount })
	})
}

// running is false for a new server, whose k3s waits for its volumes, and for one that takes no more changes.
func (r remount) running() bool { return node.HasJoined(r.node) && !node.IsLeaving(r.node) }

// query is nil if there is nothing to ask: what the folder shows now is on a volume that goes.
func (r remount) query(added spec.Volume) *hkctlv1.FolderQuery {
	query := &hkctlv1.FolderQuery{Path: added.Mount}
	for _, old := range r.dropped() {
		if layout.Within(added.Mount, old.Mount) {
			return nil
		}
		query.Skip = append(query.Skip, old.Mount)
	}
	if !r.running() {
		return nil
	}
	return query
}

// hiddenData names whose data a volume lies over, which may be written there at any moment.
func (r remount) hiddenData(volume spec.Volume) string {
	for _, folder := range r.data {
		if layout.Overlap(volume.Mount, folder.Path) {
			return folder.Owner
		}
	}
	return ""
}

// mounts plans the unmounting of volumes, and refuses what a running node cannot take.
func (p *planner) mounts() {
	if p.view == nil {
		return
	}
	// One finding speaks for a whole pool.
	refused := map[string]bool{}
	refuse := func(r remount, volume spec.Volume, f *hkctlv1.Finding) {
		if key := r.path + volume.Mount; f != nil && r.running() && !refused[key] {
			refused[key], f.Node = true, r.node.GetName()
			at := r.path + ".volumes"
			if i := slices.Index(r.to, volume); i >= 0 {
				at = fmt.Sprintf("%s[%d].mount", at, i)
			}
			p.object(at, f)
		}
	}
	for _, r := range remountsOf(p.view, p.wanted) {
		for _, volume := range r.added() {
			refuse(r, volume, p.mountObstacle(r, volume))
		}
		for _, volume := range r.dropped() {
			refuse(r, volume, r.unmountObstacle(volume))
			p.unmount(r, volume)
		}
	}
}

func (p *planner) mountObstacle(r remount, volume spec.Volume) *hkctlv1.Finding {
	name := r.node.GetName()
	if owner := r.hiddenData(volume); owner != "" {
		return finding.MountRefused.Newf("volume %q on %s would hide %s's data on %s", volume.Name, volume.Mount, owner, name)
	}
	if r.query(volume) == nil {
		return nil
	}
	folder, asked := p.Folders[MountPoint{name, volume.Mount}]
	switch {
	case !asked || folder.Failure != "":
		f := finding.MountRefused.Newf("it is not known whether volume %q on %s would hide files on %s", volume.Name, volume.Mount, name)
		f.Evidence = []string{folder.Failure}
		f.Fix = "Plan again once its agent is connected and up to date, or first run `hkctl node replace " + name + "`."
		return f
	case len(folder.Files) > 0:
		f := finding.MountRefused.Newf("volume %q on %s would hide files on %s", volume.Name, volume.Mount, name)
		f.Evidence, f.Fix = folder.Files, "Use an empty folder, or move the files away with `hkctl exec`. "+f.GetFix()
		return f
	}
	return nil
}

func (r remount) unmountObstacle(volume spec.Volume) *hkctlv1.Finding {
	if r.hiddenData(volume) == catalogue.K3sData {
		return finding.MountRefused.Newf("volume %q on %s holds k3s's data, so it cannot be unmounted while %s runs", volume.Name, volume.Mount, r.node.GetName())
	}
	for _, inner := range mountedOnlyIn(r.from, r.dropped()) {
		if layout.Within(inner.Mount, volume.Mount) {
			f := finding.MountRefused.Newf("volume %q cannot be unmounted from %s, since volume %q stays mounted inside it", volume.Name, volume.Mount, inner.Name)
			f.Fix = fmt.Sprintf("Move or remove %q too. %s", inner.Name, f.GetFix())
			return f
		}
	}
	return nil
}

func (p *planner) unmount(r remount, volume spec.Volume) {
	attached := r.node.GetServer().GetVolumes()
	at := slices.IndexFunc(attached, func(v *hkctlv1.Volume) bool { return v.GetName() == volume.Name })
	if at < 0 {
		return
	}
	name, lost := r.node.GetName()+":"+volume.Mount, loss.Mount(attached[at].GetId())
	if i := slices.IndexFunc(r.to, func(v spec.Volume) bool { return v.Name == volume.Name }); i >= 0 {
		p.lose(lost, live, kindMount, name, "volume %q is unmounted, and moves to %s; it is kept with its files, and still bills", volume.Name, r.to[i].Mount)
		return
	}
	change := p.lose(lost, remove, kindMount, name, "volume %q is unmounted; it is kept with its files, and still bills", volume.Name)
	change.Lines = []string{fmt.Sprintf("%d GB, which pods no longer find at %s", attached[at].GetSizeGb(), volume.Mount)}
}
