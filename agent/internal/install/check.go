package install

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/agent/internal/observe"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

// neededBytes holds k3s, its spare copy and the images of the usual add-ons.
const neededBytes = 2 << 30

// prepared is where a user may put image archives and containerd's settings before k3s first starts.
var prepared = []string{layout.K3sDataDir + "/agent/images", layout.K3sDataDir + "/agent/etc/containerd"}

// Facts says what the machine is, given its architecture under its Go name.
func (m Machine) Facts(arch string) *pb.MachineFacts {
	return &pb.MachineFacts{
		Arch: pb.Arch(pb.Arch_value["ARCH_"+strings.ToUpper(arch)]),
		OsId: observe.ReleaseField(m.disk, "ID"), OsVersion: observe.ReleaseField(m.disk, "VERSION_ID"),
	}
}

// Check returns every reason why the machine cannot become a node. It changes nothing.
func (m Machine) Check(ctx context.Context) error {
	if err := m.checkFree(ctx); err != nil {
		return err // Its k3s is then no stranger's.
	}
	return errors.Join(m.checkSystem(), m.checkCgroups(), m.checkKubernetes(ctx), m.checkRoom())
}

func (m Machine) checkFree(ctx context.Context) error {
	switch {
	case m.Leaving() && m.disk.Exists(layout.AgentBinary):
		return errors.New("it has not finished leaving a cluster; run hk-agent leave first")
	case m.Invited() && m.agentEnabled(ctx):
		return errors.New("it has already joined a cluster, as hkctl status shows; to join anew, run hkctl node remove, or hk-agent leave here if that cluster is gone")
	case !m.Invited() && m.disk.Exists(layout.JoinPath):
		return errors.New("it is a server that hkctl made for a cluster")
	}
	return nil
}

// checkSystem asks for apt, which installs packages and updates, and for systemd.
func (m Machine) checkSystem() error {
	family := strings.Fields(observe.ReleaseField(m.disk, "ID") + " " + observe.ReleaseField(m.disk, "ID_LIKE"))
	switch {
	case !slices.Contains(family, "debian") && !slices.Contains(family, "ubuntu"):
		return fmt.Errorf("it runs %q; install Debian, Ubuntu or a system derived from them", observe.ReleaseField(m.disk, "PRETTY_NAME"))
	case m.disk.Exists("/root/.oldroot/nfs/install"):
		return errors.New("it runs Hetzner's rescue system, which keeps nothing; run the command in the installed system, or in installimage's post-install script")
	case !m.Booted && !m.disk.Exists("/usr/lib/systemd/systemd") && !m.disk.Exists("/lib/systemd/systemd"):
		return errors.New("it has no systemd, which runs the agent and k3s")
	}
	return nil
}

// checkCgroups asks for the controllers without which k3s or the kubelet exits.
func (m Machine) checkCgroups() error {
	if !m.Booted {
		return nil // The kernel is another system's.
	}
	unified, err := m.disk.Read("/sys/fs/cgroup/cgroup.controllers")
	var missing []string
	for _, name := range []string{"cpu", "cpuset", "memory", "pids"} {
		if err == nil && !slices.Contains(strings.Fields(string(unified)), name) || err != nil && !m.disk.Exists("/sys/fs/cgroup/"+name) {
			missing = append(missing, name)
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("its kernel lacks the cgroup controllers %s; take cgroup_disable off the kernel's command line, or add cgroup_enable, and reboot", strings.Join(missing, ", "))
	}
	return nil
}

// checkKubernetes refuses what k3s would clash with, and what leaving would later delete.
func (m Machine) checkKubernetes(ctx context.Context) error {
	var found []string
	for _, name := range []string{
		layout.K3sBinary, "/usr/bin/k3s", "/opt/bin/k3s", layout.K3sConfig, layout.K3sRegistries, layout.K3sNodePassword,
		layout.K3sDataDir + "/agent", layout.K3sDataDir + "/server", "/var/lib/kubelet",
	} {
		files, err := m.disk.FilesIn(name, func(name string) bool { return slices.Contains(prepared, name) })
		if err != nil {
			return err
		}
		if len(files) > 0 {
			found = append(found, name)
		}
	}
	if m.Booted {
		for _, name := range []string{layout.K3sServerUnit, layout.K3sAgentUnit, "kubelet.service", "rke2-server.service", "rke2-agent.service"} {
			unit, err := m.host.Systemd.Unit(ctx, name)
			if err != nil {
				return err
			}
			if unit.LoadState != "not-found" {
				found = append(found, name)
			}
		}
	}
	if len(found) > 0 {
		return fmt.Errorf("it already has k3s or another Kubernetes (%s); uninstall that first, as k3s-uninstall.sh or k3s-agent-uninstall.sh does", strings.Join(found, ", "))
	}
	return nil
}

func (m Machine) checkRoom() error {
	for _, dir := range []string{layout.K3sDataDir, "/var/lib/rancher", "/var/lib"} {
		if _, free, err := m.host.OS.Disk(dir); err == nil && free < neededBytes {
			return fmt.Errorf("%s has %d MiB free, and k3s needs %d", dir, free>>20, neededBytes>>20)
		} else if err == nil {
			break
		}
	}
	return nil
}
