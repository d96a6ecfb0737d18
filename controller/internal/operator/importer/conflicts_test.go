package importer

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

func kubeHetznerWith(t *testing.T, pool, settings string) string {
	return write(t, filepath.Join(t.TempDir(), "kube.tf"), `module "kube-hetzner" {
  source = "kube-hetzner/kube-hetzner/hcloud"
  control_plane_nodepools = [{ name = "cp", server_type = "cx23", location = "fsn1", count = 1 }]
  agent_nodepools = [
    { name = "web", server_type = "cx23", location = "fsn1", count = 1 },
    { name = "more", server_type = "cx23", location = "fsn1", count = 1, `+pool+` },
  ]
  `+settings+"\n}\n")
}

func TestImportKeepsWhatTheSourceMeant(t *testing.T) {
	for name, test := range map[string]struct{ pool, settings, file, note string }{
		"ServiceLB with no ingress": {"", "enable_klipper_metal_lb = true\ningress_controller = \"none\"", `port: "443"`, "ports 80 and 443"},
		"tainted storage":           {`taints = ["storage=yes:NoSchedule"], longhorn_volume_size = 20`, "enable_longhorn = true", "{key: storage, operator: Exists}", "tolerates storage"},
		"UDP":                       {"", `traefik_additional_ports = [{ name = "dns", port = 53, exposedPort = 53, protocol = "UDP" }]`, "", "only TCP"},
		"a further port":            {"", `traefik_additional_ports = [{ name = "ssh", port = 22, exposedPort = 22 }]`, "trustedIPs: [10.0.0.0/8, 10.42.0.0/16]", ""},
		"HAProxy's sources":         {"", "ingress_controller = \"haproxy\"\nhaproxy_additional_proxy_protocol_ips = [\"192.0.2.0/24\"]", "10.0.0.0/8,10.42.0.0/16,192.0.2.0/24", ""},
		"PROXY off at one end":      {"", "ingress_controller = \"nginx\"\nnginx_values = \"controller: {config: {use-proxy-protocol: 'false'}}\"", `uses-proxyprotocol: "false"`, "off at both"},
		"native routing in values":  {"", "cni_plugin = \"cilium\"\ncilium_values = \"routingMode: native\"", "native_routing: true", "the routes"},
		"Traefik's Gateways":        {"", "traefik_provider_kubernetes_gateway_enabled = true", "gateway_api: true", "80 and 443"},
		"Cilium's Gateways":         {"", "cni_plugin = \"cilium\"\nenable_kube_proxy = false\ningress_controller = \"none\"\ncilium_gateway_api_enabled = true", "gateway_api: true", ""},
		"cert-manager's kinds":      {"", `cert_manager_values = "installCRDs: true"`, "cert-manager: {enabled: true}", "installCRDs"},
	} {
		file, found := Import(kubeHetznerWith(t, test.pool, test.settings), Options{})
		if file == nil || !strings.Contains(string(file), test.file) || !strings.Contains(fmt.Sprint(found), test.note) {
			t.Errorf("%s: want %q and the note %q, got\n%s\n%v", name, test.file, test.note, file, found)
		}
	}
}

func TestImportGuessesNoNumber(t *testing.T) {
	for path, says := range map[string]string{
		kubeHetznerWith(t, `swap_size = "2048"`, ""): "swap_size has no unit",
		write(t, filepath.Join(t.TempDir(), "kubeone.yaml"), `kind: KubeOneCluster
name: a
cloudProvider: {hetzner: {}}
dynamicWorkers: [{name: pool, replicas: null, providerSpec: {cloudProviderSpec: {serverType: cx23, location: fsn1}}}]
`): "replicas has no value",
	} {
		if file, found := Import(path, Options{}); file != nil || !strings.Contains(fmt.Sprint(found), says) {
			t.Errorf("want %q, got\n%s\n%v", says, file, found)
		}
	}
}
