package systemd

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/hkctl/hkctl/lab/assets"
)

const (
	loopControl = "/dev/loop-control"
	loopMajor   = 7
	gigabyte    = 1 << 30
)

// disk is a block device over a sparse file with no name. The kernel frees both when the last
// user lets go, so a killed lab leaves neither.
type disk struct {
	device, backing *os.File
	number          uint64
}

func newDisk(scratch string, size int64) (_ *disk, err error) {
	backing, err := os.CreateTemp(scratch, "disk")
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			backing.Close()
		}
	}()
	if err := errors.Join(os.Remove(backing.Name()), backing.Truncate(size)); err != nil {
		return nil, err
	}
	control, err := os.OpenFile(loopControl, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer control.Close()
	for range 100 {
		index, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
		if err != nil {
			return nil, fmt.Errorf("find a free loop device: %w", err)
		}
		d, err := openLoop(backing.Name(), index)
		if err != nil {
			return nil, err
		}
		config := unix.LoopConfig{Fd: uint32(backing.Fd()), Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR}}
		if err = unix.IoctlLoopConfigure(int(d.device.Fd()), &config); err == nil {
			d.backing = backing
			return d, nil
		}
		d.close()
		if !errors.Is(err, unix.EBUSY) { // Busy: another process took it first.
			return nil, fmt.Errorf("set up loop device %d: %w", index, err)
		}
	}
	return nil, errors.New("set up a loop device: other processes kept taking the free one")
}

// openLoop opens a loop device. In a container /dev may lack it, and then a node at spare stands in.
func openLoop(spare string, index int) (*disk, error) {
	device, err := os.OpenFile(fmt.Sprintf("/dev/loop%d", index), os.O_RDWR, 0)
	if os.IsNotExist(err) {
		if err := unix.Mknod(spare, unix.S_IFBLK|0o600, int(unix.Mkdev(loopMajor, uint32(index)))); err != nil {
			return nil, fmt.Errorf("make a loop device in %s: %w", filepath.Dir(spare), err)
		}
		defer os.Remove(spare)
		device, err = os.OpenFile(spare, os.O_RDWR, 0)
	}
	if err != nil {
		return nil, err
	}
	var stat unix.Stat_t
	if err := unix.Fstat(int(device.Fd()), &stat); err != nil {
		device.Close()
		return nil, err
	}
	return &disk{device: device, number: stat.Rdev}, nil
}

// formatRoot makes a filesystem that is quick to make and cheap to sync. It needs no journal:
// even a killed machine's disk is unmounted cleanly.
func (d *disk) formatRoot() error {
	return d.format("mke2fs", "-q", "-F", "-t", "ext4", "-m", "0", "-N", "400000",
		"-O", "^has_journal,^resize_inode,sparse_super2", "-E", "lazy_itable_init=1,nodiscard,num_backup_sb=0")
}

func (d *disk) format(program string, args ...string) error {
	cmd := exec.Command(program, append(args, "/dev/fd/3")...)
	cmd.ExtraFiles = []*os.File{d.device}
	return assets.Run(cmd)
}

// grow makes the device larger, if size is more than it has.
func (d *disk) grow(size int64) error {
	info, err := d.backing.Stat()
	if err != nil || info.Size() >= size {
		return err
	}
	if err := d.backing.Truncate(size); err != nil {
		return err
	}
	return unix.IoctlSetInt(int(d.device.Fd()), unix.LOOP_SET_CAPACITY, 0)
}

func (d *disk) close() {
	_ = d.device.Close()
	_ = d.backing.Close()
}
