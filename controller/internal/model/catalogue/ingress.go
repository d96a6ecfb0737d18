package catalogue

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

func (t target) ingressReplicas() int {
	return cmp.Or(t.Ingress.Replicas, clamp(1, t.untaintedNodes(), 3))
}

// isDefaultIngress picks one controller for Ingresses that name no class.
func (t target) isDefaultIngress(name spec.AddonName) bool {
	return slices.Index(t.IngressControllers(), name) == 0
}

// proxyProtocol is off without a private network, where anyone who reaches a node could forge the header.
func (t target) proxyProtocol() bool { return !t.ServiceLB() && t.Network.Private.On() }

// proxySources includes the pod range, since a node that forwards a connection puts its own address on it.
func (t target) proxySources() []string {
	return texts([]netip.Prefix{t.Network.CIDR, t.Network.PodCIDR})
}

func (t target) loadBalancerAnnotations(addon spec.AddonName) values {
	annotations := values{}
	if t.ServiceLB() {
		return annotations
	}
	lb := t.Ingress.LoadBalancer
	set := func(key, value string) { annotations[BalancerPrefix+key] = value }
	set("name", hetznerdata.IngressBalancerName(t.Name, addon, t.facts.ClusterID))
	set("location", lb.Location)
	set("type", lb.Type)
	set("algorithm-type", string(lb.Algorithm))
	set("use-private-ip", strconv.FormatBool(t.Network.Private.On()))
	set("disable-private-ingress", strconv.FormatBool(lb.Public.On()))
	set("disable-public-network", strconv.FormatBool(!lb.Public.On()))
	set("ipv6-disabled", strconv.FormatBool(!lb.IPv6.On()))
	set("uses-proxyprotocol", strconv.FormatBool(t.proxyProtocol()))
	set("health-check-interval", lb.HealthCheck.Interval.Std().String())
	set("health-check-timeout", lb.HealthCheck.Timeout.Std().String())
	set("health-check-retries", strconv.Itoa(lb.HealthCheck.Retries))
	if lb.Hostname != "" {
		set("hostname", lb.Hostname)
	}
	return annotations
}

// spread prefers a node of its own for each pod.
func spread(appName string) []values {
	return []values{{
		"maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "ScheduleAnyway",
		"labelSelector": values{"matchLabels": values{"app.kubernetes.io/name": appName}},
	}}
}

func traefikValues(t target) values {
	port := values{}
	if t.proxyProtocol() {
		port["proxyProtocol"] = values{"trustedIPs": t.proxySources()}
	}
	if len(t.Ingress.TrustedIPs) > 0 {
		port["forwardedHeaders"] = values{"trustedIPs": texts(t.Ingress.TrustedIPs)}
	}
	web := port
	if t.Ingress.RedirectToHTTPS {
		redirect := values{"to": "websecure", "scheme": "https", "permanent": true}
		web = merge(port, values{"http": values{"redirections": values{"entryPoint": redirect}}})
	}
	return merge(traefikGatewayValues(t), values{
		"deployment":                values{"replicas": t.ingressReplicas(), "podAnnotations": evictable()},
		"podDisruptionBudget":       values{"enabled": t.ingressReplicas() > 1, "maxUnavailable": 1},
		"topologySpreadConstraints": spread("traefik"),
		"ingressClass":              values{"isDefaultClass": t.isDefaultIngress(spec.AddonTraefik)},
		"service":                   values{"annotations": t.loadBalancerAnnotations(spec.AddonTraefik)},
		"ports":                     values{"web": web, "websecure": port},
	})
}

func haproxyValues(t target) values {
	config := values{"ssl-redirect": strconv.FormatBool(t.Ingress.RedirectToHTTPS)}
	if t.Ingress.RedirectToHTTPS {
		config["ssl-redirect-port"] = "443"
	}
	if t.proxyProtocol() {
		config["proxy-protocol"] = strings.Join(t.proxySources(), ",")
	}
	return values{"controller": values{
		"replicaCount":              t.ingressReplicas(),
		"topologySpreadConstraints": spread("kubernetes-ingress"),
		"ingressClassResource":      values{"default": t.isDefaultIngress(spec.AddonHAProxy)},
		"config":                    config,
		"service": values{
			"type":        "LoadBalancer",
			"annotations": t.loadBalancerAnnotations(spec.AddonHAProxy),
			// Hetzner's load balancers carry no UDP, and the rest must not be public.
			"enablePorts": values{"quic": false, "stat": false, "admin": false},
		},
	}}
}

func nginxValues(t target) values {
	trusted := texts(t.Ingress.TrustedIPs)
	config := values{
		"use-proxy-protocol":    strconv.FormatBool(t.proxyProtocol()),
		"use-forwarded-headers": strconv.FormatBool(len(trusted) > 0),
		"force-ssl-redirect":    strconv.FormatBool(t.Ingress.RedirectToHTTPS),
	}
	if t.proxyProtocol() {
		trusted = append(t.proxySources(), trusted...)
	}
	if len(trusted) > 0 {
		config["proxy-real-ip-cidr"] = strings.Join(trusted, ",")
	}
	isDefault := t.isDefaultIngress(spec.AddonIngressNginx)
	return values{"controller": values{
		"replicaCount":              t.ingressReplicas(),
		"topologySpreadConstraints": spread("ingress-nginx"),
		"ingressClassResource":      values{"default": isDefault},
		"watchIngressWithoutClass":  isDefault,
		"config":                    config,
		"service":                   values{"annotations": t.loadBalancerAnnotations(spec.AddonIngressNginx)},
	}}
}

// Balanced reports whether it, or its Gateway, stands behind a Hetzner load balancer.
func (r Release) Balanced() bool {
	return r.Ingress || r.Gateway != nil && len(r.Gateway.annotations) > 0
}

// BalancerAnnotation returns what an ingress controller's values, or its Gateway, tell the CCM under a key such as "location", or "".
func (r Release) BalancerAnnotation(key string) string {
	if r.Gateway != nil {
		return textOf(r.Gateway.annotations[BalancerPrefix+key])
	}
	for _, service := range []string{"service", "controller.service"} {
		annotations, _ := lookup(r.Values, service+".annotations").(values)
		if value, set := annotations["load-balancer.hetzner.cloud/"+key].(string); set {
			return value
		}
	}
	return ""
}

// KeepsOwnService reports whether the user's values leave an ingress controller's Service as hkctl sets it, and so with a load balancer.
func KeepsOwnService(addon spec.Addon) bool {
	return lookup(addon.Values, "service") == nil && lookup(addon.Values, "controller.service") == nil
}

// CertainPorts are those that an ingress controller's Service has, unless the user's values may have moved or closed them.
func CertainPorts(addon spec.Addon) []int {
	given := withSecrets(addon.Values, addon.SecretValues)
	for _, path := range []string{"service", "ports", "controller.service", "controller.containerPort"} {
		if lookup(given, path) != nil {
			return nil
		}
	}
	return []int{80, 443}
}
