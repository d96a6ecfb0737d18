package systemd

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/hkctl/hkctl/images/packer"
	"github.com/hkctl/hkctl/lab/assets"
	"github.com/hkctl/hkctl/lab/k3s/release"
	"github.com/hkctl/hkctl/lab/machine"
)

// guestFiles is laid over Debian, to make it boot in a namespace.
//
//go:embed guest
var guestFiles embed.FS

//go:embed transactional-update.sh
var transactionalUpdate []byte

// parts are the cached folders that machines are made from.
type parts struct {
	debian, etcd string
	kubernetes   map[string]string // By version.
}

func newestKubernetes() string {
	versions := assets.KubernetesVersions()
	return versions[len(versions)-1]
}

// Prepare builds what machines are made of, unless it is cached. [New] does so too.
func Prepare(ctx context.Context, progress io.Writer) error {
	cache, err := assets.OpenCache(progress)
	if err == nil {
		_, err = fetchParts(ctx, cache)
	}
	return err
}

func fetchParts(ctx context.Context, cache assets.Cache) (parts, error) {
	p := parts{kubernetes: map[string]string{}}
	if err := cache.Install(ctx, hostTools()...); err != nil {
		return p, err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		p.debian, err = cache.Debian(ctx, "machines", []string{
			"systemd", "systemd-sysv", "dbus", "cloud-init", "containerd", "runc", "containernetworking-plugins",
			"iptables", "nftables", "iproute2", "conntrack", "procps", "busybox-static", "curl", "ca-certificates",
			"openssl", "python3", "kmod", "e2fsprogs", "xfsprogs"})
		return err
	})
	group.Go(func() (err error) {
		p.etcd, err = cache.Etcd(ctx)
		return err
	})
	group.Go(func() (err error) {
		for _, version := range assets.KubernetesVersions() {
			if p.kubernetes[version], err = cache.Kubernetes(ctx, version); err != nil {
				break
			}
		}
		return err
	})
	err := group.Wait()
	return p, err
}

// images holds the layers of one lab's disk images.
type images struct {
	dir, libexec string
	// stock is Debian with the lab's changes and programs, top layer first.
	stock []string
	// clientTools has the programs that the user's command gets.
	clientTools string

	mu       sync.Mutex
	snapshot string
}

func newImages(dir, libexec string, p parts, opts Options) (*images, error) {
	base := filepath.Join(dir, "base")
	im := &images{dir: dir, libexec: libexec, stock: []string{base, p.debian}, clientTools: filepath.Join(dir, "bin")}
	err := errors.Join(
		os.Mkdir(filepath.Join(dir, "mounts"), 0o755),
		os.Mkdir(im.clientTools, 0o755),
		os.Symlink(filepath.Join(p.kubernetes[newestKubernetes()], "kubectl"), filepath.Join(im.clientTools, "kubectl")),
		writeGuestFiles(base),
		pretendInstalled(base, p.debian),
		writePrograms(filepath.Join(base, "opt/lab"), libexec, p),
		addArchives(base, opts.Archives))
	if err == nil && opts.RealK3s {
		err = prepareForRealK3s(base)
	}
	if err = errors.Join(err, openToAll(base)); err != nil {
		return nil, fmt.Errorf("make the machines' image: %w", err)
	}
	return im, nil
}

// layers returns an image's layers, top first. Every OS is Debian 12 underneath.
func (im *images) layers(ctx context.Context, image machine.Image) ([]string, error) {
	if !image.Baked {
		return im.stock, nil
	}
	im.mu.Lock()
	defer im.mu.Unlock()
	if im.snapshot == "" {
		layer, payload := filepath.Join(im.dir, "snapshot"), filepath.Join(im.dir, "payload")
		defer os.RemoveAll(payload)
		if err := packer.WritePayload(payload, filepath.Join(im.libexec, "linux-"+runtime.GOARCH)); err != nil {
			return nil, err
		}
		if err := assets.Run(exec.CommandContext(ctx, "sh", filepath.Join(payload, packer.InstallScript), layer)); err != nil {
			return nil, fmt.Errorf("make the lab's snapshot: %w", err)
		}
		sbin := filepath.Join(layer, "usr/sbin")
		if err := errors.Join(os.MkdirAll(sbin, 0o755),
			os.WriteFile(filepath.Join(sbin, "transactional-update"), transactionalUpdate, 0o755), openToAll(layer)); err != nil {
			return nil, err
		}
		im.snapshot = layer
	}
	return append([]string{im.snapshot}, im.stock...), nil
}

