package catalogue

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// servicePath is where an ingress controller's values describe its Service.
func (f *final) servicePath() string {
	if f.name == spec.AddonTraefik {
		return "service"
	}
	return "controller.service"
}

// annotation is the dotted path of one of the CCM's annotations.
func (f *final) annotation(key string) string {
	return f.servicePath() + ".annotations." + strings.ReplaceAll(BalancerPrefix, ".", `\.`) + key
}

// serviceField reads a field of the Service's spec, which Traefik's chart has one level down.
func (f *final) serviceField(name string) any {
	if value := lookup(f.values, f.servicePath()+".spec."+name); value != nil {
		return value
	}
	return lookup(f.values, f.servicePath()+"."+name)
}

// balancedService returns an ingress controller's Service, if that is of type LoadBalancer.
func (f *final) balancedService() (BalancedService, bool) {
	kind := cmp.Or(textOf(f.serviceField("type")), "LoadBalancer")
	if kind != "LoadBalancer" || textOf(f.serviceField("loadBalancerClass")) != "" || lookup(f.values, f.servicePath()+".enabled") == false {
		return BalancedService{}, false
	}
	s := BalancedService{
		Path: f.pathOf(f.servicePath() + ".annotations"), Subject: "the Service of " + string(f.name), Ports: f.ports(),
		LocalTraffic: f.serviceField("externalTrafficPolicy") == "Local",
	}
	findAnnotations(lookup(f.values, f.servicePath()+".annotations"), "", func(_ string, settings map[string]string) { s.Settings = settings })
	return s, true
}

// ports follows each chart's template of its Service.
func (f *final) ports() (ports []ServicePort) {
	add := func(protocol spec.Protocol, number int, value string) {
		ports = append(ports, ServicePort{Protocol: protocol, Number: number, Path: f.pathOf(value)})
	}
	if f.name == spec.AddonTraefik {
		for _, at := range f.traefikPorts() {
			number := cmp.Or(f.number(at+".exposedPort"), map[string]int{"ports.web": 80, "ports.websecure": 443}[at], f.number(at+".port"))
			add(protocolOf(f.text(at+".protocol")), number, at)
			if f.on(at + ".http3.enabled") {
				add(spec.UDP, cmp.Or(f.number(at+".http3.advertisedPort"), number), at+".http3")
			}
		}
		return ports
	}
	add(spec.TCP, cmp.Or(f.number("controller.service.ports.http"), 80), "controller.service.ports")
	add(spec.TCP, cmp.Or(f.number("controller.service.ports.https"), 443), "controller.service.ports")
	if f.name == spec.AddonHAProxy {
		if f.on("controller.service.enablePorts.quic") {
			add(spec.UDP, 443, "controller.service.enablePorts.quic")
		}
		list, _ := lookup(f.values, "controller.service.tcpPorts").([]any)
		for _, item := range list {
			port, _ := item.(values)
			number, _ := strconv.Atoi(textOf(port["port"]))
			add(spec.TCP, number, "controller.service.tcpPorts")
		}
		return ports
	}
	for _, protocol := range []spec.Protocol{spec.TCP, spec.UDP} {
		forwarded, _ := f.values[string(protocol)].(values)
		for _, key := range slices.Sorted(maps.Keys(forwarded)) {
			number, _ := strconv.Atoi(key)
			add(protocol, number, string(protocol))
		}
	}
	return ports
}

// traefikPorts returns the paths of the entry points that are on Traefik's Service.
func (f *final) traefikPorts() (paths []string) {
	ports, _ := f.values["ports"].(values)
	for _, name := range slices.Sorted(maps.Keys(ports)) {
		at := "ports." + strings.ReplaceAll(name, ".", `\.`)
		byDefault := (name == "web" || name == "websecure") && ports[name] != nil && f.text(at+".expose.default") == ""
		if byDefault || f.on(at+".expose.default") || f.on(at+".expose") {
			paths = append(paths, at)
		}
	}
	return paths
}

func (f *final) checkIngress() {
	f.checkIngressOverrides()
	if _, balanced := f.balancedService(); !balanced {
		return
	}
	f.checkProxyProtocol()
	if f.ServiceLB() {
		for _, value := range []string{"hostNetwork", "controller.hostNetwork", "controller.hostPort.enabled", "controller.daemonset.useHostPort"} {
			if f.on(value) {
				f.report(finding.FileRisk, value, "takes ports of the nodes, where k3s's ServiceLB holds 80 and 443", "Remove the value, or make the Service a ClusterIP.")
			}
		}
	}
}

