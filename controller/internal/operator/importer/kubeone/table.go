package kubeone

import (
	"github.com/hkctl/hkctl/controller/internal/operator/importer/setting"
)

// Table states the outcome of the settings that do not carry over.
func Table() setting.Table {
	return setting.NewTable(
		setting.Needless("hkctl uses no SSH", `host.sshPort host.sshUsername host.sshPrivateKeyFile host.sshCertFile host.sshHostPublicKey host.sshAgentSocket
			host.bastion host.bastionPort host.bastionUser host.bastionHostPublicKey host.bastionPrivateKeyFile host.ssh provider.sshPublicKeys`),
		setting.Needless("the new cluster has its own servers and network", `host.publicAddress host.privateAddress host.ipv6Addresses host.hostname
			host.isLeader host.generation cloudProvider.hetzner.networkID provider.network server.networks server.firewalls server.placementGroupPrefix
			cloudProvider.hetzner.controlPlane.loadBalancer.name`),
		setting.Needless("hkctl or k3s sees to it", `cloudProvider.external cloudProvider.cloudConfig machineController operatingSystemManager systemPackages
			features.encryptionProviders features.coreDNS provider.operatingSystemSpec host.operatingSystemSpec provider.annotations
			provider.machineObjectAnnotations containerRuntime.docker clusterNetwork.kubeProxy.iptables`),
		setting.Lacking("pods and Services have IPv4 addresses only", `clusterNetwork.ipFamily clusterNetwork.podSubnetIPv6 clusterNetwork.serviceSubnetIPv6
			clusterNetwork.nodeCIDRMaskSizeIPv6`),
		setting.Lacking("k3s may have a flag for it; see `k3s.server_config` and `k3s.kubelet_args`", `proxy caBundle certificateAuthority
			registryConfiguration loggingConfig tlsCipherSuites clusterNetwork.kubeProxy.ipvs controlPlaneComponents.etcd features.alwaysPullImages
			features.eventRateLimit features.podNodeSelector features.podSecurityPolicy features.staticAuditLog features.dynamicAuditLog
			features.nodeLocalDNS containerRuntime.containerd.sandboxImage containerRuntime.containerd.deviceOwnershipFromSecurityContext`),
		setting.Lacking("KubeOne's add-ons are templates; list plain ones under `manifests`", `addons`),
	)
}
