package systemd

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// mounter builds a machine's filesystem in the current folder. It does nothing after its first error.
type mounter struct{ err error }

func (m *mounter) try(what string, f func() error) {
	if m.err == nil {
		if err := f(); err != nil {
			m.err = fmt.Errorf("%s: %w", what, err)
		}
	}
}

func (m *mounter) mkdir(path string) {
	m.try("make "+path, func() error { return os.MkdirAll(path, 0o755) })
}

func (m *mounter) write(path, text string) {
	m.mkdir(filepath.Dir(path))
	m.try("write "+path, func() error { return os.WriteFile(path, []byte(text), 0o644) })
}

func (m *mounter) mount(source, target, kind string, flags uintptr, options string) {
	if _, err := os.Stat(target); err != nil {
		m.mkdir(target)
	}
	m.try("mount "+target, func() error { return unix.Mount(source, target, kind, flags, options) })
}

func (m *mounter) bind(source, target string) {
	m.mount(source, target, "", unix.MS_BIND|unix.MS_REC, "")
}

// bindReadOnly leaves any mounts below source as writable as they were.
func (m *mounter) bindReadOnly(source, target string) {
	m.bind(source, target)
	m.mount("", target, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, "")
}

func (m *mounter) node(path string, mode uint32, device uint64) {
	m.try("make "+path, func() error { return unix.Mknod(path, mode, int(device)) })
}

func (m *mounter) link(target, path string) {
	m.try("link "+path, func() error { return os.Symlink(target, path) })
}

func (m *mounter) chdir(path string) { m.try("enter "+path, func() error { return os.Chdir(path) }) }

var removedAtFirstBoot = []string{
	"etc/systemd/system/multi-user.target.wants/containerd.service", "etc/hostname",
	"etc/apt/sources.list", "etc/apt/sources.list.d", "var/lib/dbus/machine-id",
}

func (m *mounter) root(plan bootPlan) {
	m.mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "")
	m.mount("tmpfs", plan.Scratch, "tmpfs", 0, "mode=755")
	m.chdir(plan.Scratch)
	m.node("sda", unix.S_IFBLK|0o600, plan.Disk)
	m.mount("sda", "disk", "ext4", unix.MS_NOATIME, "nobarrier,noinit_itable")
	_, err := os.Stat("disk/upper")
	firstBoot := os.IsNotExist(err)
	m.mkdir("disk/upper")
	m.mkdir("disk/work")
	// Links keep the commas and colons of the host's paths out of the mount options.
	var lower []string
	for i, layer := range plan.Layers {
		lower = append(lower, fmt.Sprint("layer", i))
		m.link(layer, lower[i])
	}
	m.mount("overlay", "root", "overlay", 0, "index=off,upperdir=disk/upper,workdir=disk/work,lowerdir="+strings.Join(lower, ":"))
	m.chdir("root")
	if firstBoot {
		// A layer could hide these, but not from a cache that is itself on an overlay, as in a container.
		for _, path := range removedAtFirstBoot {
			m.try("remove "+path, func() error { return os.RemoveAll(path) })
		}
		if plan.NoCloudInit {
			m.write("etc/cloud/cloud-init.disabled", "")
		}
	}
	// containerd's overlay mounts cannot sit on another overlay.
	for _, name := range []string{"rancher", "kubelet", "containerd"} {
		m.mkdir("../disk/" + name)
		m.bind("../disk/"+name, "var/lib/"+name)
	}
	m.bindReadOnly("opt/lab", "opt/lab")
	if plan.ReadOnlyUsr {
		m.bind("usr/local", "usr/local")
		m.bindReadOnly("usr", "usr")
	}
	m.mount("tmpfs", "run", "tmpfs", 0, "mode=755")
}

// seed gives cloud-init its data from memory, so that a machine with a full disk still boots.
func (m *mounter) seed(plan bootPlan) {
	if plan.NoCloudInit {
		return
	}
	const dir = "var/lib/cloud/seed/nocloud"
	m.mount("tmpfs", dir, "tmpfs", 0, "mode=700")
	m.write(dir+"/meta-data", fmt.Sprintf("instance-id: %q\nlocal-hostname: %q\n", plan.InstanceID, plan.Hostname))
	m.write(dir+"/user-data", plan.UserData)
}

