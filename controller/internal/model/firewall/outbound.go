package firewall

import (
	"cmp"
	"maps"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/proto/layout"
)

// RestrictsOutbound reports whether outbound traffic is limited. One outbound rule makes Hetzner drop all else.
func RestrictsOutbound(c *spec.Cluster) bool {
	return c.Firewall.RestrictOutbound || slices.ContainsFunc(c.Firewall.Rules, func(r spec.FirewallRule) bool { return r.Direction == spec.Out })
}

func outbound(c *spec.Cluster) []spec.FirewallRule {
	rules := []spec.FirewallRule{ours(spec.Out, spec.ICMP, "", "ping", spec.Anywhere())}
	always := append([]Port{
		{spec.UDP, 53, 53, "DNS"}, {spec.TCP, 53, 53, "DNS"}, {spec.UDP, 123, 123, "NTP"},
		{spec.TCP, 80, 80, "HTTP"}, {spec.TCP, 443, 443, "HTTPS"},
		{spec.TCP, layout.ControllerPort, layout.UploadPort, "controller"},
	}, ClusterPorts(c)...)
	for _, port := range always {
		rules = append(rules, ours(spec.Out, port.Protocol, port.text(), port.Use, spec.Anywhere()))
	}
	needed := destinationsOf(c)
	for _, port := range slices.Sorted(maps.Keys(needed)) {
		if !slices.ContainsFunc(always, func(p Port) bool { return p.Protocol == spec.TCP && p.First <= port && port <= p.Last }) {
			rules = append(rules, ours(spec.Out, spec.TCP, strconv.Itoa(port), needed[port].use, needed[port].ranges))
		}
	}
	return rules
}

// destination is where one TCP port must be open to.
type destination struct {
	use    string
	ranges []netip.Prefix
}

// destinations gathers what a file's settings reach outside the cluster, by port.
type destinations struct {
	cluster *spec.Cluster
	byPort  map[int]destination
}

// destinationsOf reads no secret, since a firewall's rules are shown to anyone.
func destinationsOf(c *spec.Cluster) map[int]destination {
	d := destinations{c, map[int]destination{}}
	if s3 := c.Backup.S3; s3 != nil {
		d.add("the backup bucket", s3.Endpoint)
	}
	if oidc := c.API.OIDC; oidc != nil {
		d.add("the OIDC issuer", oidc.IssuerURL)
	}
	for _, pool := range c.Pools() {
		d.addNode(c.NodeSettings(pool))
		d.addK3s(c.K3sConfigOf(pool))
	}
	for _, chart := range c.Charts {
		d.add("a chart repository", chart.Repo)
		d.addValues("", map[string]any(chart.Values))
	}
	for _, name := range spec.AddonNames() {
		if c.AddonEnabled(name) {
			d.addValues("", map[string]any(c.Addons[name].Values))
		}
	}
	if c.AddonEnabled(spec.AddonSMB) {
		d.open("SMB shares", "", wellKnownPorts["cifs"])
	}
	for _, manifest := range c.Manifests {
		for line := range strings.Lines(manifest.Content) {
			if image, ok := strings.CutPrefix(strings.TrimLeft(line, " -"), "image:"); ok {
				d.addImage(strings.TrimLeft(image, ` "'`))
			}
		}
	}
	return d.byPort
}

// downloadSettings are the folders whose files say where packages and images come from.
var downloadSettings = []string{"/etc/apt", "/etc/zypp", "/etc/rancher", layout.K3sDataDir + "/agent/etc"}

func (d destinations) addNode(node spec.Node) {
	for _, host := range slices.Sorted(maps.Keys(node.Registries)) {
		d.add("a registry", host)
		for _, mirror := range node.Registries[host].Mirrors {
			d.add("a registry", mirror)
		}
	}
	for _, file := range node.Files {
		forDownloads := slices.ContainsFunc(downloadSettings, func(dir string) bool { return layout.Within(file.Path, dir) })
		for line := range strings.Lines(file.Content) {
			if forDownloads || proxySetting.MatchString(line) {
				d.addURLs("a proxy or mirror", line)
			}
		}
	}
	for _, script := range slices.Concat(node.Hooks.BeforeK3s, node.Hooks.AfterK3s) {
		for line := range strings.Lines(script) {
			d.addURLs("a hook", line)
		}
	}
}

