package memhost

import (
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
)

// tree is a folder's files, by their paths below it. The folder itself is "".
type tree map[string]*inode

// volume is a block device.
type volume struct {
	// filesystem is empty on a blank device.
	filesystem string
	// size is the device's, and usable the file system's, in bytes.
	size, usable int64
	// files is nil while they are mounted.
	files tree
}

// mount is a mounted volume, and the files that it hides.
type mount struct {
	device, dir string
	hidden      tree
}

const (
	newVolumeBytes = 10 << 30
	sectorBytes    = 512
)

// AddDevice attaches a block device of 10 GiB, with a file system or with "" for none.
// One that was attached before with the same file system keeps its files.
func (m *Machine) AddDevice(device, filesystem string) {
	m.locked(func() {
		if old := m.volumes[device]; old == nil || old.filesystem != filesystem {
			m.volumes[device] = &volume{size: newVolumeBytes}
			m.format(m.volumes[device], filesystem)
		}
		m.put(device, nil, fs.ModeDevice|0o660)
		m.showVolumes()
	})
}

// GrowDevice enlarges a block device, and not the file system on it.
func (m *Machine) GrowDevice(device string, bytes int64) {
	m.locked(func() {
		m.volumes[device].size = bytes
		m.showVolumes()
	})
}

// FilesystemSize returns how much of a block device its file system covers.
func (m *Machine) FilesystemSize(device string) (bytes int64) {
	m.locked(func() { bytes = m.volumes[device].usable })
	return bytes
}

func (m *Machine) showVolumes() {
	for device, v := range m.volumes {
		m.put("/sys/class/block/"+path.Base(device)+"/size", []byte(strconv.FormatInt(v.size/sectorBytes, 10)+"\n"), 0o444)
	}
}

func (m *Machine) format(v *volume, filesystem string) {
	v.filesystem, v.usable, v.files = filesystem, v.size, tree{"": {mode: fs.ModeDir | 0o755, label: NoLabel}}
	if filesystem == "ext4" {
		v.files["/lost+found"] = &inode{mode: fs.ModeDir | 0o700, label: NoLabel}
	}
}

// volumeTool stands in for the tools that take a device or a mount point as their last argument.
func (m *Machine) volumeTool(name string, args []string) (output string, status int) {
	last := args[len(args)-1]
	v, mounted := m.volumes[last], slices.IndexFunc(m.mounts, func(at mount) bool { return at.dir == last })
	switch {
	case name == "mount":
		return m.mount(args[len(args)-2], last)
	case name == "blkid" && (v == nil || v.filesystem == ""):
		return "", 2
	case name == "blkid":
		return "TYPE=" + v.filesystem + "\n", 0
	case strings.HasPrefix(name, "mkfs.") && v != nil:
		m.format(v, strings.TrimPrefix(name, "mkfs."))
	case name == "umount" && mounted >= 0:
		m.unmount(mounted)
	case name == "resize2fs" && v != nil && v.filesystem == "ext4":
		v.usable = v.size
	case name == "xfs_growfs" && mounted >= 0 && m.volumes[m.mounts[mounted].device].filesystem == "xfs":
		v = m.volumes[m.mounts[mounted].device]
		v.usable = v.size
	default:
		return name + ": cannot work on " + strconv.Quote(last) + "\n", 1
	}
	return "", 0
}

func (m *Machine) mount(device, dir string) (output string, status int) {
	v := m.volumes[device]
	if v == nil || v.filesystem == "" || v.files == nil || m.files[dir] == nil {
		return "mount: wrong fs type, bad option, bad superblock on " + strconv.Quote(device) + "\n", 32
	}
	m.mounts = append(m.mounts, mount{device: device, dir: dir, hidden: m.swapTree(dir, v.files)})
	v.files = nil
	m.addLine("/proc/self/mounts", device+" "+mountEscape(dir)+" "+v.filesystem+" rw 0 0")
	return "", 0
}

func (m *Machine) unmount(i int) {
	at := m.mounts[i]
	m.volumes[at.device].files = m.swapTree(at.dir, at.hidden)
	m.mounts = slices.Delete(m.mounts, i, i+1)
	m.removeLines("/proc/self/mounts", " "+mountEscape(at.dir)+" ")
}

// swapTree puts other files in a folder's place, and returns those that were there.
func (m *Machine) swapTree(dir string, other tree) tree {
	old := tree{}
	maps.DeleteFunc(m.files, func(name string, node *inode) bool {
		if within(name, dir) {
			old[name[len(dir):]] = node
		}
		return within(name, dir)
	})
	for name, node := range other {
		m.files[dir+name] = node
	}
	return old
}

func (m *Machine) onVolume(name string) bool {
	return slices.ContainsFunc(m.mounts, func(at mount) bool { return within(name, at.dir) })
}

func mountEscape(path string) string { return strings.ReplaceAll(path, " ", `\040`) }

// mountOf returns the mount point of the volume that a path is on, or "".
func (m *Machine) mountOf(name string) (dir string) {
	for _, at := range m.mounts {
		if within(name, at.dir) {
			dir = at.dir
		}
	}
	return dir
}

// Disk is a block device with its files, between two machines.
type Disk struct{ volume *volume }

// Unplug takes a block device away, mounted or not.
func (m *Machine) Unplug(device string) (disk Disk) {
	m.locked(func() {
		if i := slices.IndexFunc(m.mounts, func(at mount) bool { return at.device == device }); i >= 0 {
			for outer, inner := m.mounts[i].dir, len(m.mounts)-1; inner >= i; inner-- {
				if within(m.mounts[inner].dir, outer) {
					m.unmount(inner)
				}
			}
		}
		disk.volume = m.volumes[device]
		delete(m.volumes, device)
		delete(m.files, device)
	})
	return disk
}

// Plug attaches a block device that Unplug returned.
func (m *Machine) Plug(device string, disk Disk) {
	m.locked(func() {
		m.volumes[device] = disk.volume
		m.put(device, nil, fs.ModeDevice|0o660)
		m.showVolumes()
	})
}

// ReadVolume returns a file on a block device, mounted or not, by its path below the mount point.
func (m *Machine) ReadVolume(device, name string) (content []byte) {
	m.locked(func() {
		if i := slices.IndexFunc(m.mounts, func(at mount) bool { return at.device == device }); i >= 0 {
			content = m.files[m.mounts[i].dir+name].content()
		} else {
			content = Disk{m.volumes[device]}.Read(name)
		}
	})
	return content
}

// Read returns a file by its path below the mount point, or nil.
func (d Disk) Read(name string) []byte {
	if d.volume == nil {
		return nil
	}
	return d.volume.files[name].content()
}

func (n *inode) content() []byte {
	if n == nil {
		return nil
	}
	return slices.Clone(n.data)
}
