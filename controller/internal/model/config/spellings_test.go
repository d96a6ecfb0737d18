package config

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func TestSpellingsWithOneMeaning(t *testing.T) {
	for setting, spellings := range map[string]map[string]string{
		"k3s: {version: %s}": {
			"1.33": "v1.33", "V1.34": "v1.34", "1.33.4+k3s1": "v1.33.4+k3s1", "v1.33.4": "v1.33.4+k3s1", "v1.33.4-k3s2": "v1.33.4+k3s2",
			"1.34.0-rc1+k3s1": "v1.34.0-rc1+k3s1", "Stable": "stable",
		},
		"rollout: {drain_timeout: %s}":                                {"1w": "7d", "1d12h": "36h", "1.5d": "36h", "2 weeks": "14d", "1h 30min": "90m", "12H": "12h"},
		"rollout: {window: {start: '01:00', end: '02:00', days: %s}}": {"[Sunday, TUES, th, Mondays]": "[sun, tue, thu, mon]", "Sunday": "[sun]"},
		"rollout: {window: {start: '01:00', end: %s}}":                {"2am": "'02:00'", "'3:30 PM'": "'15:30'", "'02:00:00'": "'02:00'", "'24:00'": "'00:00'"},
		"backup: {s3: {bucket: 's3://bucket/', access_key: a, secret_key: b, endpoint: %s}}": {
			"'https://s3.example.com/'": "s3.example.com", "'HTTP://s3.example.com:9000'": "'s3.example.com:9000', insecure: true",
		},
		"node: {kube_reserved: {memory: %s}}":                            {"1GB": "1Gi", "512 MiB": "512Mi"},
		"addons: {traefik: {values: {service: {annotations: {a: %s}}}}}": {"true": "'true'", "3": "'3'"},
		"node: {swap: %s}":                             {"2": "2G", "2048 MB": "2G"},
		"autoscaler: {version: %s}":                    {"1.34.3": "v1.34.3"},
		"os: %s":                                       {"Leap Micro": "leapmicro", "debian13": "debian-13"},
		"api: {hostname: %s}":                          {"'https://k8s.example.com/'": "k8s.example.com", "k8s.example.com.": "k8s.example.com"},
		"firewall: {api_sources: %s}":                  {"192.0.2.1": "[192.0.2.1/32]"},
		"api: {load_balancer: %s}":                     {"{type: lb11}": "{enabled: true}", "{}": "{enabled: true}", "true": "{enabled: true}", "{enabled: false}": "false"},
		"ingress: {load_balancer: %s}":                 {"{algorithm: least-connections}": "{enabled: true, algorithm: least_connections}"},
		"controller: {metrics: %s}":                    {"{port: 9500}": "{enabled: true, port: 9500}"},
		"rollout: {replace_dead_workers: %s}":          {"{after: 5m}": "{enabled: true, after: 5m}"},
		"addons: {cert-manager: %s}":                   {"{}": "{enabled: true}", "yes": "{enabled: true}", "{values: {a: 1}}": "{enabled: true, values: {a: 1}}"},
		"addons: {haproxy: %s, metrics-server: false}": {"{}": "{enabled: true}"},
	} {
		for loose, usual := range spellings {
			got, want := mustParse(t, minimal+fmt.Sprintf(setting, loose)), mustParse(t, minimal+fmt.Sprintf(setting, usual))
			if diff := cmp.Diff(stored(t, want), stored(t, got)); diff != "" {
				t.Errorf(setting+"\n%s", loose, diff)
			}
		}
	}
}

func TestAmbiguousValuesAreRefused(t *testing.T) {
	checkMistakes(t, hkctlv1.Severity_SEVERITY_ERROR, []mistake{
		{"swap", minimal + "node: {swap: 2048}\n", "value-invalid", 5, "2048M"},
		{"a pool's zram", worker + "    node: {zram: 512}\n", "value-invalid", 9, "512M"},
		{"bytes of memory", minimal + "node: {kube_reserved: {memory: 512}}\n", "value-invalid", 5, "512Mi"},
		{"thousandths of a byte", minimal + "node: {kube_reserved: {memory: 300m}}\n", "value-invalid", 5, "300Mi"},
		{"cores", minimal + "node: {kube_reserved: {cpu: 250}}\n", "value-invalid", 5, "250m"},
		{"months or minutes", minimal + "rollout: {soak: 1M}\n", "value-invalid", 5, "1w"},
		{"too long a time", minimal + "rollout: {soak: 99999999999w}\n", "value-invalid", 5, "1w"},
		{"Saturday or Sunday", minimal + "rollout: {window: {days: [s], start: 1am, end: 2am}}\n", "value-invalid", 5, "sun"},
		{"two schemes", minimal + "backup: {s3: {endpoint: 'https://a', insecure: true, bucket: bucket, access_key: a, secret_key: b}}\n", "settings-conflict", 5, "insecure"},
		{"JSON with a comment", "// Ours\n{\n  \"version\": 1\n}\n", "file-syntax", 1, "no comments"},
		{"JSON", "{\n  \"version\": 1,\n  \"name\": \"a\"\n  \"os\": \"microos\"\n}\n", "file-syntax", 4, "not valid JSON"},
	})
}

// An earlier release left such sections off, and its clusters must not gain them through an export.
func TestExportKeepsSectionsOff(t *testing.T) {
	c := mustParse(t, minimal)
	c.API.LoadBalancer.Type, c.Ingress.LoadBalancer.Type, c.Controller.Metrics.Port, c.Rollout.ReplaceDeadWorkers.MaxPerHour = "lb21", "lb21", 9500, 2
	c.Addons = map[spec.AddonName]spec.Addon{spec.AddonCertManager: {}, spec.AddonLonghorn: {Values: spec.Values{"a": "b"}}}
	again := mustParse(t, string(Export(c)))
	for _, s := range sections(again) {
		if byDefault := slices.ContainsFunc(sections(c), func(was section) bool { return was.path == s.path && was.isOn() }); s.isOn() != byDefault {
			t.Errorf("%s changed in\n%s", s.path, Export(c))
		}
	}
}
