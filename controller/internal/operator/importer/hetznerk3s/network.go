package hetznerk3s

import (
	"cmp"
	"net/netip"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/draft"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/setting"
)

// either reads a key from under networking, as in v2, or from the top level, as in v1.
func (c *converter) either(nested, top string) setting.Value {
	return c.In.Get("networking."+nested, top)
}

func (c *converter) network() {
	n := &c.Network
	var servers netip.Prefix
	if n.Private = draft.Off(!c.In.Get("networking.private_network.enabled").Bool(true)); n.Private != spec.Off {
		servers = c.either("private_network.subnet", "private_network_subnet").Prefix()
		n.Existing = c.either("private_network.existing_network_name", "existing_network").Word()
	}
	pods := cmp.Or(c.either("cluster_cidr", "cluster_cidr").Prefix(), netip.MustParsePrefix("10.244.0.0/16"))
	c.SetRanges(servers, pods, c.either("service_cidr", "service_cidr").Prefix())
	c.either("cluster_dns", "cluster_dns").Parse(&n.ClusterDNS)
	n.ClusterDomain = c.In.Get("networking.cluster_domain").Lower()

	cni := c.In.Get("networking.cni")
	if !cni.Get("enabled").Bool(!c.In.Get("disable_flannel").Bool(false)) {
		n.CNI = spec.NoCNI
		return
	}
	n.CNI = spec.CNI(cni.Get("mode").Lower())
	n.Encryption = c.either("cni.encryption", "enable_encryption").Bool(c.v2)
	if n.CNI == spec.Cilium {
		c.cilium(cni)
	} else {
		n.KubeProxy = draft.Off(cni.Get("flannel.disable_kube_proxy").Bool(false))
	}
}

func (c *converter) cilium(cni setting.Value) {
	in := cni.Get("cilium")
	c.Network.KubeProxy = spec.Off
	c.Pin(spec.AddonCilium, in.Get("chart_version"))
	if cni.Get("cilium_egress_gateway").Bool(false) {
		c.EgressGateway()
	}
	if n := &c.Network; in.Get("routing_mode").Lower() == "native" && n.Private != spec.Off {
		// Hetzner routes only addresses inside the network, so the network grows to hold the pods.
		n.NativeRouting, n.Subnet = true, cmp.Or(n.Subnet, n.CIDR, netip.MustParsePrefix("10.0.0.0/16"))
		if !n.CIDR.Contains(n.PodCIDR.Addr()) {
			n.CIDR = netip.MustParsePrefix("10.0.0.0/8")
		}
	}
	for _, pair := range [][2]string{
		{"tunnel_protocol", "tunnelProtocol"}, {"hubble_enabled", "hubble.enabled"}, {"hubble_relay_enabled", "hubble.relay.enabled"},
		{"hubble_ui_enabled", "hubble.ui.enabled"}, {"operator_replicas", "operator.replicas"},
		{"operator_memory_request", "operator.resources.requests.memory"}, {"agent_memory_request", "resources.requests.memory"},
	} {
		c.SetValue(spec.AddonCilium, pair[1], in.Get(pair[0]))
	}
	var metrics []any
	for metric := range strings.FieldsFuncSeq(strings.Join(in.Get("hubble_metrics").Texts(), ","), func(r rune) bool { return strings.ContainsRune(`{}[]", `, r) }) {
		metrics = append(metrics, metric)
	}
	if metrics != nil {
		c.SetLiteral(spec.AddonCilium, "hubble.metrics.enabled", metrics)
	}
	c.AddValues(spec.AddonCilium, c.ReadBeside(in.Get("helm_values_path")))
}

func (c *converter) firewall() {
	if sources := c.either("allowed_networks.api", "api_allowed_networks"); sources.Given() || sources.Null() {
		if c.Firewall.APISources = sources.Prefixes(); len(c.Firewall.APISources) == 0 {
			sources.Note(finding.ImportChoose, "%s lists nobody, so the API is closed", sources.Path()).Fix = "Use `hkctl proxy` for kubectl, or list ranges in `firewall.api_sources`."
		}
	}
	for _, rule := range c.In.Get("networking.allowed_networks.custom_firewall_rules").Items() {
		c.FirewallRule(rule)
	}
	ports := c.In.Get("networking.node_port_range")
	c.K3sKey(ports, spec.RoleControlPlane, "service-node-port-range", ports.Words()...)
	if c.In.Get("networking.node_port_firewall_enabled").Bool(c.v2) {
		for _, protocol := range []spec.Protocol{spec.TCP, spec.UDP} {
			c.Firewall.Rules = append(c.Firewall.Rules, spec.FirewallRule{
				Description: "Node ports", Protocol: protocol, Port: cmp.Or(ports.Word(), "30000-32767"), CIDRs: spec.Anywhere(),
			})
		}
	}
}
