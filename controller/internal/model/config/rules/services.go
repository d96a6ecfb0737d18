package rules

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/hkctl/hkctl/controller/internal/model/catalogue"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// servedByHetzner checks a Service as the CCM will read it. The CCM creates the load balancer, which bills, before it finds most of these.
func (c *checker) servedByHetzner(s catalogue.BalancedService) {
	for _, port := range s.Ports {
		if port.Protocol != spec.TCP {
			c.report(finding.FileConflict, cmp.Or(port.Path, s.Path), "%s has a port for %s, and Hetzner's load balancers carry only TCP", s.Subject, strings.ToUpper(string(port.Protocol))).
				fix("Remove the port, or serve it from the nodes: as a NodePort with a rule under `firewall.rules`, or with `ingress.load_balancer.enabled: false`.")
			break
		}
	}
	for _, key := range sortedKeys(s.Settings) {
		c.balancerSetting(s, key)
	}
	c.balancerCertificate(s)
	if !c.Network.Private.On() {
		return
	}
	location, located := s.Settings["location"]
	zone, home := ZoneOf(location), ZoneOf(c.HomeLocation())
	if located && location == "" {
		zone = s.Settings["network-zone"]
	}
	if !located {
		zone = ZoneOf(catalogue.CCMSetting(c.Cluster, "HCLOUD_LOAD_BALANCERS_LOCATION"))
	}
	if zone != "" && home != "" && zone != home {
		c.report(finding.FileConflict, s.Path, "%s puts its load balancer in the network zone %s, and the servers are in %s", s.Subject, quote(zone), home).fix("Choose a location in ", home, ".")
	}
	if private, err := strconv.ParseBool(s.Settings["use-private-ip"]); err == nil && !private && !admits(c.Firewall.Rules, spec.TCP, firstNodePort) {
		c.report(finding.FileConflict, s.Path, "%s switches off use-private-ip, and the firewall closes the node ports on the public addresses", s.Subject).fix("Remove `", catalogue.BalancerPrefix, "use-private-ip`.")
	}
}

const firstNodePort = 30000

// balancerSettings holds the annotations of the CCM's v1.35.
var balancerSettings = sync.OnceValue(func() map[string]flagKind {
	table := map[string]flagKind{}
	for kind, names := range map[flagKind]string{
		boolFlag: `ipv6-disabled disable-public-network disable-private-ingress use-private-ip uses-proxyprotocol http-redirect-http
			http-sticky-sessions health-check-http-validate-certificate http-managed-certificate-acme-staging`,
		intFlag:      `health-check-port health-check-retries`,
		durationFlag: `health-check-interval health-check-timeout http-timeout-idle`,
		textFlag: `id ipv4 ipv4-rdns ipv6 ipv6-rdns name private-ipv4 private-subnet-ip-range hostname protocol algorithm-type type location
			network-zone node-selector http-cookie-name http-cookie-lifetime certificate-type http-certificates http-managed-certificate-name
			http-managed-certificate-domains health-check-protocol health-check-http-domain health-check-http-path http-status-codes`,
	} {
		for name := range strings.FieldsSeq(names) {
			table[name] = kind
		}
	}
	return table
})

func balancerChoices(key string) []string {
	switch key {
	case "protocol", "health-check-protocol":
		return []string{"tcp", "http", "https"}
	case "algorithm-type":
		return spec.Algorithm("").Choices()
	case "certificate-type":
		return []string{"uploaded", "managed"}
	default:
		return nil
	}
}

func (c *checker) balancerSetting(s catalogue.BalancedService, key string) {
	value, name, choices := s.Settings[key], catalogue.BalancerPrefix+key, balancerChoices(key)
	switch kind, known := balancerSettings()[key]; {
	case !known:
		p := c.report(finding.FileRisk, s.Path, "%s sets %s, which the cloud controller manager ignores", s.Subject, quote(name)).fix("Remove it.")
		if near := Nearest(key, sortedKeys(balancerSettings())); near != "" {
			p.fix("Did you mean ", catalogue.BalancerPrefix, near, "?")
		}
	case value == "", strings.Contains(value, "{{"): // A secret that is not read yet, or a chart's template.
	case !kind.takes(value):
		c.report(finding.FileValue, s.Path, "%s sets %s, which takes %s", s.Subject, name, kind).fix("Give ", string(kind), ", in quotes.")
	case choices != nil && !slices.Contains(choices, strings.ToLower(value)):
		c.report(finding.FileValue, s.Path, "%s sets %s to none of its choices", s.Subject, name).fix("Use one of: ", strings.Join(choices, ", "), ".")
	case key == "node-selector":
		c.balancerSelector(s, value)
	case key == "network-zone":
		if location, located := s.Settings["location"]; (!located || location != "") && catalogue.CCMLocation(c.Cluster) != "" {
			c.report(finding.FileRisk, s.Path, "%s sets %s, which a location overrides", s.Subject, name).fix("Set `", catalogue.BalancerPrefix, "location` in its place.")
		}
	case key == "private-ipv4":
		if addr, err := netip.ParseAddr(value); c.Network.Private.On() && (err != nil || !c.Network.CIDR.Contains(addr)) {
			c.report(finding.FileRange, s.Path, "%s sets %s to no address of the network %s", s.Subject, name, c.Network.CIDR).fix("Give a free address of one of its subnets.")
		}
	}
}

