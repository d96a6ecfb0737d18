package converge

import (
	"cmp"
	"context"
	"fmt"
	"path"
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
		items = append(items, &item{key: key, subject: dir, want: device, perBoot: true, inspect: func(context.Context) (*drift, error) {
			if !path.IsAbs(dir) || !path.IsAbs(device) {
				return nil, fmt.Errorf("mount %q on %q: both must be absolute paths", device, dir)
			}
			was := e.ledger.Owned[key].Want
			if e.mounted(dir) && (was == "" || was == device) {
				return nil, nil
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
	return items
}

func (e *Engine) mounted(dir string) bool {
	mounts, _ := e.disk.Read("/proc/self/mounts")
	escaped := strings.NewReplacer(" ", `\040`, "\t", `\011`, "\n", `\012`, `\`, `\134`).Replace(dir)
	return strings.Contains(string(mounts), " "+escaped+" ")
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
