package pairs

import (
	"slices"
	"strconv"
	"strings"

	"github.com/hkctl/hkctl/lab/k3s/release"
)

const (
	clusterName     = "prod"
	existingNetwork = "shared"
	secretVariable  = "PAIRS_SECRET"
)

// localFiles lie beside the cluster file.
var localFiles = map[string]string{
	"note.txt":   "from a local file\n",
	"module.cil": "(allow container_t cert_t (dir (read)))\n",
	"app.yaml":   namespace("apps") + claim("apps", "files") + configMap("apps"),
}

func namespace(name string) string {
	return "---\napiVersion: v1\nkind: Namespace\nmetadata: {name: " + name + "}\n"
}

func configMap(namespace string) string {
	return "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings, namespace: " + namespace + "}\n"
}

func claim(namespace, name string) string {
	return "---\napiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: " + name + ", namespace: " + namespace + "}\n" +
		"spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 10Gi}}}\n"
}

const balancedService = "---\napiVersion: v1\nkind: Service\nmetadata: {name: web, namespace: default}\nspec: {type: LoadBalancer, ports: [{port: 8080}]}\n"

func texts(all ...string) []string {
	for i, text := range all {
		all[i] = quote(text)
	}
	return all
}

func words(text string) []string { return texts(strings.Fields(text)...) }

// samples has values as JSON, by the end of a setting's name. They are for settings whose values must
// exist in the lab, have a form of their own, or should meet those of other settings. All others are guessed.
var samples = map[string][]string{
	"location": words("fsn1 nbg1 hel1"), "locations.[]": words("fsn1 nbg1 hel1"),
	"type": words("cx23 cx33 cpx22 cax11"), "load_balancer.type": words("lb11 lb21"),
	"pool.name": words("general batch edge"), "pool.count": {"0", "1", "2", "3"}, "pool.image": words("debian-13"),
	"autoscale.min": {"0", "1"}, "autoscale.max": {"1", "2"},
	"volumes.[].name": words("data logs"), "volumes.[].size": words("10G 20G"), "volumes.[].mount": words("/var/data /var/longhorn /var/data/logs"),
	"taints.[]":       words("dedicated=web:PreferNoSchedule spot:PreferNoSchedule"),
	"k3s.version":     texts("stable", "v1.33", release.Previous, release.Latest),
	"kubelet_args.[]": words("max-pods=50 max-pods=200"), "extra_args.[]": words("scan-interval=20s"),
	"k3s_config.*": {"true", "false"}, "server_config.*": {"true", "false"}, "agent_config.*": {"true", "false"},
	"addon.version": words("1.2.3"), "autoscaler.version": words("v1.34.3"), "values": {`{"colour": "red"}`, `{"colour": "blue"}`},
	"charts.[].name": words("shop blog"), "charts.[].namespace": words("apps team"), "charts.[].version": words("1.2.3 1.3.0"),
	"charts.[].repo":    words("https://charts.example.test"),
	"manifests.[].path": words("app.yaml"), "manifests.[].name": words("base extra"),
	"manifests.[].content": texts(namespace("team"), namespace("team")+claim("team", "db"), configMap("default"), claim("default", "cache"), balancedService),
	"files.[].path":        words("/etc/motd /etc/app.conf /var/data/app.conf"), "files.[].source": words("note.txt"), "files.[].mode": words("0640 0600"),
	"modules.[].content": texts(localFiles["module.cil"]), "modules.[].source": words("module.cil"),
	"sysctls.*": words("10 262144"), "swap": words("0 1G"), "zram": words("0 512M"), "cpu": words("100m 250m"), "memory": words("300Mi"), "ephemeral_storage": words("1Gi"),
	"packages.[]": words("htop jq"), "before_k3s.[]": words("true"), "after_k3s.[]": words("true"),
	"network.existing": texts(existingNetwork), "network.cidr": words("10.0.0.0/8 10.0.0.0/16"), "network.subnet": words("10.0.0.0/16 10.0.1.0/24"),
	"network.pod_cidr": words("10.128.0.0/16"), "network.service_cidr": words("10.96.0.0/16"), "network.cluster_dns": words("10.43.0.53"),
	"vswitch.id": {"43210", "43211"}, "vswitch.vlan": {"4000", "4001"}, "vswitch.subnet": words("10.0.200.0/24"),
	"robot.user": {`{"env": "ROBOT_USER"}`}, "robot.password": {`{"env": "ROBOT_PASSWORD"}`},
	"rules.[].port": words("8080 30000-32767"), "metrics.port": {"9500"},
	"health_check.interval": words("20s 30s"), "health_check.timeout": words("5s"), "rollout.soak": words("1s 5s"),
	"window.start": words("22:00"), "window.end": words("04:00"), "window.timezone": words("Europe/Berlin"),
	"notify.[].webhook": words("https://hooks.example.test/a https://hooks.example.test/b"), "heartbeat.url": words("https://monitor.example.test/beat"),
	"backup.schedule": words("@daily"), "recipients.[]": words("age1ql3z7hjy54pw3hyww5ayyfg7zqgvc7w3j2elw8zmrj2kg5sfn9aqmcac8p"),

	// With other values, nothing in the lab would make the cluster ready, or hkctl would be locked out.
	"network.cni": words("flannel cilium calico"), "hcloud-ccm.enabled": {"true"}, "controller_sources.[]": words("0.0.0.0/0"),
}