func (c *checker) balancerCertificate(s catalogue.BalancedService) {
	needs := "http-certificates"
	if strings.EqualFold(s.Settings["certificate-type"], "managed") {
		needs = "http-managed-certificate-domains"
	}
	if _, given := s.Settings[needs]; !given && strings.EqualFold(s.Settings["protocol"], "https") {
		c.report(finding.FileConflict, s.Path, "%s has its load balancer serve https, and gives it no certificate", s.Subject).
			fix("Add `", catalogue.BalancerPrefix, needs, "`, or remove the protocol.")
	}
}

func (c *checker) balancerSelector(s catalogue.BalancedService, text string) {
	selector, err := labels.Parse(text)
	if err != nil {
		c.report(finding.FileValue, s.Path, "%s has a node-selector that is not a label selector", s.Subject).fix("Give one such as tier=web.")
		return
	}
	requirements, _ := selector.Requirements()
	for _, p := range c.Pools() {
		unmet := func(r labels.Requirement) bool {
			value, set, known := catalogue.NodeLabel(p, r.Key())
			have := labels.Set{}
			if set {
				have[r.Key()] = value
			}
			return known && !r.Matches(have)
		}
		if c.isTarget(p) && !slices.ContainsFunc(requirements, unmet) {
			return
		}
	}
	c.report(finding.FileConflict, s.Path, "the node-selector of %s matches no pool that a load balancer may use", s.Subject).fix("Give a pool of workers those labels.")
}

const excludedLabel = "node.kubernetes.io/exclude-from-external-load-balancers"

// isTarget follows Kubernetes' service controller, for which any value but false excludes a node.
func (c *checker) isTarget(p spec.Pool) bool {
	reachable := p.MaxCount() > 0 || p.External && c.Robot != nil
	if value, set := p.Labels[excludedLabel]; set {
		excluded, err := strconv.ParseBool(value)
		return reachable && err == nil && !excluded
	}
	return reachable && (p.Role == spec.RoleWorker || !c.ControlPlanesTainted())
}

func (c *checker) balancerTargets(first catalogue.BalancedService) {
	if slices.ContainsFunc(c.Pools(), c.isTarget) {
		return
	}
	at := "schedule_on_control_planes"
	for path, p := range c.PoolsByPath() {
		if _, set := p.Labels[excludedLabel]; set {
			at = path + ".labels"
		}
	}
	c.report(finding.FileConflict, at, "every node is excluded from load balancers, so that of %s would have no target", first.Subject).
		fix("Add a pool of workers without the label ", excludedLabel, ". Control planes have it unless workloads run on them.")
}

// servedByNodes checks a Service that k3s's ServiceLB serves.
func (c *checker) servedByNodes(s catalogue.BalancedService, open []spec.FirewallRule) {
	if len(s.Settings) > 0 {
		c.report(finding.FileRisk, s.Path, "%s has settings for a load balancer at Hetzner, and this cluster uses k3s's ServiceLB", s.Subject).
			fix("Set `ingress.load_balancer.enabled: true`, or remove them.")
		return
	}
	for _, port := range s.Ports {
		if port.Number > 0 && port.Protocol.HasPorts() && !admits(open, port.Protocol, port.Number) {
			c.report(finding.FileRisk, cmp.Or(port.Path, s.Path), "the nodes serve port %d of %s, and the firewall closes it", port.Number, s.Subject).
				fix(fmt.Sprintf("Add {protocol: %s, port: %d, cidrs: [0.0.0.0/0]} to `firewall.rules`.", port.Protocol, port.Number))
			return
		}
	}
}

// admits reports whether some rule lets a port in, from any address.
func admits(rules []spec.FirewallRule, protocol spec.Protocol, port int) bool {
	return slices.ContainsFunc(rules, func(r spec.FirewallRule) bool {
		from, to, _ := strings.Cut(r.Port, "-")
		low, _ := strconv.Atoi(from)
		high, _ := strconv.Atoi(cmp.Or(to, from))
		return r.Direction == spec.In && r.Protocol == protocol && (r.Port == "any" || low <= port && port <= high)
	})
}
