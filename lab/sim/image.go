package sim

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/hkctl/hkctl/agent/host/memhost"
	"github.com/hkctl/hkctl/lab/machine"
	"github.com/hkctl/hkctl/proto/layout"
	"github.com/hkctl/hkctl/proto/version"
)

// programFormat is the whole of a node program's file. The code that runs is
// the lab's own, and a thousand copies of the real file would fill the memory.
const programFormat = "simulated %s %s for %s\n"

const sshUnitText = "[Service]\nExecStart=/usr/sbin/sshd -D\n[Install]\nWantedBy=multi-user.target\n"

func currentVersion() string { return version.Current() }

func program(name, version string, arch machine.Arch) []byte {
	return fmt.Appendf(nil, programFormat, name, version, arch)
}

// versionOf returns the version of a node program that this machine can execute.
func (g *guest) versionOf(name string, binary []byte) (string, bool) {
	if bytes.HasPrefix(binary, []byte("\x7fELF")) {
		return currentVersion(), true // The real file, from an hkctl with its own libexec.
	}
	binary = bytes.TrimSuffix(binary, []byte(crashMark))
	var named, built, arch string
	_, err := fmt.Sscanf(string(binary), programFormat, &named, &built, &arch)
	return built, err == nil && bytes.Equal(binary, program(name, built, g.arch))
}

func (b *Backend) libexec() string { return filepath.Join(b.options.Dir, "libexec") }

// WritePrograms replaces the node programs that hkctl finds with ones that
// report another version. Snapshots keep this build's.
func (b *Backend) WritePrograms(version string) error {
	for _, arch := range []machine.Arch{machine.AMD64, machine.ARM64} {
		dir := filepath.Join(b.libexec(), "linux-"+string(arch))
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
		for _, name := range []string{layout.AgentProgram, layout.ControllerProgram} {
			if err := os.WriteFile(filepath.Join(dir, name), program(name, version, arch), 0o755); err != nil {
				return err
			}
		}
	}
	return nil
}

// crashMark ends the file of a program that panics at its start.
const crashMark = "crashes\n"

// WriteCrashingController replaces the controller that hkctl finds with one that panics at its start.
func (b *Backend) WriteCrashingController(version string) error {
	path := filepath.Join(b.libexec(), "linux-"+string(machine.AMD64), layout.ControllerProgram)
	return os.WriteFile(path, append(program(layout.ControllerProgram, version, machine.AMD64), crashMark...), 0o755)
}

func (g *guest) installImage(image machine.Image) {
	id, release, _ := strings.Cut(image.OS, "-")
	if image.Baked {
		id = "opensuse-" + strings.Replace(id, "leapmicro", "leap-micro", 1)
		g.host.EnableSELinux()
		g.host.WriteFile(transactionalUpdate, nil, 0o755)
		g.host.Program("transactional-update", tool(g.transactionalUpdate).program())
		g.host.WriteFile(memhost.ISCSIUnit, []byte(memhost.ISCSIUnitText), 0o644) // The snapshots have Longhorn's packages.
		g.host.InstallImage(program(layout.AgentProgram, currentVersion(), g.arch), program(layout.ControllerProgram, currentVersion(), g.arch))
	} else {
		g.host.WriteFile("/usr/lib/systemd/system/ssh.service", []byte(sshUnitText), 0o644)
		g.host.Enable("ssh.service")
	}
	g.host.WriteFile("/etc/os-release", fmt.Appendf(nil, "ID=%s\nVERSION_ID=%q\nPRETTY_NAME=\"Simulated %s\"\n", id, release, image.OS), 0o644)
	g.host.WriteFile("/etc/hostname", []byte(g.hostname+"\n"), 0o644)
	for _, dir := range []string{layout.UnitDir, filepath.Dir(layout.AgentBinary), "/var/lib", "/tmp"} {
		_ = g.host.Host().Files.MkdirAll(dir, 0o755) // It cannot fail in memory.
	}
}
