package importer

import (
	"strings"
	"testing"
)

func TestAnImportNeverOpensTheAPIWiderThanItsSourceSays(t *testing.T) {
	hetznerK3s := func(api string) string {
		return "cluster_name: a\nk3s_version: v1.34.3+k3s1\nmasters_pool: {instance_type: cx23, instance_count: 1, location: fsn1}\n" +
			"networking:\n  allowed_networks:\n    api:" + api + "\n"
	}
	for _, c := range []struct{ name, text string }{
		{"cluster.yaml", hetznerK3s("\n      # - 192.0.2.0/24")},
		{"cluster.yaml", hetznerK3s(" []")},
		{"kube.tf", module("firewall_kube_api_source = []", "")},
		{"kube.tf", module("firewall_kube_api_source = [\"192.0.2.0/24\"]\n  use_control_plane_lb = true", "")},
	} {
		if file, found := importText(t, c.name, c.text, Options{}); !strings.Contains(string(file), "api_sources: []") {
			t.Errorf("%s\ngave\n%s\n%v", c.text, file, found)
		}
	}
}
