package spec

import (
	"net/netip"
	"slices"
)

// AddonName names an add-on in the catalogue.
type AddonName string

// The add-ons.
const (
	AddonCCM           AddonName = "hcloud-ccm"
	AddonCSI           AddonName = "hcloud-csi"
	AddonMetricsServer AddonName = "metrics-server"
	AddonTraefik       AddonName = "traefik"
	AddonHAProxy       AddonName = "haproxy"
	AddonIngressNginx  AddonName = "ingress-nginx"
	AddonCertManager   AddonName = "cert-manager"
	AddonCilium        AddonName = "cilium"
	AddonCalico        AddonName = "calico"
	AddonLonghorn      AddonName = "longhorn"
	AddonRancher       AddonName = "rancher"
	AddonSMB           AddonName = "csi-driver-smb"
	AddonLocalStorage  AddonName = "local-storage"
	AddonAutoscaler    AddonName = "cluster-autoscaler"
)

// AddonNames lists every add-on.
func AddonNames() []AddonName {
	return []AddonName{
		AddonCCM, AddonCSI, AddonMetricsServer, AddonTraefik, AddonHAProxy, AddonIngressNginx, AddonCertManager,
		AddonCilium, AddonCalico, AddonLonghorn, AddonRancher, AddonSMB, AddonLocalStorage, AddonAutoscaler,
	}
}

// Choices lists the valid values.
func (AddonName) Choices() []string { return texts(AddonNames()) }

// Values are Helm values: JSON's kinds of value, with nested objects as map[string]any.
type Values map[string]any

// SecretValues are Helm values that are secret, by dotted path.
type SecretValues map[string]Secret

// Addon holds the user's settings for one add-on.
type Addon struct {
	// Whether it is installed. Unless set, true for each add-on that is listed, and for hcloud-ccm, hcloud-csi, metrics-server and traefik.
	Enabled Toggle `json:"enabled,omitzero"`
	// If false, hkctl stops managing the add-on and leaves it installed, for Flux or Argo CD to take over.
	Managed Toggle `json:"managed,omitzero"`
	// The chart's version, in place of the one that hkctl pins.
	Version string `json:"version,omitzero"`
	// Helm values, merged over hkctl's.
	Values Values `json:"values,omitzero"`
	// Helm values that are secret, by dotted path, merged last.
	SecretValues SecretValues `json:"secret_values,omitzero"`
}

// AddonEnabled reports whether the cluster has an add-on, by the user's word or by default.
func (c *Cluster) AddonEnabled(name AddonName) bool {
	enabled := c.Addons[name].Enabled
	switch name {
	case AddonCCM, AddonCSI, AddonMetricsServer:
		return enabled.Or(true)
	case AddonTraefik:
		return enabled.Or(!c.AddonEnabled(AddonHAProxy) && !c.AddonEnabled(AddonIngressNginx))
	case AddonCertManager:
		return enabled.Or(c.AddonEnabled(AddonRancher))
	case AddonCilium:
		return c.Network.CNI == Cilium
	case AddonCalico:
		return c.Network.CNI == Calico
	case AddonAutoscaler:
		return enabled.Or(true) && slices.ContainsFunc(c.Workers, Pool.Autoscaled)
	default:
		return enabled.On()
	}
}

// AddonManaged reports whether hkctl, and not another tool, keeps an add-on up to date.
func (c *Cluster) AddonManaged(name AddonName) bool { return c.Addons[name].Managed.Or(true) }

// IngressAddons lists the add-ons that are ingress controllers.
func IngressAddons() []AddonName { return []AddonName{AddonTraefik, AddonHAProxy, AddonIngressNginx} }

// IngressControllers lists the enabled ingress controllers.
func (c *Cluster) IngressControllers() []AddonName {
	return slices.DeleteFunc(IngressAddons(), func(name AddonName) bool { return !c.AddonEnabled(name) })
}

// GatewayProvider returns the add-on that serves the Gateway API, or "".
func (c *Cluster) GatewayProvider() AddonName {
	for _, name := range []AddonName{AddonTraefik, AddonCilium} {
		if c.Ingress.GatewayAPI && c.AddonEnabled(name) {
			return name
		}
	}
	return ""
}

