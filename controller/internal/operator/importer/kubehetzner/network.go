package kubehetzner

import (
	"cmp"
	"net/netip"
	"net/url"
	"slices"
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/config/rules"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/draft"
)

func (c *converter) network() {
	n := &c.Network
	whole := cmp.Or(c.In.Get("network_ipv4_cidr").Prefix(), netip.MustParsePrefix("10.0.0.0/8"))
	c.SetRanges(whole, c.In.Get("cluster_ipv4_cidr").Prefix(), c.In.Get("service_ipv4_cidr").Prefix())
	c.In.Get("cluster_dns_ipv4").Parse(&n.ClusterDNS)
	if ids := c.In.Get("existing_network.id", "existing_network_id").Words(); len(ids) > 0 {
		n.Existing = ids[0]
	}
	if nat := c.In.Get("nat_router"); nat.Given() {
		n.NAT = &spec.NAT{Location: nat.Get("location").Lower()}
		n.NAT.Type = draft.ServerType(nat.Get("server_type"), n.NAT.Location)
		if standby := nat.Get("standby_location").Lower(); nat.Get("enable_redundancy").Bool(false) {
			n.NAT.Count, n.NAT.StandbyLocation = new(2), standby
		}
	}
	n.CNI = spec.CNI(c.In.Get("cni_plugin").Lower())
	n.Encryption = c.In.Get("enable_cni_wireguard_encryption", "enable_wireguard").Bool(false)
	n.KubeProxy = draft.Off(!enabled(c.In, "enable_kube_proxy", "disable_kube_proxy", true))
	n.NetworkPolicy = draft.Off(!enabled(c.In, "enable_network_policy", "disable_network_policy", true))
	backend := c.In.Get("flannel_backend")
	c.K3sKey(backend, spec.RoleControlPlane, "flannel-backend", backend.Words()...)

	servers := c.In.Get("dns_servers")
	for _, item := range servers.Items() {
		var addr netip.Addr
		if item.Parse(&addr); addr.IsValid() {
			c.Node.DNSServers = append(c.Node.DNSServers, addr)
		}
	}
	if len(c.Node.DNSServers) > 3 {
		c.Node.DNSServers = c.Node.DNSServers[:3]
		servers.Note(finding.ImportMended, "a node uses only three DNS servers, so the first three were kept")
	}
}

func (c *converter) firewall() {
	f := &c.Firewall
	if sources := c.In.Get("firewall_kube_api_source"); sources.Given() || sources.Null() {
		f.APISources = sources.Prefixes() // Null removes kube-hetzner's rule.
	}
	f.ICMP = draft.Off(!enabled(c.In, "allow_inbound_icmp", "block_icmp_ping_in", !c.v3))
	f.RestrictOutbound = c.In.Get("restrict_outbound_traffic").Bool(true)
	for _, rule := range c.In.Get("extra_firewall_rules").Items() {
		c.FirewallRule(rule)
	}
}

// balancerLocation is the user's choice, or kube-hetzner's default where that could reach the servers.
func (c *converter) balancerLocation() string {
	v := c.In.Get("load_balancer_location")
	location := cmp.Or(v.Lower(), map[bool]string{false: "fsn1", true: "nbg1"}[c.v3])
	if home := c.HomeLocation(); rules.ZoneOf(location) != rules.ZoneOf(home) {
		if v.Set() && home != "" {
			v.Note(finding.ImportMended, "a load balancer in %s could not reach the servers, so it is in %s", location, home)
		}
		return ""
	}
	return location
}

func (c *converter) api() {
	if c.In.Get("enable_control_plane_load_balancer", "use_control_plane_lb").Bool(false) {
		c.API.LoadBalancer = spec.APILoadBalancer{
			Enabled: true, Location: c.balancerLocation(), Type: c.In.Get("control_plane_load_balancer_type", "control_plane_lb_type").Lower(),
			Public: draft.Off(!c.In.Get("control_plane_load_balancer_enable_public_network", "control_plane_lb_enable_public_interface").Bool(true)),
		}
	}
	c.API.TLSNames = c.In.Get("additional_tls_sans").Words()
	c.API.Hostname = c.In.Get("kubeconfig_server_address").Word()
	if endpoint, err := url.Parse(c.In.Get("control_plane_endpoint").Word()); err == nil && endpoint.Hostname() != "" {
		c.API.TLSNames = append(c.API.TLSNames, endpoint.Hostname())
		c.API.Hostname = cmp.Or(c.API.Hostname, endpoint.Hostname())
	}
	c.API.TLSNames = slices.DeleteFunc(c.API.TLSNames, func(name string) bool { return name == c.API.Hostname })
}

func (c *converter) ingressBalancer() {
	lb := &c.Ingress.LoadBalancer
	if c.In.Get("enable_klipper_metal_lb", "use_klipper_lb").Bool(false) || c.MaxNodeCount() == 1 {
		lb.Enabled = draft.Off(c.MaxNodeCount() > 1)
		return
	}
	*lb = spec.IngressLoadBalancer{
		Type: c.In.Get("load_balancer_type").Lower(), Location: c.balancerLocation(),
		Algorithm: spec.Algorithm(c.In.Get("load_balancer_algorithm_type").Lower()),
		Hostname:  c.In.Get("load_balancer_hostname", "lb_hostname").Word(),
		Public:    draft.Off(!enabled(c.In, "load_balancer_enable_public_network", "load_balancer_disable_public_network", true)),
		IPv6:      draft.Off(!enabled(c.In, "load_balancer_enable_ipv6", "load_balancer_disable_ipv6", true)),
	}
	c.In.Get("load_balancer_health_check_interval").Parse(&lb.HealthCheck.Interval)
	c.In.Get("load_balancer_health_check_timeout").Parse(&lb.HealthCheck.Timeout)
	lb.HealthCheck.Retries = c.In.Get("load_balancer_health_check_retries").Int(0)
	// hkctl's default timeout, like kube-hetzner's, is too long for a shorter interval.
	lb.HealthCheck.Timeout = min(cmp.Or(lb.HealthCheck.Timeout, spec.Duration(10*time.Second)), cmp.Or(lb.HealthCheck.Interval, spec.Duration(15*time.Second)))
}