func writeGuestFiles(root string) error {
	files, err := fs.Sub(guestFiles, "guest")
	if err != nil {
		return err
	}
	if err := os.CopyFS(root, files); err != nil {
		return err
	}
	// These would act on the host's kernel or hardware, or only cost time at boot.
	for _, unit := range []string{
		"systemd-modules-load.service", "systemd-binfmt.service", "proc-sys-fs-binfmt_misc.automount",
		"systemd-journald-audit.socket", "systemd-pstore.service", "systemd-remount-fs.service",
		"sys-kernel-debug.mount", "sys-kernel-tracing.mount", "sys-kernel-config.mount", "sys-fs-fuse-connections.mount",
		"dev-hugepages.mount", "console-getty.service", "getty-static.service", "getty.target", "networking.service",
		"apt-daily.timer", "apt-daily-upgrade.timer", "dpkg-db-backup.timer", "fstrim.timer", "e2scrub_all.timer",
		"e2scrub_reap.service", "modprobe@.service", "systemd-random-seed.service", "systemd-sysusers.service",
		"systemd-update-utmp.service", "systemd-update-utmp-runlevel.service", "systemd-repart.service",
		"cloud-init-hotplugd.socket",
		"cloud-init-local.service", // Its job is the network, which the lab has set up already.
	} {
		err = errors.Join(err, os.Symlink("/dev/null", filepath.Join(root, "etc/systemd/system", unit)))
	}
	const swap = "/usr/lib/hk-lab/swap.sh"
	err = errors.Join(err, os.Chmod(root+swap, 0o755), os.Mkdir(root+"/usr/sbin", 0o755))
	for _, name := range []string{"swapon", "swapoff", "zramctl"} {
		err = errors.Join(err, os.Symlink(swap, root+"/usr/sbin/"+name))
	}
	const watchedMount = "/usr/lib/hk-lab/watched-mount.py"
	return errors.Join(err,
		os.Chmod(root+watchedMount, 0o755), os.Symlink(watchedMount, root+"/usr/sbin/mount"), os.Symlink(watchedMount, root+"/usr/sbin/umount"),
		os.WriteFile(filepath.Join(root, "etc/machine-id"), nil, 0o644),
		os.WriteFile(filepath.Join(root, "etc/resolv.conf"), []byte("nameserver "+servicesAddress+"\n"), 0o644))
}

// pretendInstalled makes dpkg list the packages that add-ons need, which apt cannot fetch from inside the lab.
func pretendInstalled(root, debian string) error {
	const status = "var/lib/dpkg/status"
	list, err := os.ReadFile(filepath.Join(debian, status))
	for _, name := range []string{"open-iscsi", "nfs-common", "cryptsetup", "cifs-utils"} {
		list = fmt.Appendf(list, "Package: %s\nStatus: install ok installed\nMaintainer: hk-lab\nArchitecture: all\nVersion: 99:0\nDescription: empty\n\n", name)
	}
	return errors.Join(err, os.MkdirAll(filepath.Join(root, filepath.Dir(status)), 0o755), os.WriteFile(filepath.Join(root, status), list, 0o644))
}

// writePrograms fills /opt/lab, where the k3s stand-in finds what k3s has built in.
func writePrograms(dir, libexec string, p parts) error {
	err := errors.Join(linkAll(p.etcd, filepath.Join(dir, "bin")), os.MkdirAll(filepath.Join(dir, "images"), 0o755))
	for version, from := range p.kubernetes {
		err = errors.Join(err, linkAll(from, filepath.Join(dir, "kubernetes", version)))
	}
	if err != nil {
		return err
	}
	busybox := filepath.Join(p.debian, "usr/bin/busybox")
	applets, err := exec.Command(busybox, "--list").Output()
	if err != nil {
		return fmt.Errorf("list busybox's programs: %w", err)
	}
	containers := map[string]assets.Image{
		"pause":   {Program: busybox, Name: "sleep", Entrypoint: []string{"/bin/sleep", "inf"}},
		"busybox": {Program: busybox, Name: "busybox", Aliases: strings.Fields(string(applets)), Cmd: []string{"sh"}},
	}
	ccm := filepath.Join(libexec, "lab", "ccm")
	if program, err := os.ReadFile(ccm); err == nil { // Machines that run no cluster do without it.
		const name = "hcloud-cloud-controller-manager"
		containers["ccm"] = assets.Image{Program: ccm, Name: name, Entrypoint: []string{"/bin/" + name}}
		if err := os.WriteFile(filepath.Join(dir, "bin", "ccm"), program, 0o755); err != nil {
			return err
		}
	}
	for name, image := range containers {
		image.Tag = "localhost/" + name + ":lab"
		err = errors.Join(err, image.Write(filepath.Join(dir, "images", name+".tar")))
	}
	return err
}

// linkAll hard-links the files of one folder of the cache into another.
func linkAll(from, to string) error {
	entries, err := os.ReadDir(from)
	err = errors.Join(err, os.MkdirAll(to, 0o755))
	for _, entry := range entries {
		err = errors.Join(err, os.Link(filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name())))
	}
	return err
}

// openToAll undoes a strict umask, which would keep the machines' own users out of /etc.
func openToAll(root string) error {
	return filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
		if err != nil || !d.IsDir() && !d.Type().IsRegular() {
			return err
		}
		info, err := d.Info()
		if err != nil {
			return err
		}
		if info.Mode()&0o100 != 0 {
			return os.Chmod(path, 0o755)
		}
		return os.Chmod(path, 0o644)
	})
}

// K3s implements [machine.Backend]. Arm types run the host's programs too.
func (b *Backend) K3s(version string, _ machine.Arch) (machine.Asset, error) {
	if _, err := os.Stat(filepath.Join(b.libexec, "lab", "ccm")); err != nil {
		return machine.Asset{}, fmt.Errorf("find the CCM stand-in: %w; run make build", err)
	}
	program, err := os.ReadFile(filepath.Join(b.libexec, "lab", "k3s"))
	if err != nil {
		return machine.Asset{}, fmt.Errorf("read the k3s stand-in: %w; run make build", err)
	}
	return machine.Asset{Data: release.Stamp(program, version)}, nil
}
