package rules

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/catalogue"
	"github.com/hkctl/hkctl/controller/internal/model/config/manifests"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// maxReleaseName is Helm's limit.
const maxReleaseName = 53

var (
	exactVersion = regexp.MustCompile(`^v?\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?$`)
	chartName    = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._/-]*$`)
)

// ExactVersion reports whether a version names one release, and so cannot change under an unchanged file.
func ExactVersion(version string) bool { return exactVersion.MatchString(version) }

func (c *checker) pinned(path, version string) {
	if !ExactVersion(version) {
		c.report(finding.FilePin, path, "%s is %s, which is not an exact version", path, quote(version)).fix("Give all three numbers, such as 1.2.3.")
	}
}

func (c *checker) addons() {
	for _, name := range sortedKeys(c.Addons) {
		at, addon := "addons."+string(name), c.Addons[name]
		if addon.Version != "" {
			c.pinned(at+".version", addon.Version)
		}
		c.secretPaths(at, addon.SecretValues)
		switch enabled := c.AddonEnabled(name); {
		case (name == spec.AddonCilium || name == spec.AddonCalico) && addon.Enabled.Or(enabled) != enabled:
			c.report(finding.FileConflict, at+".enabled", "%s is chosen with network.cni, which is %s", name, c.Network.CNI).
				fix("Set `network.cni`, and remove `enabled`.").uses("network.cni")
		case (name == spec.AddonCilium || name == spec.AddonCalico) && !enabled && addon.Enabled == spec.Unset:
			c.report(finding.FileRisk, at, "%s is listed, but is not enabled: network.cni is %s", name, c.Network.CNI).fix("Set `network.cni: ", string(name), "`, or remove it.").uses("network.cni")
		case name == spec.AddonAutoscaler && !enabled && addon.Enabled != spec.Off:
			c.report(finding.FileRisk, at, "%s is listed, but is not enabled: no pool has autoscale", name).fix("Give a pool `autoscale`, or remove it.")
		}
	}
	if !c.AddonEnabled(spec.AddonCCM) {
		c.report(finding.FileRisk, "addons.hcloud-ccm.enabled", "without Hetzner's cloud controller manager, no node is initialised").
			fix("Install it yourself, or use `managed: false` to hand it over later.")
	}
	if c.AddonEnabled(spec.AddonRancher) && !c.AddonEnabled(spec.AddonCertManager) {
		c.report(finding.FileRisk, "addons.cert-manager", "Rancher needs cert-manager unless you bring its certificate").fix("Enable cert-manager, or set Rancher's `ingress.tls.source` to secret.")
	}
	if c.Autoscaler.Version != "" {
		c.pinned("autoscaler.version", c.Autoscaler.Version)
	}
	for i, arg := range c.Autoscaler.ExtraArgs {
		at := index("autoscaler.extra_args", i)
		if name := c.argument(at, arg); name == "nodes" || name == "cloud-provider" {
			c.report(finding.FileConflict, at, "hkctl sets the autoscaler's %s itself", name).fix("Remove it, and give a pool `autoscale`.")
		}
	}
	c.ingress()
	c.gatewayAPI()
	c.storage()
}

func (c *checker) ingress() {
	if enabled := c.Frontends(); len(enabled) > 1 && c.ServiceLB() {
		c.report(finding.FileConflict, "addons."+string(enabled[1]), "%s and %s would both need ports 80 and 443 of the nodes", enabled[0], enabled[1]).fix("Enable one of them.")
	}
	if c.AddonEnabled(spec.AddonIngressNginx) {
		c.report(finding.FileRisk, "addons.ingress-nginx", "ingress-nginx was retired in March 2026, and gets no security fixes").fix("Move to traefik or haproxy.")
	}
	const at = "ingress.load_balancer"
	lb := c.Ingress.LoadBalancer
	c.hetzner(at+".type", lb.Type, "lb11")
	c.ownLocation(at+".location", lb.Location)
	c.hostname(at+".hostname", lb.Hostname)
	if !lb.Public.On() && !c.Network.Private.On() {
		c.report(finding.FileConflict, at+".public", "the load balancer would have no address at all").fix("Remove `public`, or use a private network.")
	}
	check := lb.HealthCheck
	if interval := check.Interval.Std(); interval < 3*time.Second || interval > time.Minute || check.Timeout.Std() < time.Second || check.Timeout > check.Interval || check.Retries > 5 {
		c.report(finding.FileValue, at+".health_check", "Hetzner refuses a health check every %s with a timeout of %s and %d retries", check.Interval, check.Timeout, check.Retries).
			fix("Keep the interval from 3s to 60s, the timeout from 1s to the interval, and retries at most 5.")
	}
}

func (c *checker) secretPaths(at string, values spec.SecretValues) {
	for _, path := range sortedKeys(values) {
		if values[path].IsZero() {
			c.report(finding.FileValue, at+".secret_values", "the secret %s is empty", quote(path)).key(path).fix("Write {env: NAME}, or put the empty value under `values`.")
		} else if slices.Contains(strings.Split(path, "."), "") {
			c.report(finding.FileValue, at+".secret_values", "%s is not a dotted path", quote(path)).key(path).fix("Give one such as auth.password.")
		}
	}
}

func (c *checker) charts() {
	seen := map[string]bool{}
	for i, chart := range c.Charts {
		at := index("charts", i)
		switch {
		case !c.name(at+".name", "the release name", chart.Name):
		case len(chart.Name) > maxReleaseName:
			c.report(finding.FileName, at+".name", "the release name %s is over Helm's limit of %d characters", quote(chart.Name), maxReleaseName).fix("Shorten it.")
		case seen[chart.Name]:
			c.report(finding.FileName, at+".name", "duplicate chart name %s", quote(chart.Name)).fix("Rename one, and give the chart's own name as `chart`.")
		case slices.Contains(spec.AddonNames(), spec.AddonName(chart.Name)) && c.AddonEnabled(spec.AddonName(chart.Name)):
			c.report(finding.FileConflict, at+".name", "%s is also enabled as an add-on", chart.Name).fix("Set its version and values under `addons`, or switch it off there.")
		case !chartName.MatchString(chart.Chart):
			c.report(finding.FileValue, at+".chart", "%s is not a chart's name", quote(chart.Chart))
		}
		seen[chart.Name] = true
		c.name(at+".namespace", "the namespace", chart.Namespace)
		c.address(at+".repo", chart.Repo, "https", "http", "oci")
		c.pinned(at+".version", chart.Version)
		c.credentials(at, chart.Username, chart.Password)
		c.secretPaths(at, chart.SecretValues)
	}
}

func (c *checker) manifests() {
	seen := map[string]bool{}
	var reader manifests.Reader
	for i, m := range c.Manifests {
		at := index("manifests", i)
		switch {
		case countTrue(m.Path != "", m.Content != "") != 1 || m.Name == "":
			c.report(finding.FileValue, at, "%s needs a path, or a name and content", at).fix("Give one of the two.").uses(at+".path", at+".content", at+".name")
		case m.Name == catalogue.MetricsService && c.Controller.Metrics.Enabled:
			c.report(finding.FileName, at, "manifest %s has the name of hkctl's own for `controller.metrics`", quote(m.Name)).fix("Give it another name.")
		case seen[m.Name]:
			c.report(finding.FileName, at, "manifest %s is listed twice", quote(m.Name)).fix("Keep one of the two.")
		case m.Content != "" && m.Content != spec.Hidden:
			if _, err := reader.Check([]byte(m.Content)); reader.Exhausted() {
				c.report(finding.FileTooLarge, at+".content", "manifest %s: %v", quote(m.Name), err).fix("Install some of the objects as a chart, and do not nest aliases within aliases.")
				return
			} else if err != nil {
				c.report(finding.FileValue, at+".content", "manifest %s: %v", quote(m.Name), err).fix("Give whole Kubernetes objects. The line counts from the start of `content`.")
			}
		}
		seen[m.Name] = true
	}
}
