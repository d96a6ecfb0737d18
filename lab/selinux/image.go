// Package selinux boots a Debian guest under QEMU with SELinux enforcing, and runs a script in it.
// It needs neither KVM nor SELinux on the host, and the guest has no network.
package selinux

import (
	"context"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"runtime"

	"github.com/hkctl/hkctl/lab/assets"
)

//go:embed guest
var guestFiles embed.FS

const qemu = "qemu-system-x86_64"

func hostTools() []assets.Tool {
	return []assets.Tool{{Program: qemu, Package: "qemu-system-x86"}, {Program: "mke2fs", Package: "e2fsprogs"}}
}

// Available says why this host cannot run the guest, or returns nil.
func Available() error {
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		return fmt.Errorf("its image is built on linux/amd64, and this is %s/%s", runtime.GOOS, runtime.GOARCH)
	}
	if os.Geteuid() != 0 {
		return errors.New("building its image needs root; run this with sudo")
	}
	if err := assets.Run(exec.Command("unshare", "--mount", "true")); err != nil {
		return fmt.Errorf("building its image needs a mount namespace, so a container must be privileged: %w", err)
	}
	return assets.CanInstall(append(hostTools(), assets.Mmdebstrap)...)
}

// Prepare builds the guest's image, unless it is cached. [Run] does so too.
func Prepare(ctx context.Context, progress io.Writer) error {
	_, err := image(ctx, progress)
	return err
}

// image returns the folder with the guest's kernel and labelled root disk.
func image(ctx context.Context, progress io.Writer) (string, error) {
	cache, err := assets.OpenCache(progress)
	if err != nil {
		return "", err
	}
	if err := cache.Install(ctx, hostTools()...); err != nil {
		return "", err
	}
	debian, err := cache.Debian(ctx, "selinux-debian", []string{
		"systemd", "systemd-sysv", "udev", "dbus", "kmod", "iproute2", "nftables", "linux-image-cloud-amd64",
		"selinux-policy-default", "policycoreutils", "selinux-utils", "auditd"})
	if err != nil {
		return "", err
	}
	files, err := fs.Sub(guestFiles, "guest")
	if err != nil {
		return "", err
	}
	recipe := sha256.New()
	fmt.Fprint(recipe, debian)
	if err := writeTar(recipe, files); err != nil {
		return "", err
	}
	return cache.Ensure(ctx, fmt.Sprintf("selinux-guest-%.4x", recipe.Sum(nil)), "the SELinux guest's image", func(dir string) error {
		if err := os.CopyFS(dir, files); err != nil {
			return err
		}
		pack := exec.CommandContext(ctx, "unshare", "--mount", "sh", "pack.sh", debian)
		pack.Dir = dir
		return assets.Run(pack)
	})
}
