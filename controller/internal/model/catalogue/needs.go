package catalogue

import (
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/proto/layout"
)

// Needs is what the enabled add-ons ask of a node.
type Needs struct {
	// Packages carry the names of the pool's operating system. Our snapshots have them all.
	Packages        []string
	KernelModules   []string
	Units           []string
	SELinuxBooleans []string
	// SELinuxRules is the source, in CIL, of the module SELinuxModule.
	SELinuxRules string
	// MultipathRules go in the file MultipathFile.
	MultipathRules string
}

// SELinuxModule names the policy module that holds what k3s's own policy lacks.
const SELinuxModule = "hkctl"

// MultipathFile is read by multipathd, which Ubuntu runs by default.
const MultipathFile = layout.MultipathRules

// multipathd would hold Longhorn's iSCSI devices open, and their volumes could not be mounted.
const longhornDevicesRule = "blacklist {\n\tdevice {\n\t\tvendor \"IET\"\n\t\tproduct \"VIRTUAL-DISK\"\n\t}\n}\n"

// Each rule is optional, so that a policy without one of its types still loads the rest.
const (
	// A container's accepted connections can carry the kernel's label. Without this they
	// are reset, so that pods such as the CSI driver's fail their liveness probes.
	acceptedSocketsRule = "(optional hkctl_sockets (allow container_t kernel_t (tcp_socket (read write getattr getopt setopt shutdown))))\n"
	// Without this, iscsid cannot log in to a Longhorn volume.
	iscsiRule = "(optional hkctl_iscsi (allow iscsid_t self (capability (dac_override))))\n"
	// Longhorn's sidecars are ordinary containers, with no value to change that, and its driver's socket is in the kubelet's folder.
	driverSocketRule = "(optional hkctl_driver_socket (allow container_t container_var_lib_t (sock_file (write))))\n"
	// Some of openSUSE's policies leave a privileged container, such as that driver, in the runtime's domain and not spc_t.
	driverDomainRule = "(optional hkctl_driver_domain (allow container_t container_runtime_t (unix_stream_socket (connectto))))\n"
)

// HostNeeds returns what each node of a pool must have. An add-on that was handed over still counts.
//
// There are no start-up taints: with k3s's Flannel off, a node is not Ready, and
// so takes no pods, until Cilium or Calico runs on it.
func HostNeeds(c *spec.Cluster, pool spec.Pool) Needs {
	var needs Needs
	debian := c.OSOf(pool).Stock()
	if !debian {
		needs.SELinuxRules = acceptedSocketsRule
	}
	if c.AddonEnabled(spec.AddonLonghorn) {
		nfs := "nfs-common"
		if !debian {
			nfs = "nfs-client"
			needs.SELinuxRules += iscsiRule + driverSocketRule + driverDomainRule
			// A ReadWriteMany volume is an NFS mount.
			needs.SELinuxBooleans = append(needs.SELinuxBooleans, "virt_use_nfs")
		}
		needs.Packages = append(needs.Packages, "open-iscsi", nfs)
		needs.KernelModules = append(needs.KernelModules, "iscsi_tcp")
		needs.Units = append(needs.Units, "iscsid.service")
		needs.MultipathRules = longhornDevicesRule
	}
	if c.AddonEnabled(spec.AddonLonghorn) || c.Storage.Encrypted() {
		needs.Packages = append(needs.Packages, "cryptsetup")
		needs.KernelModules = append(needs.KernelModules, "dm_crypt")
	}
	if c.AddonEnabled(spec.AddonSMB) {
		needs.Packages = append(needs.Packages, "cifs-utils")
		if !debian {
			needs.SELinuxBooleans = append(needs.SELinuxBooleans, "virt_use_samba")
		}
	}
	if c.Network.CNI != spec.Flannel && !debian {
		// These CNIs make the kernel load modules from inside a container.
		needs.SELinuxBooleans = append(needs.SELinuxBooleans, "domain_kernel_load_modules")
	}
	return needs
}

// K3s is what the add-ons ask of every k3s server. Each field is the key of the same name.
type K3s struct {
	Disable              []string
	FlannelBackend       string
	DisableNetworkPolicy bool
	DisableKubeProxy     bool
}

// K3sNeeds returns the settings that leave room for the add-ons.
func K3sNeeds(c *spec.Cluster) K3s {
	k3s := K3s{
		// hkctl installs its own pinned charts of these two.
		Disable:              []string{"traefik", "metrics-server"},
		FlannelBackend:       "vxlan",
		DisableNetworkPolicy: c.Network.CNI != spec.Flannel || !c.Network.NetworkPolicy.On(),
		DisableKubeProxy:     !c.Network.KubeProxy.On(),
	}
	if !c.ServiceLB() {
		k3s.Disable = append(k3s.Disable, "servicelb")
	}
	if !c.AddonEnabled(spec.AddonLocalStorage) {
		k3s.Disable = append(k3s.Disable, "local-storage")
	}
	switch {
	case c.Network.CNI != spec.Flannel:
		k3s.FlannelBackend = "none"
	case c.Network.Encrypted():
		k3s.FlannelBackend = "wireguard-native"
	}
	return k3s
}
