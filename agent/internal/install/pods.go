package install

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hkctl/hkctl/agent/host"
	"github.com/hkctl/hkctl/agent/internal/pause"
	"github.com/hkctl/hkctl/agent/internal/run"
	"github.com/hkctl/hkctl/proto/layout"
)

const (
	killLimit = 30 * time.Second
	// unmountLimit is for a network file system whose server has gone.
	unmountLimit = 20 * time.Second
)

// killPods ends what outlives k3s's unit: containerd's shims, which stay in its cgroup, and the containers.
func (m Machine) killPods(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, killLimit)
	defer cancel()
	for {
		processes, err := m.podProcesses()
		if err != nil || len(processes) == 0 {
			return err
		}
		for _, pid := range processes {
			if err := m.host.OS.Kill(pid); err != nil {
				return fmt.Errorf("end process %d of a pod: %w", pid, err)
			}
		}
		if !pause.For(ctx, poll) {
			return fmt.Errorf("process %d of a pod does not end; reboot the machine", processes[0])
		}
	}
}

func (m Machine) podProcesses() (processes []int, _ error) {
	names, err := m.disk.List("/proc")
	for _, name := range names {
		pid, notProcess := strconv.Atoi(name)
		if notProcess != nil {
			continue
		}
		// Both fail for a process that has just ended.
		cgroups, _ := m.disk.Read(path.Join("/proc", name, "cgroup"))
		status, _ := m.disk.Read(path.Join("/proc", name, "status"))
		if belongsToK3s(string(cgroups)) && !strings.Contains(string(status), "State:\tZ") {
			processes = append(processes, pid)
		}
	}
	return processes, err
}

// belongsToK3s reads /proc/PID/cgroup. The pods of a Kubernetes inside a container lie deeper, and do not count.
func belongsToK3s(cgroups string) bool {
	for line := range strings.Lines(cgroups) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		within := func(root string) bool { return layout.Within(fields[len(fields)-1], root) }
		if slices.ContainsFunc([]string{"/kubepods", "/kubepods.slice", "/system.slice/" + layout.K3sAgentUnit}, within) {
			return true
		}
	}
	return false
}

// unmountPods unmounts what lies below k3s's folders, the last mounted first. A disk on one of those folders themselves is the user's.
func (m Machine) unmountPods(ctx context.Context) error {
	var roots []string
	for _, dir := range k3sData {
		roots = append(roots, m.resolve(dir)+"/")
	}
	volumes := m.resolve(localVolumes)
	var errs []error
	for _, mount := range slices.Backward(m.disk.Mounts()) {
		below := slices.ContainsFunc(roots, func(root string) bool { return strings.HasPrefix(mount.Dir, root) })
		namespace := strings.HasPrefix(mount.Dir, "/run/netns/cni-")
		if !namespace && (!below || layout.Within(mount.Dir, volumes)) {
			continue
		}
		err := m.unmount(ctx, mount.Dir)
		if err == nil && namespace {
			err = m.disk.Delete(mount.Dir)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func (m Machine) unmount(ctx context.Context, dir string) error {
	ctx, cancel := context.WithTimeout(ctx, unmountLimit)
	defer cancel()
	result, err := run.Command(ctx, m.host.Commands, "umount", "--force", "--", dir)
	// A shared mount goes with its peer.
	if err != nil && !result.Printed("not mounted") && !result.Printed("no mount point") {
		return fmt.Errorf("unmount %s: %w: %s", dir, err, strings.Join(result.Output, " "))
	}
	return nil
}

// removePodInterfaces removes those of flannel, kube-proxy, Cilium and Calico. A pod's own goes with its namespace.
func (m Machine) removePodInterfaces() error {
	var errs []error
	for _, name := range []string{
		"cni0", "flannel.1", "flannel-v6.1", "flannel-wg", "flannel-wg-v6", "kube-ipvs0",
		"cilium_host", "cilium_vxlan", "cilium_geneve", "cilium_wg0", "vxlan.calico", "vxlan-v6.calico", "wireguard.cali", "wg-v6.cali",
	} {
		errs = append(errs, m.host.Network.DeleteInterface(name))
	}
	return errors.Join(errs...)
}

// bundledTools has the iptables that k3s uses on a machine with none.
const bundledTools = layout.K3sDataDir + "/data/current/bin/aux"

// removePodRules drops the lines that k3s's own uninstaller drops, and those of Cilium and Calico.
func (m Machine) removePodRules(ctx context.Context) error {
	var errs []error
	for _, family := range []string{"iptables", "ip6tables"} {
		for _, dir := range []string{"", bundledTools + "/"} {
			if err := m.filterRules(ctx, dir+family); !errors.Is(err, fs.ErrNotExist) {
				errs = append(errs, err)
				break
			}
		}
	}
	return errors.Join(errs...)
}

func (m Machine) filterRules(ctx context.Context, tool string) error {
	var saved, complaint strings.Builder
	// It fails where the kernel lacks the family, which then has no rules.
	if status, err := m.host.Commands.Run(ctx, host.Command{Argv: []string{tool + "-save"}, Stdout: &saved}); err != nil || status != 0 {
		return err
	}
	kept := withoutPodRules(saved.String())
	if kept == saved.String() {
		return nil
	}
	status, err := m.host.Commands.Run(ctx, host.Command{Argv: []string{tool + "-restore"}, Stdin: strings.NewReader(kept), Stderr: &complaint})
	if err == nil && status != 0 {
		err = fmt.Errorf("%s-restore exited with status %d: %.500s", tool, status, strings.TrimSpace(complaint.String()))
	}
	return err
}

func withoutPodRules(saved string) string {
	var kept strings.Builder
	for line := range strings.Lines(saved) {
		has := func(mark string) bool { return strings.Contains(line, mark) }
		if !slices.ContainsFunc([]string{"KUBE-", "CNI-", "FLANNEL", "flannel", "CILIUM", "cali-", "cali:"}, has) {
			kept.WriteString(line)
		}
	}
	return kept.String()
}
