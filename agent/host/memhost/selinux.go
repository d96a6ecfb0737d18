package memhost

import (
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/hkctl/hkctl/agent/host"
	"github.com/hkctl/hkctl/proto/layout"
)

// Labels of the simulated policy.
const (
	// TempLabel is what a file keeps when moved from a temp folder. systemd may not execute it.
	TempLabel = "unconfined_u:object_r:user_tmp_t:s0"
	// RuntimeLabel is what k3s's policy asks for on its binary.
	RuntimeLabel = "system_u:object_r:container_runtime_exec_t:s0"
	// PodLabel is the only one of these that an ordinary container may write to.
	PodLabel = "system_u:object_r:container_file_t:s0"
	// NoLabel is what the kernel reports for a file that has none, such as a new file system's root.
	NoLabel = "system_u:object_r:unlabeled_t:s0"
	// defaultLabel is what every new file outside a volume inherits, and what the policy asks for elsewhere.
	defaultLabel = "system_u:object_r:bin_t:s0"
)

// EnableSELinux makes the machine enforce a policy with k3s's file contexts.
func (m *Machine) EnableSELinux() {
	m.locked(func() {
		m.selinux = host.SELinuxEnforcing
		m.policy = map[string]string{
			layout.K3sBinary:                            RuntimeLabel,
			layout.K3sDataDir + "/storage":              PodLabel,
			layout.K3sDataDir:                           "system_u:object_r:container_var_lib_t:s0",
			layout.UnitDir + "/" + layout.K3sServerUnit: "system_u:object_r:container_unit_file_t:s0",
			layout.UnitDir + "/" + layout.K3sAgentUnit:  "system_u:object_r:container_unit_file_t:s0",
		}
	})
}

// RemoveK3sPolicy leaves SELinux as it is in an image without k3s-selinux.
func (m *Machine) RemoveK3sPolicy() { m.locked(func() { m.policy = nil }) }

// HoldPolicyLock makes every change of the policy fail, as it does while another program makes one.
func (m *Machine) HoldPolicyLock(held bool) { m.locked(func() { m.policyLocked = held }) }

func (m *Machine) mayExecute(program string, node *inode) bool {
	if m.selinux == host.SELinuxOff || !strings.Contains(node.label, ":user_tmp_t:") {
		return true
	}
	permissive := 0
	if m.selinux == host.SELinuxPermissive {
		permissive = 1
	}
	name := path.Base(program)
	m.log("", "audit", fmt.Sprintf(`AVC avc:  denied  { execute } for  pid=%d comm="(%s)" name="%s" dev="sda3" ino=%d `+
		`scontext=system_u:system_r:init_t:s0 tcontext=%s tclass=file permissive=%d`,
		200+len(m.journal), name, name, node.number, node.label, permissive))
	return permissive == 1
}

type selinux struct{ *Machine }

func (m selinux) Mode() host.SELinuxMode {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.selinux
}

func (m selinux) SetEnforcing(enforcing bool) error {
	m.locked(func() {
		m.selinux = host.SELinuxPermissive
		if enforcing {
			m.selinux = host.SELinuxEnforcing
		}
	})
	return nil
}

func (m selinux) Label(name string) (string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	node, err := m.find(name)
	if err != nil {
		return "", err
	}
	return node.label, nil
}

func (m selinux) SetLabel(name, label string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	node, err := m.find(name)
	if err != nil {
		return err
	}
	node.label = label
	m.touch(node)
	return nil
}

func (m selinux) PolicyLabel(_ context.Context, name string, folder bool) (string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if label, ok := m.policy[name]; ok {
		return label, nil
	}
	switch {
	case folder && within(name, "/var/log"):
		return "system_u:object_r:var_log_t:s0", nil
	case folder && within(name, "/var/lib"):
		return "system_u:object_r:var_lib_t:s0", nil
	case folder && within(name, "/var"):
		return "system_u:object_r:var_t:s0", nil
	}
	return defaultLabel, nil
}

func (m *Machine) showBooleans() {
	for name, value := range m.booleans {
		m.put("/sys/fs/selinux/booleans/"+name, []byte(value+" "+value), 0o644)
	}
}
