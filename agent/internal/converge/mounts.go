package converge

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/agent/internal/fault"
	"github.com/hkctl/hkctl/agent/internal/run"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
)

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
			if e.mounted(dir) && (was == "" || was == device) {
				return e.inspectVolumeLabel(ctx, dir)
			}
			if e.awaitsVolume(path.Dir(dir)) {
				return nil, errBlocked
			}
			if !e.disk.Exists(device) {
				e.waitingFor = "waiting for the volume " + device
				return nil, &fault.Error{Cause: pb.Cause_CAUSE_NO_DEVICE, Subject: device, Err: fmt.Errorf("there is no device %s to mount on %s", device, dir)}
			}
			return &drift{kind: "unmounted", found: "was not mounted", activity: "mounting " + dir, fix: func(ctx context.Context) error {
				return e.mount(ctx, device, dir, cmp.Or(mount.GetFilesystem(), "ext4"))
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
		return within(name, dir) && !e.settled(keyOf(kindMount, dir))
	})
}

// within reports whether a path is a folder, or lies below it.
func within(name, dir string) bool { return name == dir || strings.HasPrefix(name, dir+"/") }

// mountAt returns what is mounted on a folder, or nothing.
func (e *Engine) mountAt(dir string) (source, filesystem string) {
	mounts, _ := e.disk.Read("/proc/self/mounts")
	escaped := strings.NewReplacer(" ", `\040`, "\t", `\011`, "\n", `\012`, `\`, `\134`).Replace(dir)
	for line := range strings.Lines(string(mounts)) {
		if fields := strings.SplitN(line, " ", 4); len(fields) == 4 && fields[1] == escaped {
			source, filesystem = fields[0], fields[2]
		}
	}
	return source, filesystem
}

func (e *Engine) mounted(dir string) bool {
	_, filesystem := e.mountAt(dir)
	return filesystem != ""
}

// blkidNothing is blkid's status for a blank device, and also for one that it could not read.
const blkidNothing = 2

func (e *Engine) mount(ctx context.Context, device, dir, filesystem string) error {
	if filesystem != "ext4" && filesystem != "xfs" {
		return fmt.Errorf("the file system %q is neither ext4 nor xfs", filesystem)
	}
	if err := e.unmount(ctx, dir); err != nil {
		return err
	}
	probe, err := run.Command(ctx, e.Host.Commands, "blkid", "--probe", "--output", "export", device)
	if probe.Status == blkidNothing && len(probe.Output) == 0 {
		err = e.command(ctx, "mkfs."+filesystem, "-q", device)
	}
	if err != nil {
		return err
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