func (m *mounter) dev(plan bootPlan) {
	m.mount("tmpfs", "dev", "tmpfs", 0, "mode=755")
	null := unix.Mkdev(1, 3)
	for name, device := range map[string]uint64{
		"null": null, "zero": unix.Mkdev(1, 5), "full": unix.Mkdev(1, 7), "random": unix.Mkdev(1, 8),
		"urandom": unix.Mkdev(1, 9), "tty": unix.Mkdev(5, 0),
		"kmsg": null, // The kubelet insists on opening it, and the host's is none of its business.
	} {
		m.node("dev/"+name, unix.S_IFCHR|0o666, device)
	}
	m.mount("devpts", "dev/pts", "devpts", 0, "newinstance,ptmxmode=666")
	m.link("pts/ptmx", "dev/ptmx")
	m.mkdir("dev/shm")
	for _, v := range plan.Volumes {
		m.try("attach a volume", func() error { return v.plug("dev") })
	}
}

func (m *mounter) proc() {
	m.mount("proc", "proc", "proc", 0, "")
	m.bind("proc/sys/net", "proc/sys/net")
	for _, name := range []string{"sys", "sysrq-trigger", "irq", "bus"} {
		if _, err := os.Stat("proc/" + name); err == nil {
			m.bindReadOnly("proc/"+name, "proc/"+name)
		}
	}
	// These settings are kernel-wide, so a machine gets private copies that change nothing:
	// first those that the kubelet sets, then those that clusters commonly tune.
	for _, name := range []string{
		"vm/overcommit_memory", "vm/panic_on_oom", "kernel/panic", "kernel/panic_on_oops",
		"kernel/keys/root_maxkeys", "kernel/keys/root_maxbytes",
		"vm/swappiness", "vm/max_map_count", "vm/nr_hugepages", "fs/file-max", "fs/aio-max-nr", "kernel/pid_max",
		"fs/inotify/max_user_watches", "fs/inotify/max_user_instances",
	} {
		if value, err := os.ReadFile("proc/sys/" + name); err == nil {
			m.shadow("proc/sys/"+name, string(value))
		}
	}
	bootID, _ := os.ReadFile("proc/sys/kernel/random/uuid")
	m.shadow("proc/sys/kernel/random/boot_id", string(bootID))
	m.shadow("proc/cmdline", "\n")
	m.shadow("proc/swaps", "Filename\tType\tSize\tUsed\tPriority\n") // Else systemd would turn the host's swap off.
}

// shadow hides a kernel file behind a private one.
func (m *mounter) shadow(path, text string) {
	if _, err := os.Stat(path); err == nil {
		m.write("../shadow/"+path, text)
		m.bind("../shadow/"+path, path)
	}
}

func (m *mounter) sys(cgroups cgroup) {
	m.mount("sysfs", "sys", "sysfs", 0, "")
	m.mount("", "sys", "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, "")
	if cgroups[0].Mount != cgroupRoot {
		m.mount("tmpfs", "."+cgroupRoot, "tmpfs", 0, "mode=755")
	}
	for _, h := range cgroups {
		switch {
		case h.Controllers == "":
			m.mount("cgroup2", "."+h.Mount, "cgroup2", 0, "")
		case strings.HasPrefix(h.Controllers, "name="):
			m.mount("cgroup", "."+h.Mount, "cgroup", 0, "none,"+h.Controllers)
		default:
			m.mount("cgroup", "."+h.Mount, "cgroup", 0, h.Controllers)
		}
		if strings.Contains(h.Controllers, ",") {
			for name := range strings.SplitSeq(h.Controllers, ",") {
				m.link(filepath.Base(h.Mount), "."+cgroupRoot+"/"+name)
			}
		}
	}
}

func (m *mounter) pivot() {
	m.try("change the root", func() error { return unix.PivotRoot(".", ".") })
	m.try("let go of the host's root", func() error { return unix.Unmount(".", unix.MNT_DETACH) })
	m.chdir("/")
	m.mount("", "/", "", unix.MS_REC|unix.MS_SHARED, "")
}