// sampleKeys has the keys of maps, as samples has values.
var sampleKeys = map[string][]string{
	"sysctls": {"vm.swappiness", "vm.max_map_count"}, "registries": {"docker.io", "registry.example.test"},
	"k3s_config": {"debug"}, "server_config": {"debug", "embedded-registry"}, "agent_config": {"debug"},
}

// companions are the settings without which another is seldom valid, each as name=JSON. A pool's are set in the same pool.
var companions = map[string][]string{
	"network.native_routing":     {`network.cni="cilium"`, `network.cidr="10.0.0.0/8"`, `network.subnet="10.0.0.0/16"`},
	"firewall.rules.[].cidrs.[]": {"firewall.rules.[].port"}, "firewall.rules.[].description": {"firewall.rules.[].port"},
	"firewall.rules.[].direction":  {"firewall.rules.[].port"},
	"storage.encrypt_by_default":   {"storage.encryption_passphrase"},
	"network.kube_proxy":           {`network.cni="cilium"`},
	"pool.public_ipv4":             {`network.nat.type="cx23"`},
	"network.nat.standby_location": {`network.nat.count=2`},
	"pool.external":                {"network.vswitch.id"},
	"pool.image":                   {`pool.os="debian-13"`},
	"node.packages.[]":             {`os="debian-13"`},
	"node.registries.*.username":   {"node.registries.*.password"}, "node.registries.*.password": {"node.registries.*.username"},
	"charts.[].username": {"charts.[].password"}, "charts.[].password": {"charts.[].username"},
	"manifests.[].content": {"manifests.[].name"}, "manifests.[].name": {"manifests.[].content"},
	"node.selinux.modules.[].name": {"node.selinux.modules.[].content"},
}

// guesses are tried for text with no sample, until `hkctl validate` takes one.
var guesses = words("red blue 10m 1G 192.0.2.0/24 192.0.2.53 app.example.test https://app.example.test /etc/example.pem name=value 1.2.3")

// lookUp finds the entry for the longest end of a place's name or path.
func lookUp(table map[string][]string, p *place) []string {
	var longest string
	for end := range table {
		if len(end) > len(longest) && (strings.HasSuffix("."+p.name, "."+end) || strings.HasSuffix("."+p.String(), "."+end)) {
			longest = end
		}
	}
	return table[longest]
}

// choices returns the values that are drawn for a setting.
func choices(p *place) []string {
	is := func(kind string) bool { return len(p.Type) > 0 && p.Type[0] == kind }
	switch listed := lookUp(samples, p); {
	case p.String() == "name":
		return texts(clusterName)
	case p.String() == "version":
		return []string{"1"}
	case listed != nil:
		return listed
	case len(p.Enum) > 0:
		for _, choice := range p.Enum {
			listed = append(listed, string(choice))
		}
		return slices.DeleteFunc(listed, func(choice string) bool { return choice == "null" })
	case is("boolean") && string(p.Default) == "false":
		return []string{"true", "true", "true", "false"}
	case is("boolean"):
		return []string{"true", "false"}
	case is("integer"):
		usual, _ := strconv.Atoi(string(p.Default)) // With no default it is 0.
		return []string{strconv.Itoa(usual + 1), strconv.Itoa(usual + 2)}
	case is("object"):
		return []string{"{}"}
	case p.Properties["env"] != nil:
		return []string{`{"env": "` + secretVariable + `"}`, `"a secret in the file"`}
	}
	return guesses
}
