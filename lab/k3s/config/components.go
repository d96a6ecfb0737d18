package config

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/hkctl/hkctl/lab/k3s/signature"
)

// kubeProxyFlags are the names that kube-proxy 1.34 accepts.
const kubeProxyFlags = `bind-address bind-address-hard-fail boot-id-file cleanup cluster-cidr config config-sync-period conntrack-max-per-core conntrack-min
conntrack-tcp-be-liberal conntrack-tcp-timeout-close-wait conntrack-tcp-timeout-established conntrack-udp-timeout conntrack-udp-timeout-stream
detect-local-mode feature-gates healthz-bind-address help hostname-override init-only iptables-localhost-nodeports iptables-masquerade-bit
iptables-min-sync-period iptables-sync-period ipvs-exclude-cidrs ipvs-min-sync-period ipvs-scheduler ipvs-strict-arp ipvs-sync-period
ipvs-tcp-timeout ipvs-tcpfin-timeout ipvs-udp-timeout kube-api-burst kube-api-content-type kube-api-qps kubeconfig log-flush-frequency
log-json-info-buffer-size log-json-split-stream log-text-info-buffer-size log-text-split-stream logging-format machine-id-file masquerade-all master
metrics-bind-address nodeport-addresses oom-score-adj pod-bridge-interface pod-interface-name-prefix profiling proxy-mode
show-hidden-metrics-for-version v version vmodule write-config-to`

// etcdNumbers are those of etcd's common settings that take a number.
const etcdNumbers = `election-timeout heartbeat-interval max-request-bytes max-snapshots max-wals quota-backend-bytes snapshot-count`

// checkComponentArgs makes the refusals of the arguments that k3s reads itself, before it hands them on.
func (c *Config) checkComponentArgs() error {
	for _, arg := range c.List("kube-proxy-arg") {
		if name, _ := splitArg(arg); !slices.Contains(strings.Fields(kubeProxyFlags), name) {
			return errors.New(signature.UnknownProxyFlag(name))
		}
	}
	if c.Role != Server {
		return nil
	}
	for _, arg := range c.List("etcd-arg") {
		name, value := splitArg(arg)
		if _, err := strconv.ParseInt(value, 10, 64); err != nil && slices.Contains(strings.Fields(etcdNumbers), name) {
			return errors.New(signature.BadEtcdValue(name))
		}
	}
	return nil
}

func splitArg(arg string) (name, value string) {
	name, value, _ = strings.Cut(strings.TrimLeft(arg, "-"), "=")
	return name, value
}
