package config

import (
	"strings"
	"testing"

	"github.com/hkctl/hkctl/controller/internal/model/catalogue"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func addon(name, values string) string { return "addons: {" + name + ": {values: {" + values + "}}}\n" }

func annotated(settings ...string) string {
	return worker + addon("traefik", "service: {annotations: {"+catalogue.BalancerPrefix+strings.Join(settings, ", "+catalogue.BalancerPrefix)+"}}")
}

func kubelet(args string) string { return minimal + "k3s: {kubelet_args: [" + args + "]}\n" }

func service(fields string) string {
	return "manifests: [{name: a, content: '{apiVersion: v1, kind: Service, metadata: {name: dns}, spec: {type: LoadBalancer, " + fields + "}}'}]\n"
}

func cilium(network, values string) string {
	return minimal + addon("cilium", values) + "network: {cni: cilium, " + network + "}\n"
}

const (
	nativeRouting = "native_routing: true, cidr: 10.0.0.0/8, subnet: 10.0.0.0/16"
	storagePool   = "  - {name: s, type: cx23, location: fsn1, taints: [storage=yes:NoSchedule], volumes: [{name: d, size: 10G, mount: /var/longhorn}]}\n"
	conflict      = "settings-conflict"
	doubtful      = "setting-doubtful"
)

// A comment names the report that a case comes from: KH is kube-hetzner, HK hetzner-k3s, and CCM hcloud-cloud-controller-manager.
func conflicts() []mistake {
	const gateway, passphrase = "ingress: {gateway_api: true}\n", "storage: {encryption_passphrase: {env: PASSPHRASE}}\n"
	const onCilium = gateway + "network: {cni: cilium, kube_proxy: false}\n"
	return []mistake{
		{"the Gateway API on HAProxy", worker + gateway + "addons: {haproxy: {}}\n", conflict, 9, "addons.traefik.enabled: true"},
		{"the Gateway API beside kube-proxy", worker + gateway + "network: {cni: cilium}\naddons: {traefik: {enabled: false}}\n", conflict, 9, "network.kube_proxy: false"},
		{"Traefik's provider switched off", worker + gateway + addon("traefik", "providers: {kubernetesGateway: {enabled: false}}"), conflict, 10, "gateway_api"},
		{"a listener on the chart's port", worker + gateway + addon("traefik", "gateway: {listeners: {tls: {port: 8443}}}"), conflict, 10, "443 for HTTPS"},
		{"a Traefik with kinds of its own", worker + gateway + "addons: {traefik: {version: 39.0.0}}\n", "addon-needs", 10, "40 or newer"},
		{"Cilium without its proxy", worker + onCilium + "addons: {traefik: {enabled: false}, cilium: {values: {l7Proxy: false}}}\n", conflict, 11, "l7Proxy"},
		{"Cilium's Gateway beside HAProxy on one node", minimal + "addons: {haproxy: {}, cilium: {}}\n" + onCilium, conflict, 5, "ports 80 and 443"},
		{"a passphrase without the driver", worker + passphrase + "addons: {hcloud-csi: {enabled: false}}\n", conflict, 9, "hcloud-csi"},
		{"encryption without a passphrase", worker + "storage: {encrypt_by_default: true}\n", "key-missing", 9, "encryption_passphrase"},
		{"an empty passphrase", worker + "storage: {encryption_passphrase: ''}\n", "value-invalid", 9, "{env: NAME}"},
		{"two encrypted classes", worker + passphrase + addon("hcloud-csi", "storageClasses: [{name: hcloud-volumes-encrypted}]"), conflict, 10, "another name"},
		{"Longhorn on a tainted pool", worker + storagePool + "addons: {longhorn: {}}\n", conflict, 9, "global.tolerations"}, // KH #369
		{"Longhorn's selector", worker + "    labels: {a: b}\n" + strings.Replace(storagePool, "NoSchedule", "PreferNoSchedule", 1) + addon("longhorn", "global: {nodeSelector: {a: b}}"), conflict, 10, "a=b"},
		{"UDP in Traefik", worker + addon("traefik", "ports: {dns: {port: 53, protocol: UDP, expose: {default: true}}}"), conflict, 9, "only TCP"}, // CCM #799
		{"HTTP/3", worker + addon("traefik", "ports: {websecure: {http3: {enabled: true}}}"), conflict, 9, "UDP"},                                  // CCM #1128
		{"QUIC in HAProxy", worker + addon("haproxy", "controller: {service: {enablePorts: {quic: true}}}"), conflict, 9, "UDP"},
		{"UDP in a manifest", worker + service("ports: [{port: 53, protocol: UDP}]"), conflict, 9, "Service default/dns"}, // CCM #732
		{"trusted_ips with HAProxy", worker + "ingress: {trusted_ips: [192.0.2.0/24]}\naddons: {haproxy: {}}\n", conflict, 9, "set-src"},
		{"PROXY only expected", worker + addon("haproxy", "controller: {service: {annotations: {"+catalogue.BalancerPrefix+"uses-proxyprotocol: 'false'}}}"), conflict, 9, "both ends"},
		{"PROXY only sent", worker + addon("traefik", "ports: {web: {proxyProtocol: {trustedIPs: [192.0.2.0/24]}}}"), conflict, 9, "10.0.0.0/16"}, // HK #87, #182, #292
		{"PROXY to a further port", worker + addon("traefik", "ports: {ssh: {port: 2222, expose: {default: true}}}"), conflict, 9, "ports.ssh"},
		{"no target", worker + "    labels: {node.kubernetes.io/exclude-from-external-load-balancers: ''}\n", conflict, 9, "no target"}, // CCM #769
		{"selector for no node", annotated("node-selector: tier=web"), conflict, 9, "matches no pool"},
		{"another zone", annotated("location: ash"), conflict, 9, "us-east"},
		{"public targets", annotated("use-private-ip: 'false'"), conflict, 9, "firewall"},
		{"https with no certificate", annotated("protocol: https"), conflict, 9, "http-certificates"},
		{"no such protocol", annotated("protocol: udp"), "value-invalid", 9, "tcp, http, https"},
		{"seconds with no unit", annotated("health-check-interval: '5'"), "value-invalid", 9, "duration"},
		{"a role that no node has", worker + addon("traefik", "nodeSelector: {node-role.kubernetes.io/worker: worker}"), "addon-nowhere-to-run", 9, "lacks the label"}, // CCM #332
		{"CCM with no load balancers", worker + addon("hcloud-ccm", "env: {HCLOUD_LOAD_BALANCERS_ENABLED: {value: 'false'}}"), conflict, 9, "ingress.load_balancer.enabled"},
		{"CCM with a zone and a location", worker + addon("hcloud-ccm", "env: {HCLOUD_LOAD_BALANCERS_NETWORK_ZONE: {value: eu-central}}"), conflict, 9, "starting"},
		{"routes outside the network", minimal + addon("hcloud-ccm", "env: {HCLOUD_NETWORK_ROUTES_ENABLED: {value: 'true'}}"), conflict, 5, "inside the network"},
		{"CCM with no routes", minimal + addon("hcloud-ccm", "env: {HCLOUD_NETWORK_ROUTES_ENABLED: {value: 'false'}}") + "network: {cni: cilium, " + nativeRouting + "}\n", conflict, 5, "native_routing"},
		{"old CCM", minimal + "addons: {hcloud-ccm: {version: 1.24.0}}\n", "addon-needs", 5, "1.30.1"},
		{"autoscaler too new", worker + "    autoscale: {max: 2}\nautoscaler: {version: v1.36.1}\nk3s: {version: v1.33}\n", "addon-needs", 10, "1.34"},
		{"kinds twice", minimal + addon("cert-manager", "installCRDs: true"), conflict, 5, "crds.enabled"},
		{"nothing for Services", cilium("kube_proxy: false", "kubeProxyReplacement: false"), conflict, 5, "no Service"}, // KH #1267
		{"Cilium's own ranges", cilium(nativeRouting, "ipam: {mode: cluster-pool}"), conflict, 5, "routes to them"},     // CCM #915
		{"Cilium's default range", cilium("", "ipam: {mode: cluster-pool}"), conflict, 5, "pod_cidr"},                   // KH #906
		{"native with no routes", cilium("", "routingMode: native"), conflict, 5, "native_routing"},                     // HK #744
		{"no encryption after all", cilium("private: false", "encryption: {enabled: false}"), conflict, 5, "encryption"},
		{"MTU", cilium("", "MTU: 1500"), conflict, 5, "1450"},
		{"egress gateway", cilium("", "egressGateway: {enabled: true}"), conflict, 5, "kube_proxy"},
		{"Calico's range", minimal + addon("calico", "installation: {calicoNetwork: {ipPools: [{cidr: 192.168.0.0/16}]}}") + "network: {cni: calico}\n", conflict, 5, "pod_cidr"},
		{"reservation", kubelet("system-reserved=cpu=memory=200Mi"), "value-invalid", 5, "cpu=250m,memory=300Mi"}, // KH #1109
		{"reservation through k3s", minimal + "k3s: {agent_config: {kubelet-arg: [kube-reserved=ram=1Gi]}}\n", "value-invalid", 5, "ram"},
		{"eviction", kubelet("eviction-hard=memory.available=200Mi"), "value-invalid", 5, "<"},
		{"no grace period", kubelet("eviction-soft=memory.available<1Gi"), conflict, 5, "grace"},
		{"image thresholds", kubelet("image-gc-high-threshold=50"), conflict, 5, "80"},
		{"kubelet's type", kubelet("max-pods=many"), "value-invalid", 5, "whole number"},
		{"slip in a kubelet flag", kubelet("maxpods=200"), "k3s-key-invalid", 5, `"max-pods"`},
		{"swap", kubelet("fail-swap-on") + "node: {swap: 1G}\n", conflict, 5, "swap"},
		{"static CPUs", kubelet("cpu-manager-policy=static"), conflict, 5, "reserved"},
		{"two domains", kubelet("cluster-domain=other"), conflict, 5, "network.cluster_domain"},
		{"two Service ranges", minimal + "k3s: {server_config: {kube-apiserver-arg: [service-cluster-ip-range=10.96.0.0/12]}}\n", conflict, 5, "service_cidr"},
		{"no forwarding", minimal + "node: {sysctls: {net.ipv4.ip_forward: 0}}\n", conflict, 5, "forwards no traffic"},
		{"a node's share over the pod range", minimal + "k3s: {server_config: {kube-controller-manager-arg: [node-cidr-mask-size=8]}}\n", conflict, 5, "pod_cidr"},
		{"the API server's port", minimal + "k3s: {server_config: {kube-apiserver-arg: [secure-port=7443]}}\n", conflict, 5, "6443"},
		{"no ServiceLB", minimal + "k3s: {server_config: {disable: [servicelb]}}\n", conflict, 5, "never gets an address"},
		{"DNS over IPv6 alone", minimal + "node: {dns_servers: ['2a01:4ff:ff00::add:1']}\n", conflict, 5, "IPv4"}, // CCM #275
		{"DNS in the cluster", minimal + "node: {dns_servers: [10.43.0.10]}\n", conflict, 5, "ask itself"},
	}
}

func TestSettingsThatDefeatEachOtherAreRefused(t *testing.T) {
	checkMistakes(t, hkctlv1.Severity_SEVERITY_ERROR, conflicts())
}

func TestSettingsThatMayDefeatEachOtherAreWarnedOf(t *testing.T) {
	checkMistakes(t, hkctlv1.Severity_SEVERITY_WARNING, []mistake{
		{"misspelt component", minimal + "k3s: {server_config: {disable: [trafik]}}\n", "k3s-key-unknown", 5, `"traefik"`},
		{"not a component", minimal + "k3s: {server_config: {disable: 'runtimes,kube-proxy'}}\n", "k3s-key-unknown", 5, "network.kube_proxy"},
		{"k3s's Traefik", minimal + "k3s: {server_config: {disable: [traefik]}}\n", doubtful, 5, "addons.traefik.enabled"},
		{"unknown kubelet flag", kubelet("shutdown-grace-period=1m"), "k3s-key-unknown", 5, "stops k3s"},
		{"more pods than addresses", kubelet("max-pods=500"), doubtful, 5, "254"},
		{"two reservations", kubelet("kube-reserved=cpu=100m") + "node: {kube_reserved: {memory: 1Gi}}\n", doubtful, 5, "replaces"},
		{"an add-on with no value", minimal + "addons:\n  longhorn:\n", doubtful, 6, "stays off"},
		{"a count with no value", worker + "    count:\n", doubtful, 9, "so it is 1"},
		{"a CNI that is not chosen", minimal + "addons: {cilium: {}}\n", doubtful, 5, "network.cni"},
		{"PROXY with ServiceLB", minimal + addon("haproxy", "controller: {config: {proxy-protocol: 0.0.0.0/0}}"), doubtful, 5, "PROXY"}, // KH #643
		{"closed port", minimal + service("ports: [{port: 53, protocol: UDP}]"), doubtful, 5, "protocol: udp, port: 53"},
		{"misspelt annotation", annotated("use-proxyprotocol: 'true'"), doubtful, 9, "uses-proxyprotocol"},
		{"no such annotation", annotated("http-redirect-https: 'false'"), doubtful, 9, "http-redirect-http?"}, // CCM #837
		{"two types", annotated("type: lb11") + "ingress: {load_balancer: {type: lb21}}\n", doubtful, 9, "ingress.load_balancer.type"},
		{"two replica counts", worker + addon("traefik", "deployment: {replicas: 5}") + "ingress: {replicas: 2}\n", doubtful, 9, "ingress.replicas"},
		{"no controller", minimal + "ingress: {redirect_to_https: true}\naddons: {traefik: false}\n", doubtful, 5, "do nothing"},
		{"old Traefik", minimal + "addons: {traefik: {version: 34.0.0}}\ningress: {redirect_to_https: true}\n", doubtful, 5, "before 39"},
		{"old autoscaler", worker + "    autoscale: {max: 2}\nautoscaler: {version: v1.30.1}\n", doubtful, 10, "withdrawn"}, // HK #429, KH #1505
		{"replicas with no nodes", worker + addon("longhorn", "persistence: {defaultClassReplicaCount: 3}"), doubtful, 9, "lack replicas"},
		{"two default classes", worker + addon("longhorn", "persistence: {defaultClass: true}"), doubtful, 9, "hcloud-volumes"},
		{"volume beside the data", worker + "    volumes: [{name: d, size: 10G, mount: /var/lib/longhorn}]\naddons: {longhorn: {}}\n", doubtful, 9, "/var/longhorn"},
		{"another's label", worker + "    labels: {topology.kubernetes.io/zone: a}\n", doubtful, 9, "cloud controller manager"},
		{"proxy for the nodes", minimal + "node: {files: [{path: /etc/default/k3s, content: 'HTTPS_PROXY=http://proxy:3128'}]}\n", doubtful, 5, "10.0.0.0/16"},
		{"proxy for the API", minimal + addon("cert-manager", "https_proxy: 'http://proxy:3128'"), doubtful, 5, "NO_PROXY"},
	})
}

func TestFollowingTheAdviceClearsAConflict(t *testing.T) {
	for _, text := range []string{
		worker + storagePool + addon("longhorn", "global: {tolerations: [{key: storage, operator: Exists}]}"),
		worker + addon("traefik", "ports: {ssh: {port: 2222, expose: {default: true}, proxyProtocol: {trustedIPs: [10.0.0.0/16, 10.42.0.0/16]}}}"),
		worker + addon("haproxy", "controller: {config: {proxy-protocol: null}, service: {annotations: {"+catalogue.BalancerPrefix+"uses-proxyprotocol: 'false'}}}"),
		worker + addon("traefik", "service: {spec: {type: NodePort}}, ports: {websecure: {http3: {enabled: true}}}"),
		worker + "addons: {traefik: {managed: false, values: {ports: {websecure: {http3: {enabled: true}}}}}}\n",
		minimal + service("ports: [{port: 53, protocol: UDP}]") + "firewall: {rules: [{protocol: udp, port: 53, cidrs: [0.0.0.0/0]}]}\n",
		annotated("node-selector: hkctl/pool=w", "health-check-interval: 5s", "location: nbg1"),
		cilium("kube_proxy: false, "+nativeRouting, "egressGateway: {enabled: true}, MTU: 1400"),
		minimal + "addons: {cilium: {secret_values: {kubeProxyReplacement: {env: A}}}}\nnetwork: {cni: cilium, kube_proxy: false}\n",
		kubelet("'system-reserved=cpu=250m,memory=300Mi,pid=1000', 'eviction-hard=memory.available<200Mi,nodefs.available<10%', image-gc-high-threshold=50, image-gc-low-threshold=40"),
	} {
		mustParse(t, text)
	}
}
