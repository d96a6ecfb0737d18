package systemd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/hkctl/hkctl/lab/assets"
	"github.com/hkctl/hkctl/lab/machine"
)

// volumeDevice is a volume as a machine sees it. Machines have no udev, so the lab makes the
// device node and its link.
type volumeDevice struct {
	// Name and Link are relative to /dev.
	Name, Link string
	Number     uint64
}

func (v volumeDevice) plug(dev string) error {
	link := filepath.Join(dev, v.Link)
	return errors.Join(
		unix.Mknod(filepath.Join(dev, v.Name), unix.S_IFBLK|0o660, int(v.Number)),
		os.MkdirAll(filepath.Dir(link), 0o755),
		os.Symlink("../../"+v.Name, link))
}

func (v volumeDevice) unplug(dev string) error {
	return errors.Join(os.RemoveAll(filepath.Join(dev, v.Link)), os.RemoveAll(filepath.Join(dev, v.Name)))
}

// plugVolumes makes a running machine's devices match its server.
func (g *guest) plugVolumes() error {
	wanted, err := g.lab.volumeDevices(g.server.Volumes, g.boot.volumes)
	if err != nil {
		return err
	}
	dev := g.boot.root() + "/dev"
	for _, v := range g.boot.volumes {
		if !slices.Contains(wanted, v) {
			err = errors.Join(err, v.unplug(dev))
		}
	}
	for _, v := range wanted {
		if !slices.Contains(g.boot.volumes, v) {
			err = errors.Join(err, v.plug(dev))
		}
	}
	g.boot.volumes = wanted
	return err
}

// volumeDevices names a device for each volume. Those already plugged in keep their names.
func (b *Backend) volumeDevices(volumes []machine.Volume, plugged []volumeDevice) ([]volumeDevice, error) {
	var devices []volumeDevice
	for _, v := range volumes {
		d, err := b.volumeDisk(v)
		if err != nil {
			return nil, fmt.Errorf("attach volume %d: %w", v.ID, err)
		}
		device := volumeDevice{Link: strings.TrimPrefix(v.Device, "/dev/"), Number: d.number}
		if i := slices.IndexFunc(plugged, func(p volumeDevice) bool { return p.Link == device.Link }); i >= 0 {
			device.Name = plugged[i].Name
		}
		for letter := 'b'; device.Name == ""; letter++ {
			name := "sd" + string(letter)
			if !slices.ContainsFunc(slices.Concat(plugged, devices), func(p volumeDevice) bool { return p.Name == name }) {
				device.Name = name
			}
		}
		devices = append(devices, device)
	}
	return devices, nil
}

// volumeDisk returns a volume's disk, which is made when the volume is first attached.
func (b *Backend) volumeDisk(v machine.Volume) (*disk, error) {
	size := int64(v.SizeGB) * gigabyte
	b.mu.Lock()
	d := b.volumes[v.ID]
	b.mu.Unlock()
	if d != nil {
		return d, d.grow(size)
	}
	d, err := newDisk(b.work.path, size)
	if err != nil {
		return nil, err
	}
	switch v.Format {
	case "ext4":
		err = d.format("mke2fs", "-q", "-F", "-t", "ext4")
	case "xfs":
		if err = b.cache.Install(context.Background(), assets.Tool{Program: "mkfs.xfs", Package: "xfsprogs"}); err == nil {
			err = d.format("mkfs.xfs", "-q")
		}
	}
	if err != nil {
		d.close()
		return nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.volumes[v.ID] = d
	return d, nil
}

// DeleteVolume implements [machine.Machines].
func (b *Backend) DeleteVolume(_ context.Context, id int64) error {
	if d, ok := take(b, b.volumes, id); ok {
		d.close()
	}
	return nil
}
