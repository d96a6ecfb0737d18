package linux

import (
	"context"
	"errors"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hkctl/hkctl/agent/host"
)

// New returns this machine. It connects to nothing until it is used.
func New() host.Host {
	manager := &systemd{}
	// The journal writes a boot's ID with no dashes.
	bootID, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return host.Host{
		Files: files{}, Commands: commands{}, Systemd: manager, Journal: journal{commands{}},
		SELinux: newSELinux(commands{}), Network: &network{commands: commands{}},
		OS: system{manager, strings.ReplaceAll(strings.TrimSpace(string(bootID)), "-", "")},
	}
}

type system struct {
	manager *systemd
	bootID  string
}

func (system) Now() time.Time   { return time.Now() }
func (s system) BootID() string { return s.bootID }

func (system) Memory() (total, available uint64, err error) {
	data, err := os.ReadFile("/proc/meminfo")
	return kibibytes(string(data), "MemTotal:"), kibibytes(string(data), "MemAvailable:"), err
}

func kibibytes(meminfo, name string) uint64 {
	_, rest, _ := strings.Cut(meminfo, name)
	number, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
	n, _ := strconv.ParseUint(number, 10, 64)
	return n << 10
}

func (system) Disk(path string) (total, free uint64, err error) {
	var fs unix.Statfs_t
	err = unix.Statfs(path, &fs)
	return fs.Blocks * uint64(fs.Bsize), fs.Bavail * uint64(fs.Bsize), err
}

func (system) Kill(pid int) error {
	if err := unix.Kill(pid, unix.SIGKILL); !errors.Is(err, unix.ESRCH) {
		return err
	}
	return nil
}

func (s system) Reboot(ctx context.Context) error { return s.manager.reboot(ctx) }
