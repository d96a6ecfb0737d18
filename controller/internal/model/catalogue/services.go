package catalogue

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/hkctl/hkctl/controller/internal/model/config/yamldoc"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// BalancerPrefix starts each annotation that the CCM reads from a Service.
const BalancerPrefix = "load-balancer.hetzner.cloud/"

// BalancedService is a Service of type LoadBalancer that the cluster file shows.
type BalancedService struct {
	// Path is where in the cluster file, and Subject names the Service in a message.
	Path, Subject string
	// Settings are the annotations, without their prefix.
	Settings map[string]string
	// Ports are unknown for the Service of a user's chart.
	Ports []ServicePort
	// LocalTraffic is set with externalTrafficPolicy Local.
	LocalTraffic bool
}

// ServicePort is one port of a Service. Path is set if it has a place of its own in the cluster file.
type ServicePort struct {
	Protocol spec.Protocol
	Number   int
	Path     string
}

// protocolOf reads a port's protocol, which is TCP unless it is one of Kubernetes' other two.
func protocolOf(text string) spec.Protocol {
	if text = strings.ToLower(text); text == "udp" || text == "sctp" {
		return spec.Protocol(text)
	}
	return spec.TCP
}

// WithFinalIngress puts the ingress controllers' Services first, as their final values make them, in place of the user's share of those.
func WithFinalIngress(c *spec.Cluster, services []BalancedService) []BalancedService {
	var ingress []BalancedService
	services = slices.Clone(services)
	for f := range newTarget(c, Facts{}).installed() {
		if gateway := f.release(f.target).Gateway; gateway != nil {
			service := BalancedService{Path: "ingress.gateway_api", Subject: "the Gateway of " + string(f.name), Ports: []ServicePort{{Protocol: spec.TCP, Number: 80}}}
			findAnnotations(gateway.annotations, "", func(_ string, settings map[string]string) { service.Settings = settings })
			ingress = append(ingress, service)
		}
		if !f.ingress {
			continue
		}
		own := f.pathOf(f.servicePath() + ".annotations")
		services = slices.DeleteFunc(services, func(s BalancedService) bool { return s.Path == own })
		if service, balanced := f.balancedService(); balanced {
			ingress = append(ingress, service)
		}
	}
	return append(ingress, services...)
}

// BalancerName is the name that it gives its load balancer, or "". The CCM takes over any of that name.
func (s BalancedService) BalancerName() string { return s.Settings["name"] }

// BalancedServices finds them in the values of add-ons and charts, and in manifests. It renders
// no chart, so it takes each mapping with such annotations for one Service.
func BalancedServices(c *spec.Cluster) []BalancedService {
	var all []BalancedService
	inValues := func(at, release string, tree values, secrets spec.SecretValues) {
		findAnnotations(withSecrets(tree, secrets), "", func(below string, settings map[string]string) {
			all = append(all, BalancedService{
				Path: at + ".values" + below, Subject: yamldoc.Printable(fmt.Sprintf("the Service of %s (%s)", release, strings.TrimPrefix(below, "."))), Settings: settings,
			})
		})
	}
	for _, name := range spec.AddonNames() {
		if c.AddonEnabled(name) && c.AddonManaged(name) {
			inValues("addons."+string(name), string(name), c.Addons[name].Values, c.Addons[name].SecretValues)
		}
	}
	for i, chart := range c.Charts {
		inValues(fmt.Sprintf("charts[%d]", i), "chart "+chart.Name, chart.Values, chart.SecretValues)
	}
	for i, manifest := range c.Manifests {
		if !strings.Contains(manifest.Content, "load-balancer.hetzner.cloud") && !strings.Contains(manifest.Content, "LoadBalancer") {
			continue
		}
		for documents := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifest.Content)); ; {
			var object values
			if documents.Decode(&object) != nil {
				break // The end, or a mistake that the manifest's own check names.
			}
			all = append(all, servicesOf(object, fmt.Sprintf("manifests[%d]", i))...)
		}
	}
	return all
}

// servicesOf also looks into the spec of other kinds, such as a Gateway, from which an operator makes a Service.
func servicesOf(object values, at string) (services []BalancedService) {
	items, _ := object["items"].([]any)
	for _, item := range items {
		inner, _ := item.(values)
		services = append(services, servicesOf(inner, at)...)
	}
	namespace, _ := lookup(object, "metadata.namespace").(string)
	subject := yamldoc.Printable(fmt.Sprintf("%v %s/%v", object["kind"], cmp.Or(namespace, "default"), lookup(object, "metadata.name")))
	if object["kind"] != "Service" {
		findAnnotations(object["spec"], "", func(_ string, settings map[string]string) {
			services = append(services, BalancedService{Path: at, Subject: subject, Settings: settings})
		})
		return services
	}
	if lookup(object, "spec.type") != "LoadBalancer" || lookup(object, "spec.loadBalancerClass") != nil {
		return services
	}
	service := BalancedService{Path: at, Subject: subject, LocalTraffic: lookup(object, "spec.externalTrafficPolicy") == "Local"}
	findAnnotations(lookup(object, "metadata.annotations"), "", func(_ string, settings map[string]string) { service.Settings = settings })
	ports, _ := lookup(object, "spec.ports").([]any)
	for _, item := range ports {
		port, _ := item.(values)
		number, _ := strconv.Atoi(textOf(port["port"]))
		service.Ports = append(service.Ports, ServicePort{Protocol: protocolOf(textOf(port["protocol"])), Number: number})
	}
	return append(services, service)
}

// findAnnotations visits each mapping that has some of the CCM's annotations, but for those in a part that is switched off.
func findAnnotations(tree any, at string, visit func(at string, settings map[string]string)) {
	switch tree := tree.(type) {
	case []any:
		for i, item := range tree {
			findAnnotations(item, fmt.Sprintf("%s[%d]", at, i), visit)
		}
	case values:
		if tree["enabled"] == false || tree["type"] == "ClusterIP" || tree["type"] == "NodePort" {
			return
		}
		settings := map[string]string{}
		for _, key := range slices.Sorted(maps.Keys(tree)) {
			if name, ok := strings.CutPrefix(key, BalancerPrefix); !ok {
				findAnnotations(tree[key], at+"."+yamldoc.Join("", key), visit)
			} else if tree[key] != nil {
				settings[name] = fmt.Sprint(tree[key])
			}
		}
		if len(settings) > 0 {
			visit(at, settings)
		}
	}
}

// CCMSetting returns what the file's own values put in one of the CCM's environment variables.
func CCMSetting(c *spec.Cluster, variable string) string {
	if value := lookup(c.Addons[spec.AddonCCM].Values, "env."+variable+".value"); value != nil {
		return fmt.Sprint(value)
	}
	return ""
}

// CCMLocation is where the CCM puts a load balancer whose Service names no location, or "".
func CCMLocation(c *spec.Cluster) string {
	return textOf(lookup(merge(ccmValues(newTarget(c, Facts{})), c.Addons[spec.AddonCCM].Values), "env.HCLOUD_LOAD_BALANCERS_LOCATION.value"))
}
