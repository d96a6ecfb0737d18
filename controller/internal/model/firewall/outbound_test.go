package firewall_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/hkctl/hkctl/controller/internal/model/config"
)

func TestRestrictedOutboundOpensWhatTheFileNeeds(t *testing.T) {
	rulesOf := func(settings string) []string {
		c, found := config.Parse("cluster.yaml", []byte("version: 1\nname: prod\ncontrol_planes: [{name: cp, type: cx23, location: fsn1}]\nfirewall: {restrict_outbound: true}\n"+settings))
		if c == nil {
			t.Fatalf("%s: %v", settings, found)
		}
		return describe(c)
	}
	bucket := func(endpoint string) string {
		return "backup: {s3: {endpoint: '" + endpoint + "', bucket: backups, access_key: {env: A}, secret_key: {env: B}}}"
	}
	file := func(path, content string) string {
		return "node: {files: [{path: " + path + ", content: '" + content + "'}]}"
	}
	values := func(text string) string {
		return "charts: [{name: app, repo: 'https://charts.example.com', version: 1.0.0, values: " + text + "}]"
	}
	usual := rulesOf("")
	for _, c := range []struct{ settings, want string }{
		{bucket("minio.example.com:9000"), "tcp 9000 to anywhere"},
		{bucket("192.0.2.9:9000"), "tcp 9000 to 192.0.2.9/32"},
		{bucket("10.0.0.9:9000"), ""},
		{bucket("s3.example.com:443"), ""},
		{"node: {registries: {docker.io: {mirrors: ['http://mirror.example.com:5000/v2', 'http://192.0.2.1:5000']}}}", "tcp 5000 to anywhere"},
		{"workers: [{name: w, type: cx23, location: fsn1, node: {registries: {'r.example.com:5443': {insecure_skip_verify: true}}}}]", "tcp 5443 to anywhere"},
		{"charts: [{name: app, repo: 'oci://[2001:db8::1]:8443/charts', version: 1.0.0}]", "tcp 8443 to 2001:db8::1/128"},
		{"api: {oidc: {issuer_url: 'https://id.example.com:8443/realm', client_id: k8s}}", "tcp 8443 to anywhere"},
		{"k3s: {server_config: {system-default-registry: 'r.example.com:5000'}}", "tcp 5000 to anywhere"},
		{"node: {hooks: {before_k3s: ['curl -fsS http://files.example.com:8080/setup.sh | sh']}}", "tcp 8080 to anywhere"},
		{file("/etc/environment", `Environment="HTTPS_PROXY=http://proxy.example.com:3128"`), "tcp 3128 to anywhere"},
		{file("/etc/apt/sources.list.d/own.list", "deb http://apt.example.com:3142/debian trixie main"), "tcp 3142 to anywhere"},
		{file("/etc/environment", "# HTTPS_PROXY=http://proxy.example.com:3128"), ""},
		{file("/etc/motd", "See http://wiki.example.com:8080"), ""},
		{values("{image: {repository: 'r.example.com:5000/app'}}"), "tcp 5000 to anywhere"},
		{values("{env: [{name: HTTPS_PROXY, value: 'http://proxy.example.com:3128'}]}"), "tcp 3128 to anywhere"},
		{values("{image: 'postgres:17', url: 'https://app.example.com:8443', httpProxy: 'http://squid.default.svc:3128'}"), ""},
		{"addons: {csi-driver-smb: {enabled: true}}", "tcp 445 to anywhere"},
	} {
		added := slices.DeleteFunc(rulesOf(c.settings), func(rule string) bool { return slices.Contains(usual, rule) })
		if got := strings.Join(added, "; "); got != c.want {
			t.Errorf("%s: got %q, want %q", c.settings, got, c.want)
		}
	}
}
