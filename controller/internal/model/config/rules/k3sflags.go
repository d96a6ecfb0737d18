package rules

import (
	"strconv"
	"strings"
	"time"
)

// flagKind is what a k3s flag takes, in the words of a message.
type flagKind string

const (
	boolFlag     flagKind = "true or false"
	intFlag      flagKind = "a whole number"
	durationFlag flagKind = "a duration such as 10m"
	listFlag     flagKind = "a list"
	textFlag     flagKind = "text"
)

func (k flagKind) takes(text string) bool {
	var err error
	switch k {
	case boolFlag:
		_, err = strconv.ParseBool(text)
	case intFlag:
		_, err = strconv.Atoi(text)
	case durationFlag:
		_, err = time.ParseDuration(text)
	}
	return err == nil
}

type k3sFlag struct {
	kind          flagKind
	server, agent bool
}

// k3sFlags holds the flags of k3s v1.37 by name.
func k3sFlags() map[string]k3sFlag {
	table := map[string]k3sFlag{}
	add := func(flag k3sFlag, names string) {
		for name := range strings.FieldsSeq(names) {
			table[name] = flag
		}
	}
	add(k3sFlag{boolFlag, true, true}, `alsologtostderr debug disable-default-registry-endpoint docker enable-pprof nonroot-devices
		prefer-bundled-bin protect-kernel-defaults rootless selinux with-node-id`)
	add(k3sFlag{intFlag, true, true}, `lb-server-port v`)
	add(k3sFlag{listFlag, true, true}, `airgap-extra-registry kube-proxy-arg kubelet-arg node-external-dns node-external-ip
		node-internal-dns node-ip node-label node-taint`)
	add(k3sFlag{textFlag, true, true}, `bind-address config container-runtime-endpoint data-dir default-runtime flannel-cni-conf
		flannel-conf flannel-iface image-credential-provider-bin-dir image-credential-provider-config
		image-service-endpoint log node-name pause-image private-registry resolv-conf server snapshotter
		token token-file vmodule vpn-auth vpn-auth-file`)
	add(k3sFlag{boolFlag, true, false}, `cluster-init cluster-reset disable-agent disable-apiserver disable-cloud-controller
		disable-controller-manager disable-etcd disable-helm-controller disable-kube-proxy
		disable-network-policy disable-scheduler embedded-registry etcd-disable-snapshots
		etcd-expose-metrics etcd-s3 etcd-s3-insecure etcd-s3-skip-ssl-verify etcd-snapshot-compress
		flannel-external-ip flannel-ipv6-masq kine-tls secrets-encryption supervisor-metrics
		tls-san-security`)
	add(k3sFlag{intFlag, true, false}, `advertise-port apiserver-port etcd-s3-retention etcd-snapshot-retention https-listen-port
		supervisor-port`)
	add(k3sFlag{durationFlag, true, false}, `etcd-s3-timeout etcd-snapshot-reconcile-interval`)
	add(k3sFlag{listFlag, true, false}, `cluster-cidr cluster-dns disable etcd-arg etcd-snapshot-restrictions helm-controller-arg
		kube-apiserver-arg kube-cloud-controller-arg kube-cloud-controller-manager-arg kube-controller-arg
		kube-controller-manager-arg kube-scheduler-arg service-cidr tls-san`)
	add(k3sFlag{textFlag, true, false}, `advertise-address agent-token agent-token-file apiserver-bind-address cluster-domain
		cluster-reset-restore-path datastore-cafile datastore-certfile datastore-endpoint datastore-keyfile
		default-local-storage-path egress-selector-mode etcd-s3-access-key etcd-s3-bucket
		etcd-s3-bucket-lookup-type etcd-s3-config-secret etcd-s3-endpoint etcd-s3-endpoint-ca etcd-s3-folder
		etcd-s3-proxy etcd-s3-region etcd-s3-secret-key etcd-s3-session-token etcd-snapshot-dir
		etcd-snapshot-name etcd-snapshot-schedule-cron flannel-backend helm-job-image
		secrets-encryption-provider service-node-port-range servicelb-namespace system-default-registry
		write-kubeconfig write-kubeconfig-group write-kubeconfig-mode write-kubeconfig-name`)
	add(k3sFlag{boolFlag, false, true}, `disable-apiserver-lb`)
	return table
}

// equalOnAllServers are the keys left to users in which a joining server may not differ from the others.
const equalOnAllServers = `disable disable-helm-controller egress-selector-mode embedded-registry flannel-external-ip
	flannel-ipv6-masq secrets-encryption-provider supervisor-metrics`

// K3sKeyTraits says whether k3s is known to take a key as a list, as a switch, and only on servers.
func K3sKeyTraits(key string) (list, isSwitch, serverOnly bool) {
	flag := k3sFlags()[key]
	return flag.kind == listFlag, flag.kind == boolFlag, flag.server && !flag.agent
}

// OwnedK3sKey reports whether a key is hkctl's to set, and what to do in its place.
func OwnedK3sKey(key string) (fix string, owned bool) {
	switch key {
	case "cluster-cidr":
		return "Set `network.pod_cidr`.", true
	case "service-cidr", "cluster-dns", "cluster-domain":
		return "Set `network." + strings.ReplaceAll(key, "-", "_") + "`.", true
	case "flannel-backend":
		return "Set `network.cni` and `network.encryption`.", true
	case "disable-kube-proxy":
		return "Set `network.kube_proxy`.", true
	case "disable-network-policy":
		return "Set `network.network_policy`.", true
	case "selinux":
		return "Set `node.selinux.enabled`.", true
	case "private-registry":
		return "Set `node.registries`.", true
	case "secrets-encryption":
		return "Remove it. Secrets are always encrypted.", true
	case "cluster-reset", "cluster-reset-restore-path":
		return "Remove it, and use `hkctl restore` or `hkctl recover`.", true
	case "token", "t", "token-file", "agent-token", "agent-token-file":
		return "Remove it. hkctl makes the tokens, and `hkctl rotate` changes them.", true
	case "cluster-init", "server", "s", "datastore-endpoint", "disable-etcd", "disable-apiserver", "disable-agent":
		return "Remove it. hkctl founds the embedded etcd once, and joins the other nodes to it.", true
	case "node-name", "with-node-id", "node-ip", "i", "node-external-ip", "advertise-address", "advertise-port", "bind-address",
		"flannel-iface", "https-listen-port", "supervisor-port", "apiserver-port", "apiserver-bind-address", "disable-cloud-controller":
		return "Remove it. Each node gets its name and addresses from its server at Hetzner.", true
	case "config", "c", "data-dir", "d", "write-kubeconfig", "o", "etcd-snapshot-dir", "rootless":
		return "Remove it. The agent relies on k3s's usual paths; to move the data, mount a volume there.", true
	default:
		return "", false
	}
}

// OwnedKubeletArg reports whether a kubelet flag is hkctl's to set, and what to do in its place.
func OwnedKubeletArg(name string) (fix string, owned bool) {
	switch name {
	case "node-labels":
		return "Use the pool's `labels`.", true
	case "register-with-taints":
		return "Use the pool's `taints`.", true
	case "cloud-provider", "provider-id", "node-ip", "hostname-override":
		return "Remove it. Hetzner's cloud controller manager relies on hkctl's value.", true
	default:
		return "", false
	}
}
