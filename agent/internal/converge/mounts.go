package converge

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"

	"github.com/hkctl/hkctl/agent/internal/fault"
	"github.com/hkctl/hkctl/agent/internal/run"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

// foundEmpty is the ledger's note for a mount whose folder was seen to be empty.
const foundEmpty = "empty"

func (e *Engine) mountItems() []*item {
	var items []*item
	for _, mount := range e.desired.GetMounts() {
		dir, device := path.Clean(mount.GetPath()), mount.GetDevice()
		key := keyOf(kindMount, dir)
		items = append(items, &item{key: key, subject: dir, want: device, perBoot: true, inspect: func(ctx context.Context) (*drift, error) {
			if !path.IsAbs(dir) || !path.IsAbs(device) {
				return nil, fmt.Errorf("mount %q on %q: both must be absolute paths", device, dir)
			}
			was := e.ledger.Owned[key].Want
			if source, _ := e.mountAt(dir); was == "" && source != "" && !e.isDevice(source, device) {
				return nil, &fault.Error{Cause: pb.Cause_CAUSE_MOUNT_HIDES_FILES, Subject: dir, Err: fmt.Errorf("%s is mounted on %s already, and the agent did not mount it", source, dir)}
			}
			if e.mounted(dir) && (was == "" || was == device) {
				return e.inspectVolumeLabel(ctx, dir)
			}
			inTheWay := func(oldDir, oldDevice string) bool { return oldDevice == device || layout.Overlap(oldDir, dir) }
			if e.awaitsVolume(path.Dir(dir)) || e.stillMounted(inTheWay) {
				return nil, errBlocked
			}
			if !e.disk.Exists(device) {
				e.waitingFor = "waiting for the volume " + device
				return nil, &fault.Error{Cause: pb.Cause_CAUSE_NO_DEVICE, Subject: device, Err: fmt.Errorf("there is no device %s to mount on %s", device, dir)}
			}
			wanted, note := e.desired.GetFiles(), foundEmpty
			check := func() ([]string, error) { return e.checkEmpty(dir, wanted) }
			// An older agent may have mounted it over files. The volume has had the live data since, so it returns at each boot.
			if was == device && e.ledger.Owned[key].Undo != foundEmpty {
				check, note = func() ([]string, error) { return nil, nil }, ""
			}
			if !e.mounted(dir) {
				if _, err := check(); err != nil {
					return nil, err
				}
			}
			return &drift{kind: "unmounted", found: "was not mounted", activity: "mounting " + dir, undo: note, fix: func(ctx context.Context) error {
				return e.mount(ctx, mount, dir, check)
			}}, nil
		}})
	}
	// A volume comes before one that is mounted inside it.
	slices.SortFunc(items, func(a, b *item) int { return cmp.Compare(a.key, b.key) })
	return items
}

// awaitsVolume reports whether a path is on a volume that is not ready. What was written there now would be hidden.
func (e *Engine) awaitsVolume(name string) bool {
	return slices.ContainsFunc(e.desired.GetMounts(), func(mount *pb.Mount) bool {
		dir := path.Clean(mount.GetPath())
		return layout.Within(name, dir) && !e.settled(keyOf(kindMount, dir))
	})
}

// mountAt returns what is mounted on a folder, or nothing.
func (e *Engine) mountAt(dir string) (source, filesystem string) {
	for _, mount := range e.disk.Mounts() {
		if mount.Dir == dir {
			source, filesystem = mount.Source, mount.Filesystem
		}
	}
	return source, filesystem
}

// isDevice reports whether a mount's source is a device. The kernel names the one that a link in /dev/disk leads to.
func (e *Engine) isDevice(source, device string) bool {
	info, _ := e.disk.Stat(device) // A missing device has no target.
	return source == device || path.Base(source) == path.Base(info.Target)
}

// stillMounted reports whether a volume that the desired state has dropped, and that matches, is yet to be unmounted.
func (e *Engine) stillMounted(matches func(dir, device string) bool) bool {
	return slices.ContainsFunc(e.plan.removals, func(it *item) bool {
		k, dir := splitKey(it.key)
		return k == kindMount && e.known(it.key) && matches(dir, e.ledger.Owned[it.key].Want)
	})
}

// checkEmpty fails if a volume on a folder would hide files. It returns those that do not count:
// the agent's own copies of wanted files, which it writes again on the volume.
func (e *Engine) checkEmpty(dir string, wanted []*pb.File) (copies []string, err error) {
	files, err := e.disk.FilesIn(dir, func(name string) bool {
		i := slices.IndexFunc(wanted, func(file *pb.File) bool { return file.GetPath() == name })
		if i < 0 {
			return false
		}
		note, _ := e.originals.Note(name) // An older agent kept none.
		if content, err := e.disk.Read(name); err != nil || note.Existed || !bytes.Equal(content, wanted[i].GetContent()) {
			return false
		}
		copies = append(copies, name)
		return true
	})
	if len(files) > 0 {
		err = &fault.Error{Cause: pb.Cause_CAUSE_MOUNT_HIDES_FILES, Subject: dir, Err: fmt.Errorf("a volume on %s would hide files, such as %q", dir, files)}
	}
	return copies, err
}

func (e *Engine) mounted(dir string) bool {
	_, filesystem := e.mountAt(dir)
	return filesystem != ""
}

// blkidNothing is blkid's status for a blank device, and also for one that it could not read.
const blkidNothing = 2

func (e *Engine) mount(ctx context.Context, volume *pb.Mount, dir string, checkEmpty func() (copies []string, err error)) error {
	device, filesystem := volume.GetDevice(), cmp.Or(volume.GetFilesystem(), "ext4")
	if filesystem != "ext4" && filesystem != "xfs" {
		return fmt.Errorf("the file system %q is neither ext4 nor xfs", filesystem)
	}
	if err := e.unmount(ctx, dir); err != nil {
		return err
	}
	probe, err := run.Command(ctx, e.Host.Commands, "blkid", "--probe", "--output", "export", device)
	if probe.Status == blkidNothing && len(probe.Output) == 0 {
		// A damaged superblock looks the same, and fsck may yet recover the files.
		if volume.GetInherited() {
			return fmt.Errorf("%s comes from an earlier node and shows no file system, so it is not formatted; repair it with fsck, or format it with mkfs.%s", device, filesystem)
		}
		err = e.command(ctx, "mkfs."+filesystem, "-q", device)
	}
	if err != nil {
		return err
	}
	// Formatting takes a while, and another volume may have covered the folder until now.
	copies, err := checkEmpty()
	if err != nil {
		return err
	}
	for _, name := range copies {
		if err := e.disk.Delete(name); err != nil {
			return err
		}
	}
	if err := e.disk.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return e.command(ctx, "mount", "-o", "discard", device, dir)
}

func (e *Engine) unmount(ctx context.Context, dir string) error {
	if !e.mounted(dir) {
		return nil
	}
	return e.command(ctx, "umount", dir)
}