// checkIngressOverrides reports values that undo what the file says under `ingress`. Where it says nothing, they are the user's to set.
func (f *final) checkIngressOverrides() {
	var unset spec.Cluster
	unset.ControlPlanes = f.ControlPlanes
	unset.Defaults()
	lb, usual := f.Ingress.LoadBalancer, unset.Ingress.LoadBalancer
	type use struct {
		given          bool
		setting, value string
	}
	replicas, redirect, trusted := "controller.replicaCount", "controller.config.ssl-redirect", ""
	switch f.name {
	case spec.AddonTraefik:
		replicas, redirect, trusted = "deployment.replicas", "ports.web.http.redirections.entryPoint.to", "ports.websecure.forwardedHeaders.trustedIPs"
		if f.Ingress.RedirectToHTTPS && f.older(39, 0) {
			f.reportAt(finding.FileRisk, "addons.traefik.version", "Traefik's chart before 39 does not know the value that ingress.redirect_to_https sets", "Remove `version`, or set the redirect in its values.")
		}
	case spec.AddonIngressNginx:
		redirect, trusted = "controller.config.force-ssl-redirect", "controller.config.proxy-real-ip-cidr"
	}
	for _, u := range []use{
		{f.Ingress.Replicas > 0, "replicas", replicas},
		{f.Ingress.RedirectToHTTPS, "redirect_to_https", redirect},
		{trusted != "" && !f.trustsAll(trusted), "trusted_ips", trusted},
		{lb.Type != usual.Type, "load_balancer.type", f.annotation("type")},
		{lb.Location != usual.Location, "load_balancer.location", f.annotation("location")},
		{lb.Algorithm != usual.Algorithm, "load_balancer.algorithm", f.annotation("algorithm-type")},
		{lb.Hostname != "", "load_balancer.hostname", f.annotation("hostname")},
		{!lb.Public.On(), "load_balancer.public", f.annotation("disable-public-network")},
		{!lb.IPv6.On(), "load_balancer.ipv6", f.annotation("ipv6-disabled")},
	} {
		if u.given {
			f.overrides(finding.FileRisk, u.value, "ingress."+u.setting)
		}
	}
}

func (f *final) trustsAll(value string) bool {
	listed := map[netip.Prefix]bool{}
	for _, r := range f.ranges(value) {
		listed[r] = true
	}
	return !slices.ContainsFunc(f.Ingress.TrustedIPs, func(r netip.Prefix) bool { return !listed[r] })
}

// checkProxyProtocol compares the two ends. If only one speaks the protocol, every request fails.
func (f *final) checkProxyProtocol() {
	annotation := f.annotation("uses-proxyprotocol")
	sent := !f.ServiceLB() && f.on(annotation)
	fromNodes := func(value string) bool {
		return slices.ContainsFunc(f.ranges(value), func(r netip.Prefix) bool { return r.Overlaps(f.Network.Subnet) || r.Overlaps(f.Network.PodCIDR) })
	}
	compare := func(value string, expected bool, fix string) {
		switch {
		case sent && !expected:
			f.report(finding.FileConflict, value, "does not accept the PROXY protocol that its load balancer sends, so every request would fail", fix+" Or set the annotation "+BalancerPrefix+"uses-proxyprotocol to \"false\".")
		case !sent && expected && f.name != spec.AddonTraefik: // Traefik also takes a connection without it.
			// In front of ServiceLB, there may be a proxy that the file does not know of.
			f.report(errorIf(!f.ServiceLB()), value, "requires the PROXY protocol, which no load balancer sends it, so every request would fail", "Switch it on or off at both ends: here, and in the annotation "+BalancerPrefix+"uses-proxyprotocol.")
		}
	}
	sources := strings.Join(f.proxySources(), ", ")
	switch f.name {
	case spec.AddonIngressNginx:
		const value = "controller.config.use-proxy-protocol"
		compare(value, f.on(value), `Set it to "true".`)
	case spec.AddonHAProxy:
		const value = "controller.config.proxy-protocol"
		compare(value, fromNodes(value), "List "+sources+" in it.")
	default:
		arguments := strings.ToLower(fmt.Sprint(f.values["additionalArguments"]))
		for _, at := range f.traefikPorts() {
			value := at + ".proxyProtocol.trustedIPs"
			inArguments := strings.Contains(arguments, strings.ToLower(strings.TrimPrefix(at, "ports"))+".proxyprotocol")
			if protocolOf(f.text(at+".protocol")) == spec.TCP {
				compare(value, fromNodes(value) || f.on(at+".proxyProtocol.insecure") || inArguments, "List "+sources+" in it.")
			}
		}
	}
}

// checkIngressSettings finds the settings under `ingress` that no controller acts on.
func (t target) checkIngressSettings() finding.List {
	at := func(path, fix string, f *hkctlv1.Finding) finding.List {
		f.Path, f.Fix = path, fix
		return finding.List{f}
	}
	const trustedPath = "ingress.trusted_ips"
	in, controllers := t.Ingress, t.IngressControllers()
	switch trusts := len(in.TrustedIPs) > 0; {
	case len(controllers) == 0 && (trusts || in.RedirectToHTTPS || in.Replicas > 0) && t.GatewayProvider() != "":
		return at("ingress", "Remove them. To redirect, attach an HTTPRoute with a RequestRedirect filter to the Gateway.",
			finding.FileRisk.Newf("Cilium's Gateways ignore replicas, redirect_to_https and trusted_ips"))
	case len(controllers) == 0 && (trusts || in.RedirectToHTTPS || in.Replicas > 0):
		return at("ingress", "Enable one, or set these in your own controller's values.", finding.FileRisk.Newf("no ingress controller is enabled, so replicas, redirect_to_https and trusted_ips do nothing"))
	case trusts && slices.Contains(controllers, spec.AddonHAProxy):
		return at(trustedPath, "Remove it, and set addons.haproxy.values.controller.config.frontend-config-snippet to `http-request set-src req.hdr_ip(X-Forwarded-For) if { src RANGE }`. Or use Traefik.",
			errorIf(len(controllers) == 1).Newf("HAProxy ignores trusted_ips: it has no list of proxies whose forwarded headers it believes"))
	}
	return nil
}
