package kubehetzner

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/config/rules"
	"github.com/hkctl/hkctl/controller/internal/model/config/yamldoc"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/draft"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/setting"
)

// chart takes the version and values that kube-hetzner keeps under one prefix. They go last, as they win there too.
func (c *converter) chart(name spec.AddonName, prefix string) {
	c.Pin(name, c.In.Get(prefix+"_version"))
	own := c.In.Get(prefix+"_values", prefix+"_ingress_values")
	if own.Set() {
		own.Note(finding.ImportMended, "%s replaced kube-hetzner's values, and is now merged over hkctl's", own.Path()).Fix = "See the result with `hkctl render`."
	}
	c.AddValues(name, own)
	c.AddValues(name, c.In.Get(prefix+"_merge_values"))
}

// brokenCCM matches releases before v1.30.1, which panic now that Hetzner's servers have no datacenter.
var brokenCCM = regexp.MustCompile(`^v?1\.(\d\.|[12]\d\.|30\.0)`)

func (c *converter) addons() {
	c.chart(spec.AddonCCM, "hetzner_ccm")
	if ccm := c.Addons[spec.AddonCCM]; brokenCCM.MatchString(ccm.Version) {
		c.In.Get("hetzner_ccm_version").Note(finding.ImportMended, "hetzner_ccm_version %s no longer works with Hetzner's API, so hkctl's is used", ccm.Version)
		c.Addon(spec.AddonCCM, func(a *spec.Addon) { a.Version = "" })
	}
	if c.Enable(spec.AddonCSI, enabled(c.In, "enable_hetzner_csi", "disable_hetzner_csi", true)) {
		c.chart(spec.AddonCSI, "hetzner_csi")
	}
	c.Enable(spec.AddonMetricsServer, c.In.Get("enable_metrics_server", "metrics_server_enabled").Bool(true))
	c.Enable(spec.AddonLocalStorage, c.In.Get("enable_local_storage").Bool(false))
	if c.Enable(spec.AddonSMB, c.In.Get("enable_csi_driver_smb").Bool(false)) {
		c.chart(spec.AddonSMB, "csi_driver_smb")
	}
	if c.Enable(spec.AddonLonghorn, c.In.Get("enable_longhorn").Bool(false)) {
		if replicas := c.In.Get("longhorn_replica_count").Int(0); replicas > 0 {
			c.SetLiteral(spec.AddonLonghorn, "persistence.defaultClassReplicaCount", float64(replicas))
		}
		c.SetValue(spec.AddonLonghorn, "persistence.defaultFsType", c.In.Get("longhorn_fstype"))
		c.chart(spec.AddonLonghorn, "longhorn")
	}
	rancher := c.In.Get("enable_rancher").Bool(false)
	if c.Enable(spec.AddonCertManager, c.In.Get("enable_cert_manager").Bool(true) || rancher) {
		c.chart(spec.AddonCertManager, "cert_manager")
	}
	if c.Enable(spec.AddonRancher, rancher) {
		c.SetValue(spec.AddonRancher, "hostname", either(c.In.Get("rancher_hostname"), c.In.Get("load_balancer_hostname", "lb_hostname")))
		if password := c.In.Get("rancher_bootstrap_password"); password.Set() {
			c.Addon(spec.AddonRancher, func(a *spec.Addon) {
				draft.Put(&a.SecretValues, "bootstrapPassword", c.Secret(password, "RANCHER_BOOTSTRAP_PASSWORD"))
			})
		}
		c.chart(spec.AddonRancher, "rancher")
	}
	c.cni()
	c.ingress()
	c.gatewayAPI()
	c.autoscaler()
}

func (c *converter) cni() {
	if c.Network.CNI == spec.Calico {
		c.Pin(spec.AddonCalico, c.In.Get("calico_version"))
	}
	if c.Network.CNI != spec.Cilium {
		return
	}
	if c.Network.NativeRouting = c.In.Get("cilium_routing_mode").Lower() == "native"; c.Network.NativeRouting {
		c.SetValue(spec.AddonCilium, "ipv4NativeRoutingCIDR", c.In.Get("cilium_ipv4_native_routing_cidr"))
	}
	if c.In.Get("cilium_egress_gateway_enabled").Bool(false) {
		c.EgressGateway()
	}
	if c.In.Get("cilium_hubble_enabled").Bool(false) {
		c.SetLiteral(spec.AddonCilium, "hubble.relay.enabled", true)
		c.SetLiteral(spec.AddonCilium, "hubble.ui.enabled", true)
		c.SetValue(spec.AddonCilium, "hubble.metrics.enabled", c.In.Get("cilium_hubble_metrics_enabled"))
	}
	c.SetValue(spec.AddonCilium, "loadBalancer.acceleration", c.In.Get("cilium_load_balancer_acceleration_mode", "cilium_loadbalancer_acceleration_mode"))
	c.chart(spec.AddonCilium, "cilium")
}

func (c *converter) ingress() {
	c.ingressBalancer()
	byDefault := "traefik"
	if c.In.Get("enable_nginx").Bool(false) {
		byDefault = "nginx"
	}
	if !c.In.Get("enable_traefik", "traefik_enabled").Bool(true) && byDefault == "traefik" {
		byDefault = "none"
	}
	choice := c.In.Get("ingress_controller")
	switch name := cmp.Or(choice.Lower(), byDefault); name {
	case "traefik":
		c.traefik()
	case "nginx":
		c.Enable(spec.AddonIngressNginx, true)
		c.chart(spec.AddonIngressNginx, "nginx")
	case "haproxy":
		c.Enable(spec.AddonHAProxy, true)
		c.SetValue(spec.AddonHAProxy, "controller.resources.requests.cpu", c.In.Get("haproxy_requests_cpu"))
		c.SetValue(spec.AddonHAProxy, "controller.resources.requests.memory", c.In.Get("haproxy_requests_memory"))
		c.proxySources(c.In.Get("haproxy_additional_proxy_protocol_ips"))
		c.chart(spec.AddonHAProxy, "haproxy")
	case "none", "custom":
		c.Enable(spec.AddonTraefik, false)
		c.openWebPorts(choice)
		return
	default:
		choice.Note(finding.ImportInvalid, "ingress_controller is %s, not traefik, nginx, haproxy or none", yamldoc.Quote(name))
	}
	c.Ingress.Replicas = c.In.Get("ingress_replica_count").Int(0)
}