func (d destinations) addK3s(config spec.K3sConfig) {
	const use = "a k3s setting"
	for _, key := range slices.Sorted(maps.Keys(config)) {
		for _, item := range config[key].Items {
			switch {
			case key == "system-default-registry", key == "etcd-s3-endpoint":
				d.add(use, item)
			case strings.HasSuffix(key, "-image"):
				d.addImage(item)
			default:
				d.addURLs(use, item)
			}
		}
	}
}

// addValues goes by the keys that charts commonly use. Any other address in Helm values may as well be one that is served.
func (d destinations) addValues(key string, value any) {
	switch value := value.(type) {
	case map[string]any:
		if name, isVariable := value["name"].(string); isVariable {
			d.addValues(name, value["value"])
		}
		for _, inner := range slices.Sorted(maps.Keys(value)) {
			d.addValues(inner, value[inner])
		}
	case []any:
		for _, item := range value {
			d.addValues(key, item)
		}
	case string:
		switch key = strings.ToLower(key); {
		case strings.HasSuffix(key, "registry"):
			d.add("a registry", value)
		case strings.HasSuffix(key, "image"), key == "repository":
			d.addImage(value)
		case key == "backuptarget":
			d.add("Longhorn's backups", value)
		case proxySetting.MatchString(key + "="):
			d.add("a proxy or mirror", value)
		}
	}
}

var (
	// proxySetting matches HTTPS_PROXY=, httpProxy: and proxy =, but not nginx's proxy_pass.
	proxySetting = regexp.MustCompile(`(?i)(^|[^a-z_]|(https?|ftp|all)_?)proxy"?\s*[=:]`)
	urlInText    = regexp.MustCompile(`\b[a-z][a-z0-9]*://[^\s"'<>;,|&)\\]+`)
	// wellKnownPorts is for the schemes that need a rule although they name no port.
	wellKnownPorts = map[string]int{"nfs": 2049, "cifs": 445, "socks5": 1080, "socks5h": 1080}
)

func (d destinations) addURLs(use, line string) {
	if !strings.HasPrefix(strings.TrimSpace(line), "#") {
		for _, address := range urlInText.FindAllString(line, -1) {
			d.add(use, address)
		}
	}
}

// addImage takes the registry of HOST:PORT/NAME. With no slash, what follows a colon is a tag.
func (d destinations) addImage(image string) {
	if registry, _, found := strings.Cut(image, "/"); found {
		d.add("a registry", registry)
	}
}

// add takes a URL, or HOST:PORT.
func (d destinations) add(use, address string) {
	if !strings.Contains(address, "://") {
		address = "//" + address
	}
	if parsed, err := url.Parse(address); err == nil && parsed.Hostname() != "" {
		port, _ := strconv.ParseUint(parsed.Port(), 10, 32)
		d.open(use, strings.ToLower(parsed.Hostname()), cmp.Or(int(port), wellKnownPorts[parsed.Scheme]))
	}
}

// open allows an address alone. Hetzner's rules take no names, so for a name it opens the port to anywhere.
func (d destinations) open(use, host string, port int) {
	if port < 1 || port > 65535 || d.isInside(host) {
		return
	}
	known := d.byPort[port]
	known.use = cmp.Or(known.use, use)
	if address, err := netip.ParseAddr(host); err != nil {
		known.ranges = spec.Anywhere()
	} else if !AdmitsAll(known.ranges) {
		known.ranges = append(known.ranges, netip.PrefixFrom(address.Unmap(), address.Unmap().BitLen()))
	}
	d.byPort[port] = known
}

// isInside reports whether traffic to a host never meets Hetzner's firewall.
func (d destinations) isInside(host string) bool {
	n := d.cluster.Network
	address, err := netip.ParseAddr(host)
	if err != nil {
		return host == "localhost" || strings.HasSuffix(host, ".svc") || strings.HasSuffix(host, "."+n.ClusterDomain)
	}
	return !address.IsGlobalUnicast() || n.PodCIDR.Contains(address) || n.ServiceCIDR.Contains(address) || n.Private.On() && n.CIDR.Contains(address)
}
