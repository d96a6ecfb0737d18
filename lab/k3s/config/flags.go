package config

import (
	"slices"
	"strings"
)

// Role is the k3s subcommand that a machine runs.
type Role string

// The roles.
const (
	Server Role = "server"
	Agent  Role = "agent"
)

type kind int

const (
	unknown kind = iota
	text
	boolean
	integer
	duration
	list
)

// flagSet holds flag names, separated by white space, by the kind of their value.
type flagSet map[kind]string

var sharedFlags = flagSet{
	text: `bind-address config container-runtime-endpoint data-dir default-runtime flannel-cni-conf
		flannel-conf flannel-iface image-credential-provider-bin-dir image-credential-provider-config
		image-service-endpoint log node-name pause-image private-registry resolv-conf server snapshotter
		token token-file vmodule vpn-auth vpn-auth-file`,
	boolean: `alsologtostderr debug disable-default-registry-endpoint docker enable-pprof nonroot-devices
		prefer-bundled-bin protect-kernel-defaults rootless selinux with-node-id`,
	integer: `lb-server-port v`,
	list: `airgap-extra-registry kube-proxy-arg kubelet-arg node-external-dns node-external-ip
		node-internal-dns node-ip node-label node-taint`,
}

var roleFlags = map[Role]flagSet{
	Agent: {boolean: `disable-apiserver-lb`},
	Server: {
		text: `advertise-address agent-token agent-token-file apiserver-bind-address cluster-domain
			cluster-reset-restore-path datastore-cafile datastore-certfile datastore-endpoint datastore-keyfile
			default-local-storage-path egress-selector-mode etcd-s3-access-key etcd-s3-bucket
			etcd-s3-bucket-lookup-type etcd-s3-config-secret etcd-s3-endpoint etcd-s3-endpoint-ca etcd-s3-folder
			etcd-s3-proxy etcd-s3-region etcd-s3-secret-key etcd-s3-session-token etcd-snapshot-dir
			etcd-snapshot-name etcd-snapshot-schedule-cron flannel-backend helm-job-image
			secrets-encryption-provider service-node-port-range servicelb-namespace system-default-registry
			write-kubeconfig write-kubeconfig-group write-kubeconfig-mode write-kubeconfig-name`,
		boolean: `cluster-init cluster-reset disable-agent disable-apiserver disable-cloud-controller
			disable-controller-manager disable-etcd disable-helm-controller disable-kube-proxy
			disable-network-policy disable-scheduler embedded-registry etcd-disable-snapshots
			etcd-expose-metrics etcd-s3 etcd-s3-insecure etcd-s3-skip-ssl-verify etcd-snapshot-compress
			flannel-external-ip flannel-ipv6-masq kine-tls secrets-encryption supervisor-metrics tls-san-security`,
		integer:  `advertise-port apiserver-port etcd-s3-retention etcd-snapshot-retention https-listen-port supervisor-port`,
		duration: `etcd-s3-timeout etcd-snapshot-reconcile-interval`,
		list: `cluster-cidr cluster-dns disable etcd-arg helm-controller-arg kube-apiserver-arg
			kube-cloud-controller-arg kube-cloud-controller-manager-arg kube-controller-arg
			kube-controller-manager-arg kube-scheduler-arg service-cidr tls-san`,
	},
}

var aliases = map[string]string{
	"c": "config", "d": "data-dir", "i": "node-ip", "l": "log", "o": "write-kubeconfig", "s": "server", "t": "token",
}

// variables names the environment variable that stands in for a flag which is not given.
var variables = map[string]string{
	"agent-token": "K3S_AGENT_TOKEN", "agent-token-file": "K3S_AGENT_TOKEN_FILE",
	"cluster-init": "K3S_CLUSTER_INIT", "cluster-reset": "K3S_CLUSTER_RESET",
	"data-dir": "K3S_DATA_DIR", "datastore-endpoint": "K3S_DATASTORE_ENDPOINT", "debug": "K3S_DEBUG",
	"lb-server-port": "K3S_LB_SERVER_PORT", "node-name": "K3S_NODE_NAME", "resolv-conf": "K3S_RESOLV_CONF",
	"selinux": "K3S_SELINUX", "server": "K3S_URL", "token": "K3S_TOKEN", "token-file": "K3S_TOKEN_FILE",
	"write-kubeconfig": "K3S_KUBECONFIG_OUTPUT", "write-kubeconfig-mode": "K3S_KUBECONFIG_MODE",
}

var defaults = map[string]string{
	"cluster-cidr": "10.42.0.0/16", "cluster-domain": "cluster.local", "data-dir": "/var/lib/rancher/k3s",
	"egress-selector-mode": "agent", "etcd-snapshot-name": "etcd-snapshot", "etcd-snapshot-retention": "5",
	"etcd-snapshot-schedule-cron": "0 */12 * * *", "flannel-backend": "vxlan", "https-listen-port": "6443",
	"lb-server-port": "6444", "secrets-encryption-provider": "aescbc", "service-cidr": "10.43.0.0/16",
	"service-node-port-range": "30000-32767", "write-kubeconfig": "/etc/rancher/k3s/k3s.yaml",
	"write-kubeconfig-mode": "0600",
}

func (s flagSet) kindOf(name string) kind {
	for k, names := range s {
		if slices.Contains(strings.Fields(names), name) {
			return k
		}
	}
	return unknown
}

func (r Role) kindOf(name string) kind {
	if k := sharedFlags.kindOf(name); k != unknown {
		return k
	}
	return roleFlags[r].kindOf(name)
}

// Accepts reports whether k3s defines the flag for this role.
func (r Role) Accepts(flag string) bool { return r.kindOf(canonical(flag)) != unknown }

func canonical(name string) string {
	if long, ok := aliases[name]; ok {
		return long
	}
	return name
}
