package config

import (
	"fmt"
	"strings"
	"testing"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// mistake is a file with exactly one finding, whose message and fix together hold a text.
type mistake struct {
	name, file, code string
	line             uint32
	says             string
}

func checkMistakes(t *testing.T, severity hkctlv1.Severity, mistakes []mistake) {
	for _, m := range mistakes {
		t.Run(m.name, func(t *testing.T) {
			_, found := Parse("cluster.yaml", []byte(m.file))
			if len(found) != 1 {
				t.Fatalf("want one finding, got %v", found)
			}
			f := found[0]
			if f.GetSeverity() != severity || f.GetCode() != m.code || f.GetLine() != m.line || !strings.Contains(f.GetMessage()+" "+f.GetFix(), m.says) {
				t.Errorf("want %s on line %d saying %q, got %v", m.code, m.line, m.says, f)
			}
		})
	}
}

func edit(old, replacement string) string { return strings.Replace(minimal, old, replacement, 1) }

func rule(text string) string { return minimal + "firewall:\n  rules:\n    - " + text + "\n" }

func outboundRules(count int) string {
	rules := make([]string, count)
	for i := range rules {
		rules[i] = fmt.Sprintf("{direction: out, port: %d, cidrs: [0.0.0.0/0]}", 1000+i)
	}
	return rule(strings.Join(rules, "\n    - "))
}

func TestReportedFailuresAreRefusedOffline(t *testing.T) {
	checkMistakes(t, hkctlv1.Severity_SEVERITY_ERROR, []mistake{
		{"quoted label", worker + "    labels:\n      node.longhorn.io/create-default-disk: \"'config'\"\n", "label-invalid", 10, "create-default-disk: config"},    // kube-hetzner #1089
		{"JSON label", worker + "    labels:\n      node.longhorn.io/default-disks-config: '[{\"path\":\"/var/longhorn\"}]'\n", "label-invalid", 10, "annotations"}, // kube-hetzner #1089
		{"unquoted JSON", worker + "    labels:\n      disks: [{\"path\": \"/var/longhorn\"}]\n", "label-invalid", 10, "annotations"},                               // kube-hetzner #1089
		{"through k3s", minimal + "k3s:\n  agent_config:\n    node-label: [\"disk='config'\"]\n", "label-invalid", 7, "disk: config"},                               // kube-hetzner #1089
		{"upper case", edit("name: cp", "name: Control"), "name-invalid", 4, `"control"`},                                                                           // kube-hetzner #429
		{"underscore", edit("name: cp", "name: c_p"), "name-invalid", 4, `"c-p"`},                                                                                   // kube-hetzner #104
		{"role given to the kubelet", minimal + "k3s:\n  agent_config: {node-label: [node-role.kubernetes.io/db=1]}\n", "label-invalid", 6, "`labels`"},             // hetzner-k3s #609
		{"pods in the network", minimal + "network:\n  cidr: 10.0.0.0/12\n  pod_cidr: 10.8.0.0/16\n", "range-invalid", 7, "overlaps"},                               // hcloud-cloud-controller-manager #52
		{"routes outside the network", minimal + "network: {cni: cilium, native_routing: true}\n", "range-invalid", 5, "inside"},                                    // hcloud-cloud-controller-manager #52
	})
}

// Reported in hetzner-k3s #609.
func TestRoleLabelIsAccepted(t *testing.T) {
	c := mustParse(t, worker+"    labels: {node-role.kubernetes.io/worker: }\n")
	if _, ok := c.Workers[0].Labels["node-role.kubernetes.io/worker"]; !ok {
		t.Errorf("labels: %v", c.Workers[0].Labels)
	}
}

// Reported in kube-hetzner #429.
func TestTaintsThatLeaveAddonsNowhereToRunAreRefused(t *testing.T) {
	_, found := Parse("cluster.yaml", []byte(worker+"    taints: [db=only:NoSchedule]\n"))
	if !found.HasError() || found[0].GetLine() != 9 || !strings.Contains(found[0].GetMessage(), "nowhere to run") {
		t.Errorf("got %v", found)
	}
}

func TestMistakesInForm(t *testing.T) {
	checkMistakes(t, hkctlv1.Severity_SEVERITY_ERROR, []mistake{
		{"empty", "# nothing\n", "file-unreadable", 1, "hkctl init"},
		{"binary", "a: 1\nb: \xff\xfe\n", "file-unreadable", 2, "UTF-8"},
		{"another tool's", "cluster_name: a\nmasters_pool: {}\n", "file-unreadable", 1, "hkctl import"},
		{"newer version", edit("version: 1", "version: 2") + "later: true\n", "file-version", 1, "newer hkctl"},
		{"no version", edit("version: 1\n", ""), "key-missing", 1, "version: 1"},
		{"tab", minimal + "network:\n\tcni: cilium\n", "file-syntax", 6, "tab"},
		{"no-break space", edit("name: prod", "name:\u00a0prod"), "file-syntax", 2, "no-break"},
		{"accents", edit("prod", "grün"), "name-invalid", 2, `"grun"`},
		{"open quote", minimal + "os: \"microos\nworkers: []\n", "file-syntax", 5, "quote"},
		{"two documents", minimal + "---\nname: b\n", "file-syntax", 6, "second"},
		{"alias in itself", minimal + "x-a: &a [*a]\n", "file-syntax", 5, "own anchor"},
		{"tag", minimal + "os: !env microos\n", "file-syntax", 5, "tag"},
		{"near key", minimal + "nettwork: {}\n", "key-unknown", 5, `"network"`},
		{"near required key", edit("control_planes", "controlPlanes"), "key-unknown", 3, `"control_planes"`},
		{"x- with no anchor", minimal + "x-comment: 1\n", "key-unknown", 5, "Remove"},
		{"near add-on", minimal + "addons:\n  cert_manager: {enabled: true}\n", "key-unknown", 6, `"cert-manager"`},
		{"near choice", minimal + "network: {cni: cillium}\n", "value-invalid", 5, `"cilium"`},
		{"fraction", worker + "    count: 2.5\n", "value-invalid", 9, "2.5"},
		{"zero budget", minimal + "rollout: {max_unavailable: 0}\n", "value-invalid", 5, "at least 1"},
		{"duration with no unit", minimal + "rollout: {drain_timeout: 10}\n", "value-invalid", 5, "10m"},
		{"control character", minimal + "\"\\e[2J\": 1\n", "key-unknown", 5, `\x1b`},
	})
}

func TestMistakesInMeaning(t *testing.T) {
	checkMistakes(t, hkctlv1.Severity_SEVERITY_ERROR, []mistake{
		{"no control plane", edit("fsn1", "fsn1, count: 0"), "count-invalid", 4, "no control plane"},
		{"negative count", worker + "    count: -1\n", "count-invalid", 9, "-1"},
		{"count and autoscale", worker + "    count: 2\n    autoscale: {max: 3}\n", "settings-conflict", 9, "both"},
		{"min over max", worker + "    autoscale: {min: 4, max: 3}\n", "count-invalid", 9, "min 4"},
		{"autoscaled volumes", worker + "    autoscale: {max: 3}\n    backups: true\n", "settings-conflict", 10, "backups"},
		{"pool name twice", strings.Replace(worker, "name: w", "name: cp", 1), "name-invalid", 6, "duplicate"},
		{"long server name", edit("prod", strings.Repeat("a", 56)), "name-invalid", 4, "by 1 character"},
		{"long group name", strings.Replace(worker, "prod", strings.Repeat("a", 36), 1) + "    autoscale: {max: 1}\n", "name-invalid", 6, "46"},
		{"no location", edit(", location: fsn1", ""), "key-missing", 4, "location"},
		{"two zones", worker + "    fallback: [{location: ash}]\n", "settings-conflict", 9, "us-east"},
		{"full network", worker + "    count: 100\n", "limit-exceeded", 9, "private: false"},
		{"autoscaling past the network", worker + "    autoscale: {max: 100}\n", "limit-exceeded", 9, "autoscale.max"},
		{"full pod range", worker + "    count: 300\nnetwork: {private: false}\n", "range-invalid", 10, "/15"},
		{"pods and services", minimal + "network:\n  pod_cidr: 10.43.0.0/17\n", "range-invalid", 6, "service_cidr"},
		{"public network range", minimal + "network: {cidr: 8.8.0.0/16}\n", "range-invalid", 5, "private"},
		{"host bits", minimal + "network: {cidr: 10.0.0.1/16}\n", "range-invalid", 5, "10.0.0.0/16"},
		{"DNS outside services", minimal + "network: {cluster_dns: 10.44.0.10}\n", "range-invalid", 5, "tenth"},
		{"three NAT servers", worker + "network:\n  nat: {type: cx23, count: 3}\n", "limit-exceeded", 10, "Use 2"},
		{"no NAT server", worker + "network:\n  nat: {type: cx23, count: 0}\n", "limit-exceeded", 10, "remove `nat`"},
		{"a standby's location with no standby", worker + "network:\n  nat: {type: cx23, standby_location: hel1}\n", "settings-conflict", 10, "count: 2"},
		{"a standby in another zone", worker + "network:\n  nat: {type: cx23, count: 2, standby_location: ash}\n", "settings-conflict", 10, "one zone"},
		{"no way out", worker + "    public_ipv4: false\n", "settings-conflict", 9, "nat"},
		{"no kube-proxy", minimal + "network: {kube_proxy: false}\n", "settings-conflict", 5, "cilium"},
		{"taint with no effect", worker + "    taints: [a=b]\n", "taint-invalid", 9, "NoSchedule"},
		{"taint value", worker + "    taints: ['a=b c:PreferNoSchedule']\n", "taint-invalid", 9, "a=b c"},
		{"annotation key", worker + "    annotations: {a b: c}\n", "annotation-invalid", 9, "a b"},
		{"reserved server label", worker + "    server_labels: {hkctl/cluster: x}\n", "label-invalid", 9, "reserved"},
		{"small volume", worker + "    volumes: [{name: d, size: 5G, mount: /var/data}]\n", "limit-exceeded", 9, "10G"},
		{"volume on a read-only root", worker + "    volumes: [{name: d, size: 10G, mount: /mnt/data}]\n", "settings-conflict", 9, "/var/data"},
		{"file on a read-only root", minimal + "node: {files: [{path: /lib/modules/x, content: y}]}\n", "settings-conflict", 5, "read-only"},
		{"port", rule("{port: 70000, cidrs: [0.0.0.0/0]}"), "firewall-rule-invalid", 7, "70000"},
		{"falling ports", rule("{port: 90-80, cidrs: [0.0.0.0/0]}"), "firewall-rule-invalid", 7, "90-80"},
		{"ping with a port", rule("{protocol: icmp, port: 1, cidrs: [0.0.0.0/0]}"), "firewall-rule-invalid", 7, "Remove"},
		{"locked out", minimal + "firewall: {controller_sources: []}\n", "firewall-rule-invalid", 5, "never reach"},
		{"nodes locked out", minimal + "network: {private: false}\nfirewall: {controller_sources: [192.0.2.0/24]}\n", "firewall-lockout", 6, "shut the nodes out"},
		{"too many rules with hkctl's outbound ones", outboundRules(42), "limit-exceeded", 6, "limit of 50"},
		{"owned key", minimal + "k3s:\n  server_config: {cluster-init: true}\n", "k3s-key-invalid", 6, "cluster-init"},
		{"owned key, appended", minimal + "k3s:\n  agent_config: {node-ip+: [10.0.0.9]}\n", "k3s-key-invalid", 6, "itself"},
		{"server key on agents", minimal + "k3s:\n  agent_config: {tls-san: [a]}\n", "k3s-key-invalid", 6, "server_config"},
		{"slip in a k3s key", minimal + "k3s:\n  agent_config: {kubelet-args: [a=b]}\n", "k3s-key-invalid", 6, `"kubelet-arg"`},
		{"k3s type", minimal + "k3s:\n  server_config: {debug: loud}\n", "k3s-key-invalid", 6, "true or false"},
		{"owned kubelet flag", minimal + "k3s: {kubelet_args: [node-ip=1.2.3.4]}\n", "k3s-key-invalid", 5, "node-ip"},
		{"floating add-on", minimal + "addons: {traefik: {version: latest}}\n", "version-invalid", 5, "exact"}, // kube-hetzner #1886
		{"empty secret", minimal + "addons: {traefik: {secret_values: {a.b: ''}}}\n", "value-invalid", 5, "is empty"},
		{"CNI as an add-on", minimal + "addons: {cilium: {enabled: true}}\n", "settings-conflict", 5, "network.cni"},
		{"packages on MicroOS", minimal + "node: {packages: [htop]}\n", "settings-conflict", 5, "debian"},
		{"hkctl's file", minimal + "node: {files: [{path: /etc/hkctl/agent.json}]}\n", "settings-conflict", 5, "own"},
		{"line break in a sysctl", minimal + "node: {sysctls: {vm.swappiness: \"1\\nkernel.panic=1\"}}\n", "value-invalid", 5, "one line"},
		{"schedule", minimal + "backup: {schedule: 0 0 31 2 *}\n", "value-invalid", 5, "cron"},
		{"time zone", minimal + "rollout: {window: {start: 02:00, end: 03:00, timezone: Berlin}}\n", "value-invalid", 5, "Europe/Berlin"},
	})
}

func TestWarnings(t *testing.T) {
	checkMistakes(t, hkctlv1.Severity_SEVERITY_WARNING, []mistake{
		{"even", edit("fsn1", "fsn1, count: 2"), "control-planes-even", 4, "3"},
		{"newer k3s key", minimal + "k3s:\n  server_config: {quantum-entangle: true}\n", "k3s-key-unknown", 6, "quantum-entangle"},
		{"old k3s", minimal + "k3s: {version: v1.28}\n", "setting-doubtful", 5, "end of life"},
	})
}

func TestFindingsNeverQuoteSecrets(t *testing.T) {
	const secret = "hunter2-hunter2"
	_, found := Parse("cluster.yaml", []byte(strings.ReplaceAll(minimal+`hcloud_token: SECRET
k3s: {server_config: {token: SECRET}}
backup: {recipients: [SECRET], s3: {endpoint: "https://a:SECRET@b", bucket: bucket, access_key: [SECRET], secret_key: {env: SECRET}}}
charts: [{name: a, repo: "https://a:SECRET@b/c", version: 1.0.0}]
`, "SECRET", secret)))
	if len(found) != 7 {
		t.Errorf("want 7 findings, got %v", found)
	}
	for _, f := range found {
		if strings.Contains(f.String(), secret) {
			t.Errorf("shown in %v", f)
		}
	}
}
