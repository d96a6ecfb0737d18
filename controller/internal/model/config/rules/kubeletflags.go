package rules

import (
	"strings"
	"sync"
)

// kubeletFlags holds the flags of the kubelet of Kubernetes 1.34 by name.
var kubeletFlags = sync.OnceValue(func() map[string]flagKind {
	table := map[string]flagKind{}
	add := func(kind flagKind, names string) {
		for name := range strings.FieldsSeq(names) {
			table[name] = kind
		}
	}
	add(boolFlag, `anonymous-auth authentication-token-webhook cgroups-per-qos contention-profiling cpu-cfs-quota
		enable-controller-attach-detach enable-debugging-handlers enable-server fail-cgroupv1 fail-swap-on
		kernel-memcg-notification local-storage-capacity-isolation make-iptables-util-chains protect-kernel-defaults
		register-node rotate-certificates rotate-server-certificates seccomp-default serialize-image-pulls`)
	add(intFlag, `container-log-max-files event-burst event-qps eviction-max-pod-grace-period healthz-port image-gc-high-threshold
		image-gc-low-threshold kube-api-burst kube-api-qps max-open-files max-pods node-status-max-images oom-score-adj
		pod-max-pids pods-per-core port read-only-port registry-burst registry-qps v`)
	add(durationFlag, `authentication-token-webhook-cache-ttl authorization-webhook-cache-authorized-ttl
		authorization-webhook-cache-unauthorized-ttl cpu-cfs-quota-period cpu-manager-reconcile-period
		eviction-pressure-transition-period file-check-frequency global-housekeeping-interval housekeeping-interval
		http-check-frequency log-flush-frequency minimum-container-ttl-duration minimum-image-ttl-duration
		node-status-update-frequency runtime-request-timeout streaming-connection-idle-timeout sync-frequency
		volume-stats-agg-period`)
	add(textFlag, `address allowed-unsafe-sysctls application-metrics-count-limit authorization-mode boot-id-file bootstrap-kubeconfig
		cert-dir cgroup-driver cgroup-root client-ca-file cloud-provider cluster-dns cluster-domain config config-dir
		container-hints container-log-max-size container-runtime-endpoint containerd containerd-namespace
		cpu-manager-policy cpu-manager-policy-options enable-load-reader enforce-node-allocatable event-storage-age-limit
		event-storage-event-limit eviction-hard eviction-minimum-reclaim eviction-soft eviction-soft-grace-period
		exit-on-lock-contention experimental-allocatable-ignore-eviction experimental-mounter-path feature-gates
		hairpin-mode healthz-bind-address help hostname-override image-credential-provider-bin-dir
		image-credential-provider-config image-service-endpoint kube-api-content-type kube-reserved kube-reserved-cgroup
		kubeconfig kubelet-cgroups lock-file log-cadvisor-usage log-json-info-buffer-size log-json-split-stream
		log-text-info-buffer-size log-text-split-stream logging-format machine-id-file manifest-url manifest-url-header
		maximum-dead-containers maximum-dead-containers-per-container memory-manager-policy node-ip node-labels pod-cidr
		pod-infra-container-image pod-manifest-path provider-id qos-reserved register-with-taints reserved-cpus
		reserved-memory resolv-conf root-dir runonce runtime-cgroups storage-driver-buffer-duration storage-driver-db
		storage-driver-host storage-driver-password storage-driver-secure storage-driver-table storage-driver-user
		system-cgroups system-reserved system-reserved-cgroup tls-cert-file tls-cipher-suites tls-min-version
		tls-private-key-file topology-manager-policy topology-manager-policy-options topology-manager-scope version vmodule
		volume-plugin-dir`)
	return table
})
