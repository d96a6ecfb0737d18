package memhost

import (
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
)

// The unit that the package open-iscsi brings.
const (
	ISCSIUnit     = "/usr/lib/systemd/system/iscsid.service"
	ISCSIUnitText = "[Service]\nExecStart=/usr/sbin/iscsid\n[Install]\nWantedBy=multi-user.target\n"
)

const (
	dpkgStatus  = "/var/lib/dpkg/status"
	kernelHooks = "/etc/kernel/postinst.d"
)

// kernels are the releases that run now, that the next boot starts, and that apt has yet to install.
type kernels struct{ running, installed, published string }

// PublishKernel makes apt's next upgrade install a kernel.
func (m *Machine) PublishKernel(release string) { m.locked(func() { m.kernels.published = release }) }

// InstallKernel does what a kernel's package does. It asks for no reboot, but runs the hooks that may.
func (m *Machine) InstallKernel(release string) { m.locked(func() { m.installKernel(release) }) }

func (m *Machine) installKernel(release string) {
	m.kernels.installed = release
	m.put("/boot/vmlinuz-"+release, nil, 0o644)
	link, target := "/vmlinuz", "boot/vmlinuz-"+release
	if m.ubuntu() {
		link, target = "/boot/vmlinuz", "vmlinuz-"+release
	}
	m.add(link, &inode{mode: fs.ModeSymlink | 0o777, target: target})
	// run-parts skips other names, and files that cannot be run. Of a script, only touch is understood here.
	runnable := regexp.MustCompile(`^[\w-]+$`)
	for _, name := range m.children(kernelHooks) {
		hook := m.files[kernelHooks+"/"+name]
		if !runnable.MatchString(name) || hook.mode&0o111 == 0 {
			continue
		}
		for line := range strings.Lines(string(hook.data)) {
			if file, ok := strings.CutPrefix(strings.TrimSpace(line), "touch "); ok {
				m.put(file, nil, 0o644)
			}
		}
	}
}

func (m *Machine) bootKernel() {
	if m.kernels.running = m.kernels.installed; m.kernels.running != "" {
		m.put("/proc/sys/kernel/osrelease", []byte(m.kernels.running+"\n"), 0o444)
	}
}

func (m *Machine) apt(args []string) {
	if slices.Contains(args, "upgrade") && m.kernels.published != "" {
		m.installKernel(m.kernels.published)
		m.kernels.published = ""
	}
	if i := slices.Index(args, "--"); i >= 0 {
		for _, name := range args[i+1:] {
			m.addLine(dpkgStatus, "Package: "+name+"\nStatus: install ok installed\n")
			if name == "open-iscsi" {
				m.put(ISCSIUnit, []byte(ISCSIUnitText), 0o644)
			}
		}
	}
}

// modprobe knows that each of Ubuntu's kernels has zram in a package of its own.
func (m *Machine) modprobe(args []string) (output string, status int) {
	module, release := args[len(args)-1], m.kernels.running
	if i := slices.Index(args, "--set-version"); i >= 0 {
		release = args[i+1]
	}
	if module == "zram" && release != "" && m.ubuntu() && !m.hasLine(dpkgStatus, "Package: linux-modules-extra-"+release) {
		return fmt.Sprintf("modprobe: FATAL: Module %s not found in directory /lib/modules/%s\n", module, release), 1
	}
	if !slices.Contains(args, "--dry-run") {
		m.makeFolders("/sys/module/"+strings.ReplaceAll(module, "-", "_"), 0o755)
	}
	return "", 0
}

func (m *Machine) ubuntu() bool { return m.hasLine("/etc/os-release", "ID=ubuntu") }

func (m *Machine) hasLine(name, line string) bool {
	file := m.files[name]
	return file != nil && slices.Contains(strings.Split(string(file.data), "\n"), line)
}
