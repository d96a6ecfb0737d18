package install

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/hkctl/hkctl/agent/internal/pause"
	"github.com/hkctl/hkctl/proto/layout"
)

const (
	// stopLimit outlasts the 90 seconds after which systemd kills a unit.
	stopLimit = 100 * time.Second
	poll      = 100 * time.Millisecond
)

// k3sData is where k3s, the kubelet and the CNIs keep their state. Joining made sure that no other Kubernetes does.
var k3sData = []string{
	layout.K3sDataDir, layout.K3sNodePassword, "/var/lib/kubelet", "/run/k3s", "/var/log/pods", "/var/log/containers",
	"/run/flannel", "/var/lib/cni/flannel", "/var/lib/cni/networks/cbr0",
	"/run/cilium", "/etc/cni/net.d/05-cilium.conflist",
	"/run/calico", "/var/lib/calico", "/etc/cni/net.d/10-calico.conflist", "/etc/cni/net.d/calico-kubeconfig",
}

// localVolumes has the data of claims in k3s's local storage, which is the user's.
const localVolumes = layout.K3sDataDir + "/storage"

// BeginLeaving records the intent. From then on, the agent does nothing else.
func (m Machine) BeginLeaving() error {
	if err := m.disk.MkdirAll(ownDir, 0o755); err != nil {
		return err
	}
	file, err := m.disk.Create(leavingMark, 0o600) // It is empty, so a full disk takes it.
	if err != nil {
		return err
	}
	return file.Close()
}

// StopK3s ends k3s and its pods.
func (m Machine) StopK3s(ctx context.Context) error {
	if err := m.disable(ctx, layout.K3sAgentUnit); err != nil {
		return err
	}
	if err := m.Stop(ctx, layout.K3sAgentUnit); err != nil {
		return err
	}
	return m.killPods(ctx)
}

// ReleasePods takes away the mounts, interfaces and rules of pods that have ended.
func (m Machine) ReleasePods(ctx context.Context) error {
	return errors.Join(m.unmountPods(ctx), m.removePodInterfaces(), m.removePodRules(ctx))
}

func (m Machine) disable(ctx context.Context, name string) error {
	unit, err := m.host.Systemd.Unit(ctx, name)
	if err == nil && unit.FileState == "enabled" {
		err = m.host.Systemd.Disable(ctx, name)
	}
	if err != nil {
		return fmt.Errorf("disable %s: %w", name, err)
	}
	return nil
}

// Stop stops a unit, and waits until it is down.
func (m Machine) Stop(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, stopLimit)
	defer cancel()
	for asked := false; ; asked = true {
		unit, err := m.host.Systemd.Unit(ctx, name)
		if err == nil && !unit.Queued && (unit.ActiveState == "inactive" || unit.ActiveState == "failed") {
			return nil
		}
		if err == nil && !asked {
			err = m.host.Systemd.Stop(ctx, name)
		}
		if err == nil && !pause.For(ctx, poll) {
			err = fmt.Errorf("it is still %s", unit.ActiveState)
		}
		if err != nil {
			return fmt.Errorf("stop %s: %w", name, err)
		}
	}
}

// RemoveK3s deletes what k3s wrote, and what the agent wrote for it, in case the agent's record of that was lost.
func (m Machine) RemoveK3s(ctx context.Context) error {
	var errs []error
	for _, name := range slices.Concat(k3sData, []string{
		layout.K3sConfig, layout.K3sRegistries, layout.K3sJoinDropIn, layout.K3sTokenDropIn, layout.K3sFlannelDropIn,
		layout.K3sBinary, unitPath(layout.K3sAgentUnit),
	}) {
		errs = append(errs, m.removeTree(name))
	}
	m.removeEmpty(layout.K3sConfig+".d", path.Dir(layout.K3sConfig), path.Dir(layout.K3sNodePassword), "/etc/rancher",
		localVolumes, layout.K3sDataDir, "/var/lib/rancher", unitPath(layout.K3sAgentUnit)+".d")
	return errors.Join(append(errs, m.host.Systemd.Reload(ctx))...)
}

// removeTree never reaches into a mount below name, which may be a volume. A disk that is mounted on name itself is emptied.
func (m Machine) removeTree(name string) error {
	// A link to a folder stays too: it is how a user puts k3s on another disk.
	resolved := m.resolve(name)
	if info, err := m.disk.Stat(resolved); err != nil || !info.Mode.IsDir() {
		return m.disk.Delete(name)
	}
	children, err := m.disk.List(resolved)
	errs := []error{err}
	for _, child := range children {
		if path.Join(name, child) != localVolumes {
			errs = append(errs, m.removeUnmounted(path.Join(resolved, child)))
		}
	}
	m.removeEmpty(name)
	return errors.Join(errs...)
}

func (m Machine) removeUnmounted(name string) error {
	for _, mount := range m.disk.Mounts() {
		if layout.Within(mount.Dir, name) {
			return fmt.Errorf("%s is still mounted, and deleting %s would empty it; unmount it", mount.Dir, name)
		}
	}
	return m.disk.RemoveAll(name)
}

// resolve follows the links in a path, since the table of mounts has none.
func (m Machine) resolve(name string) string {
	const mostLinks = 16
	for links, dir := 0, name; dir != "/" && links < mostLinks; {
		info, err := m.disk.Stat(dir)
		if err != nil || info.Target == "" {
			dir = path.Dir(dir)
			continue
		}
		target := info.Target
		if !path.IsAbs(target) {
			target = path.Join(m.resolve(path.Dir(dir)), target)
		}
		name = path.Join(target, name[len(dir):])
		links, dir = links+1, name
	}
	return name
}

// removeEmpty removes those of some folders that hold nothing.
func (m Machine) removeEmpty(dirs ...string) {
	for _, dir := range dirs {
		if info, err := m.disk.Stat(dir); err == nil && info.Mode.IsDir() {
			_ = m.disk.Remove(dir) // It holds something of another's, or is a mount point.
		}
	}
}

// RemoveAgent deletes the agent's files, and leaves it running. The secrets go first and the
// mark last, so that until its unit is disabled, an agent that is cut short starts again and goes on.
func (m Machine) RemoveAgent(ctx context.Context) error {
	names, err := m.disk.List(ownDir)
	errs := []error{err, m.disk.Delete(layout.JoinPath), m.disk.Delete(layout.FirewallRules), m.Stop(ctx, layout.AgentRollbackUnit)}
	for _, name := range names {
		if name = path.Join(ownDir, name); name != leavingMark {
			errs = append(errs, m.removeUnmounted(path.Join(m.resolve(ownDir), path.Base(name))))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	if err := m.disable(ctx, layout.AgentUnit); err != nil {
		return err
	}
	for _, name := range []string{unitPath(layout.AgentUnit), unitPath(layout.AgentRollbackUnit), layout.AgentPreviousBinary, layout.AgentBinary, leavingMark} {
		if err := m.disk.Delete(name); err != nil {
			return err
		}
	}
	m.removeEmpty(ownDir, path.Dir(layout.JoinPath))
	return m.host.Systemd.Reload(ctx)
}
