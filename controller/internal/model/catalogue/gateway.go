package catalogue

import (
	"encoding/json"
	"strconv"

	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/kube"
)

// ciliumGatewayName is that of the Gateway that hkctl makes in kube-system, since Cilium's chart has none.
const ciliumGatewayName = "hkctl"

// Gateway is the one that hkctl applies beside a release.
type Gateway struct {
	// Manifest is the object, as JSON.
	Manifest []byte
	// Service is what the provider makes of it, with these annotations.
	Service     kube.Object
	annotations values
}

// DefaultGateway returns the Gateway that takes routes from every namespace, and its class.
func DefaultGateway(c *spec.Cluster) (gateway kube.Object, class string) {
	gateway = kube.Object{APIVersion: kube.GatewayAPIVersion, Kind: "Gateway", Namespace: "traefik", Name: "traefik-gateway"}
	if c.GatewayProvider() == spec.AddonCilium {
		gateway.Namespace, gateway.Name = kube.SystemNamespace, ciliumGatewayName
	}
	return gateway, string(c.GatewayProvider())
}

func (t target) gatewayKinds() kube.GatewayKinds {
	// Both watch TLSRoute v1, which came in v1.5.
	oldest := "v1.5"
	if t.GatewayProvider() == spec.AddonCilium {
		oldest = "v1.6"
	}
	return kube.GatewayKinds{Oldest: oldest, Mirror: t.facts.ChartMirror}
}

func traefikGatewayValues(t target) values {
	if t.GatewayProvider() != spec.AddonTraefik {
		return nil
	}
	all := values{
		"providers": values{"kubernetesGateway": values{"enabled": true}},
		"gateway":   values{"listeners": values{"web": values{"namespacePolicy": values{"from": "All"}}}},
	}
	// On the host's network a pod may set no sysctl, so the chart's ports stay.
	own := t.Addons[spec.AddonTraefik].Values
	if own["hostNetwork"] != true {
		// Traefik matches a listener to the port in its pod, which would be 8000 or 8443.
		all["ports"] = values{"web": values{"port": 80}, "websecure": values{"port": 443}}
		all["podSecurityContext"] = values{"sysctls": []values{{"name": "net.ipv4.ip_unprivileged_port_start", "value": "0"}}}
	}
	if t.Ingress.RedirectToHTTPS {
		// cert-manager's route for a challenge is on the HTTP listener alone, so a redirect would lead nowhere.
		all = setAt(all, "ports.web.allowACMEByPass", true)
	}
	if port := lookup(merge(all, own), "ports.web.port"); port != nil {
		all = setAt(all, "gateway.listeners.web.port", port)
	}
	return all
}

func addTraefikGateway(t target, r *Release) {
	if t.GatewayProvider() == spec.AddonTraefik {
		r.Kinds.Gateway = t.gatewayKinds()
	}
}

// addCiliumGateway comes with the kinds because Cilium's operator looks for them only as it starts.
func addCiliumGateway(t target, r *Release) {
	if t.GatewayProvider() != spec.AddonCilium {
		return
	}
	annotations := t.loadBalancerAnnotations(spec.AddonCilium)
	if !t.ServiceLB() {
		// Cilium has one switch for all Gateways, and with it refuses every connection that lacks the header.
		annotations[BalancerPrefix+"uses-proxyprotocol"] = strconv.FormatBool(lookup(r.Values, "gatewayAPI.enableProxyProtocol") == true)
	}
	object, class := DefaultGateway(t.Cluster)
	everywhere := values{"namespaces": values{"from": "All"}}
	manifest, _ := json.Marshal(values{ // It holds only texts and numbers.
		"apiVersion": object.APIVersion, "kind": object.Kind, "metadata": values{"namespace": object.Namespace, "name": object.Name},
		"spec": values{
			"gatewayClassName": class,
			"infrastructure":   values{"annotations": annotations},
			// HTTPS needs a certificate, so a ListenerSet of the user's adds it.
			"allowedListeners": everywhere,
			"listeners":        []values{{"name": "web", "protocol": "HTTP", "port": 80, "allowedRoutes": everywhere}},
		},
	})
	r.Kinds.Gateway = t.gatewayKinds()
	r.Gateway = &Gateway{
		Manifest: manifest, annotations: annotations,
		Service: kube.Object{APIVersion: "v1", Kind: "Service", Namespace: object.Namespace, Name: "cilium-gateway-" + object.Name},
	}
}

// addCertManagerGateway uses flags, since a change of the chart's `config` restarts no pod. With them, it exits unless the kinds exist.
func addCertManagerGateway(t target, r *Release) {
	if t.GatewayProvider() == "" {
		return
	}
	r.Kinds.Gateway = t.gatewayKinds()
	r.Values = appendAt(r.Values, "extraArgs", "--enable-gateway-api")
	if t.GatewayProvider() == spec.AddonCilium && !seriesOf(r.Chart.Version).before(1, 20) {
		r.Values = appendAt(r.Values, "extraArgs", "--enable-gateway-api-listenerset", "--feature-gates=ListenerSets=true")
	}
}
