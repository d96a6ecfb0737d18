package converge

import (
	"context"
	"path"
	"strings"
)

// growthItems make each file system fill its volume, which the controller may
// have enlarged. An item's undo is the device and its size at the last growth.
func (e *Engine) growthItems() []*item {
	var items []*item
	for _, mount := range e.desired.GetMounts() {
		dir, device := path.Clean(mount.GetPath()), mount.GetDevice()
		key := keyOf(kindVolumeSize, dir)
		items = append(items, &item{key: key, subject: "the file system on " + dir, want: device, inspect: func(context.Context) (*drift, error) {
			if !e.settled(keyOf(kindMount, dir)) {
				return nil, errBlocked
			}
			source, filesystem := e.mountAt(dir)
			sectors, _ := e.disk.Read("/sys/class/block/" + path.Base(source) + "/size")
			size := device + " " + strings.TrimSpace(string(sectors))
			grow := map[string][]string{"ext4": {"resize2fs", device}, "xfs": {"xfs_growfs", dir}}[filesystem]
			if len(sectors) == 0 || grow == nil || e.ledger.Owned[key].Undo == size {
				return nil, nil
			}
			return &drift{kind: "size", expected: true, undo: size, activity: "fitting " + dir + " to its volume", fix: func(ctx context.Context) error {
				return e.command(ctx, grow...)
			}}, nil
		}})
	}
	return items
}