// openWebPorts keeps what kube-hetzner opens for ServiceLB, and hkctl only for an ingress controller of its own.
func (c *converter) openWebPorts(choice setting.Value) {
	if !c.ServiceLB() {
		return
	}
	for _, port := range []string{"80", "443"} {
		if !slices.ContainsFunc(c.Firewall.Rules, func(r spec.FirewallRule) bool {
			return r.Direction == spec.In && r.Protocol == spec.TCP && r.Port == port
		}) {
			c.Firewall.Rules = append(c.Firewall.Rules, spec.FirewallRule{Description: "ServiceLB", Direction: spec.In, Protocol: spec.TCP, Port: port, CIDRs: spec.Anywhere()})
		}
	}
	choice.Note(finding.ImportMended, "kube-hetzner opens ports 80 and 443 for ServiceLB even with no ingress controller, so firewall.rules does")
}

// proxySources adds to those from which HAProxy takes the PROXY protocol.
func (c *converter) proxySources(further setting.Value) {
	if c.ServiceLB() || !further.Set() {
		return
	}
	sources := c.NodeSources()
	for _, r := range further.Prefixes() {
		sources = append(sources, r.String())
	}
	c.SetLiteral(spec.AddonHAProxy, "controller.config.proxy-protocol", strings.Join(sources, ","))
}

func (c *converter) traefik() {
	const traefik = spec.AddonTraefik
	c.Ingress.RedirectToHTTPS = c.In.Get("traefik_redirect_to_https").Bool(true)
	c.Ingress.TrustedIPs = c.In.Get("traefik_additional_trusted_ips").Prefixes()
	c.SetValue(traefik, "image.tag", c.In.Get("traefik_image_tag"))
	c.SetValue(traefik, "additionalArguments", c.In.Get("traefik_additional_options"))
	if most := c.In.Get("ingress_max_replica_count"); c.In.Get("traefik_autoscaling").Bool(most.Given()) {
		least := max(c.In.Get("ingress_replica_count").Int(0), 1)
		c.SetLiteral(traefik, "autoscaling", map[string]any{"enabled": true, "minReplicas": float64(least), "maxReplicas": float64(most.Int(10))})
	}
	if budget := c.In.Get("traefik_pod_disruption_budget"); budget.Given() && !budget.Bool(true) {
		c.SetLiteral(traefik, "podDisruptionBudget.enabled", false)
	}
	if c.In.Get("traefik_resource_limits").Bool(true) {
		c.SetValue(traefik, "resources", c.In.Get("traefik_resource_values"))
	}
	for _, port := range c.In.Get("traefik_additional_ports").Items() {
		protocol := strings.ToUpper(cmp.Or(port.Get("protocol").Word(), "TCP"))
		if protocol != "TCP" && !c.ServiceLB() {
			port.Skip().Note(finding.ImportUnsupported, "unsupported: %s (Hetzner's load balancers carry only TCP)", port.Path())
			continue
		}
		c.SetLiteral(traefik, "ports", map[string]any{port.Get("name").Word(): map[string]any{
			"port": float64(port.Get("port").Int(0)), "exposedPort": float64(port.Get("exposedPort").Int(0)),
			"protocol": protocol, "expose": map[string]any{"default": true},
		}})
	}
	c.chart(traefik, "traefik")
}

func (c *converter) autoscaler() {
	if len(c.AutoscaledPools()) == 0 {
		return
	}
	version := c.In.Get("cluster_autoscaler_version")
	if tag := version.Word(); rules.ExactVersion(tag) {
		c.Autoscaler.Version = tag
	} else if tag != "" {
		version.Note(finding.ImportMended, "cluster_autoscaler_version %s is not a release, so hkctl picks the one that matches Kubernetes", yamldoc.Quote(tag))
	}
	if image := c.In.Get("cluster_autoscaler_image"); c.Autoscaler.Version != "" {
		c.SetValue(spec.AddonAutoscaler, "image.repository", image)
	}
	c.SetValue(spec.AddonAutoscaler, "replicaCount", c.In.Get("cluster_autoscaler_replicas"))
	c.SetValue(spec.AddonAutoscaler, "resources", c.In.Get("cluster_autoscaler_resource_values"))
	args := c.In.Get("cluster_autoscaler_extra_args").Texts()
	if level := c.In.Get("cluster_autoscaler_log_level"); level.Int(0) > 4 {
		level.Note(finding.ImportMended, "from level 5 the autoscaler logs user data, which holds a join token, so its level is 4")
	}
	for _, flag := range [][2]string{
		{"logtostderr", c.In.Get("cluster_autoscaler_log_to_stderr").Word()},
		{"stderrthreshold", c.In.Get("cluster_autoscaler_stderr_threshold").Word()},
	} {
		if flag[1] != "" {
			args = append(args, flag[0]+"="+flag[1])
		}
	}
	if level := c.In.Get("cluster_autoscaler_log_level"); level.Given() {
		args = append(args, "v="+strconv.Itoa(min(level.Int(4), 4)))
	}
	c.Autoscaler.ExtraArgs = draft.Flags(args)
}