// Frontends lists the add-ons that take traffic from outside, each on a load balancer of its own or on the nodes' ports.
func (c *Cluster) Frontends() []AddonName {
	if c.GatewayProvider() == AddonCilium {
		return append(c.IngressControllers(), AddonCilium)
	}
	return c.IngressControllers()
}

// ServiceLB reports whether k3s's ServiceLB serves LoadBalancer Services, in place of Hetzner's load balancers.
func (c *Cluster) ServiceLB() bool { return !c.Ingress.LoadBalancer.Enabled.Or(c.MaxNodeCount() > 1) }

// Ingress holds the settings that all ingress controllers share.
type Ingress struct {
	// The Hetzner load balancer in front of the ingress controller.
	LoadBalancer IngressLoadBalancer `json:"load_balancer,omitzero"`
	// Whether to serve the Gateway API: with Traefik if that is enabled, and otherwise with Cilium.
	GatewayAPI bool `json:"gateway_api,omitzero"`
	// The number of pods. Unless set, it follows the number of nodes.
	Replicas int `json:"replicas,omitzero"`
	// Whether plain HTTP is redirected to HTTPS.
	RedirectToHTTPS bool `json:"redirect_to_https,omitzero"`
	// Further proxies, such as a CDN's, whose forwarded headers Traefik and ingress-nginx believe.
	TrustedIPs []netip.Prefix `json:"trusted_ips,omitzero"`
}

// IngressLoadBalancer is the load balancer that the CCM creates for the ingress controller.
type IngressLoadBalancer struct {
	// If false, k3s's ServiceLB serves ports 80 and 443 on the nodes. Unless set, true for more than one node, or if this section is written.
	Enabled Toggle `json:"enabled,omitzero"`
	// Hetzner's load balancer type.
	Type string `json:"type,omitzero" lower:"true"`
	// Its location, also the default for your own Services. Unless set, that of the first control plane.
	Location string `json:"location,omitzero" lower:"true"`
	// How it picks a node.
	Algorithm Algorithm `json:"algorithm,omitzero"`
	// A DNS name to publish in place of its addresses.
	Hostname string `json:"hostname,omitzero"`
	// Whether it has public addresses.
	Public Toggle `json:"public,omitzero"`
	// Whether its IPv6 address is published.
	IPv6 Toggle `json:"ipv6,omitzero"`
	// How it checks nodes.
	HealthCheck HealthCheck `json:"health_check,omitzero"`
}

// HealthCheck says how a load balancer checks its targets.
type HealthCheck struct {
	// The time between checks.
	Interval Duration `json:"interval,omitzero"`
	// How long one check may take.
	Timeout Duration `json:"timeout,omitzero"`
	// How many failures mark a node unhealthy.
	Retries int `json:"retries,omitzero"`
}

// Autoscaler holds cluster-autoscaler's settings.
type Autoscaler struct {
	// The image's tag, such as v1.34.3. Unless set, hkctl chooses one that suits Kubernetes and the pools.
	Version string `json:"version,omitzero"`
	// Further flags, as name=value.
	ExtraArgs []string `json:"extra_args,omitzero"`
}

// Chart is one of the user's own Helm releases.
type Chart struct {
	// The release's name.
	Name string `json:"name" required:"true"`
	// The repository: https://HOST/PATH, or oci://HOST/PATH without the chart's name.
	Repo string `json:"repo" required:"true"`
	// The chart's name in the repository. Unless set, the release's.
	Chart string `json:"chart,omitzero"`
	// The chart's exact version.
	Version string `json:"version" required:"true"`
	// The namespace, which is created if missing: default unless set.
	Namespace string `json:"namespace,omitzero"`
	// Helm values.
	Values Values `json:"values,omitzero"`
	// Helm values that are secret, by dotted path, merged last.
	SecretValues SecretValues `json:"secret_values,omitzero"`
	// The user to sign in to the repository as.
	Username string `json:"username,omitzero"`
	// That user's password or token.
	Password Secret `json:"password,omitzero"`
}

// Manifest is some Kubernetes objects. Once the spec is resolved, Name and Content are always set.
type Manifest struct {
	// What to call it. Unless set, its path.
	Name string `json:"name,omitzero"`
	// A local file, a folder of .yaml, .yml and .json files, or a kustomization, relative to the cluster file.
	Path string `json:"path,omitzero"`
	// The objects as YAML, in place of `path`.
	Content string `json:"content,omitzero"`
}
