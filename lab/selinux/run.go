package selinux

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/hkctl/hkctl/lab/assets"
)

// succeeded is the last line of a scenario that did. QEMU's own status says nothing of it.
const succeeded = "scenario ended with status 0\n"

// Run boots a fresh guest, copies the scenario's files into it, runs its scenario.sh among them as
// root, and returns what that printed. Bound ctx: a script that never ends keeps the guest up.
func Run(ctx context.Context, scenario fs.FS, progress io.Writer) (string, error) {
	dir, err := image(ctx, progress)
	if err != nil {
		return "", err
	}
	scratch, err := os.MkdirTemp("", "hk-lab-selinux-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	disk, err := os.Create(filepath.Join(scratch, "scenario.tar"))
	if err != nil {
		return "", err
	}
	// A link keeps the commas of the cache's path out of QEMU's options.
	if err := errors.Join(writeTar(disk, scenario), disk.Close(), os.Symlink(dir, filepath.Join(scratch, "image"))); err != nil {
		return "", err
	}

	// The kernel has NVMe and ext4 built in, and so needs no initrd. setpriv ends QEMU if this process dies.
	cmd := exec.CommandContext(ctx, "setpriv", "--pdeathsig", "KILL", qemu,
		"-accel", "tcg", "-smp", "1", "-m", "768", "-nodefaults", "-nic", "none", "-display", "none", "-no-reboot",
		"-kernel", "image/vmlinuz",
		"-append", "root=/dev/nvme0n1 rw console=ttyS0 quiet panic=-1 mitigations=off security=selinux enforcing=1",
		"-drive", "id=root,file=image/root.img,format=raw,if=none,snapshot=on", "-device", "nvme,drive=root,serial=root",
		"-drive", "id=scenario,file=scenario.tar,format=raw,if=none", "-device", "virtio-blk-pci,drive=scenario",
		"-serial", "file:console.txt",
		"-device", "virtio-serial-pci", "-chardev", "file,id=results,path=results.txt", "-device", "virtserialport,chardev=results,name=results")
	cmd.Dir = scratch
	err = errors.Join(assets.Run(cmd), ctx.Err())
	results, _ := os.ReadFile(filepath.Join(scratch, "results.txt"))
	output, ok := strings.CutSuffix(string(results), succeeded)
	if err == nil && !ok {
		err = errors.New("the scenario failed")
	}
	if err != nil {
		console, _ := os.ReadFile(filepath.Join(scratch, "console.txt"))
		return output, fmt.Errorf("SELinux guest: %w\nits output:\n%s\nits console:\n%s", err, output, console)
	}
	return output, nil
}

func writeTar(to io.Writer, files fs.FS) error {
	w := tar.NewWriter(to)
	return errors.Join(w.AddFS(files), w.Close())
}
