package rules

import (
	"slices"
	"strconv"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// disabled checks one item of `disable`. k3s ignores a name that it has no manifest for.
func (c *checker) disabled(at, item string) {
	packaged := strings.Fields("coredns servicelb traefik local-storage metrics-server runtimes ccm rolebindings")
	for _, name := range items(item) {
		switch addon := spec.AddonName(name); {
		case !slices.Contains(packaged, name):
			p := c.report(finding.FileK3sKeyUnknown, at, "k3s has no component %s to disable, and ignores the name", quote(name)).fix("Use one of: ", strings.Join(packaged, ", "), ".")
			fix, owned := OwnedK3sKey("disable-" + name)
			switch near := Nearest(name, packaged); {
			case owned:
				p.fix(fix)
			case name == "helm-controller":
				p.fix("Set `disable-helm-controller: true`.")
			case near != "":
				p.fix("Did you mean ", quote(near), "?")
			}
		case addon == spec.AddonLocalStorage && c.AddonEnabled(addon):
			c.report(finding.FileConflict, at, "local-storage is disabled in k3s, and enabled as an add-on").fix("Remove one of the two.")
		case (addon == spec.AddonTraefik || addon == spec.AddonMetricsServer) && c.AddonEnabled(addon) && c.Addons[addon].Enabled == spec.Unset:
			c.report(finding.FileRisk, at, "this disables only k3s's own %s, and hkctl installs it as an add-on", name).fix("Remove it. To have none, set `addons.", name, ".enabled: false`.")
		case name == "servicelb" && c.ServiceLB() && len(c.Frontends()) > 0:
			c.report(c.unlessBrought(), at, "with servicelb disabled and no load balancer at Hetzner, the ingress never gets an address").
				fix("Remove it, or set `ingress.load_balancer.enabled: true`.")
		}
	}
}

// unlessBrought is the kind for a missing part: an error, unless a chart or manifest may bring a replacement.
func (c *checker) unlessBrought() finding.Kind {
	if len(c.Charts)+len(c.Manifests) > 0 {
		return finding.FileRisk
	}
	return finding.FileConflict
}

// k3sConflicts finds the components' arguments that contradict what k3s passes them from the file.
func (c *checker) k3sConflicts() {
	c.componentArgs("k3s.server_config", c.K3s.ServerConfig)
	c.componentArgs("k3s.agent_config", c.K3s.AgentConfig)
	for path, p := range c.PoolsByPath() {
		c.componentArgs(path+".k3s_config", p.K3sConfig)
	}
}

func (c *checker) componentArgs(path string, config spec.K3sConfig) {
	type setting struct{ path, value string }
	follows := map[string]setting{
		"service-cluster-ip-range": {servicePath, c.Network.ServiceCIDR.String()},
		"cluster-cidr":             {podPath, c.Network.PodCIDR.String()},
	}
	for _, key := range []string{"kube-apiserver-arg", "kube-controller-manager-arg", "kube-proxy-arg"} {
		for i, arg := range config[key].Items {
			at := index(path+"."+key, i)
			name, value, _ := strings.Cut(strings.TrimLeft(arg, "-"), "=")
			if s, follow := follows[name]; follow && value != s.value {
				c.report(finding.FileConflict, at, "%s differs from %s, which is %s", name, s.path, s.value).fix("Remove it, and set `", s.path, "`.").uses(s.path)
			} else if bits, err := strconv.Atoi(value); strings.TrimSuffix(name, "-ipv4") == "node-cidr-mask-size" && (err != nil || bits < c.Network.PodCIDR.Bits() || bits > 30) {
				c.report(finding.FileConflict, at, "%s is %s, and no such share of %s has room for a node's pods", name, quote(value), podPath).fix("Use a prefix length such as 24.").uses(podPath)
			} else if key == "kube-apiserver-arg" && name == "secure-port" {
				c.report(finding.FileConflict, at, "k3s chooses the API server's secure-port, and forwards port 6443 to it").fix("Remove it.")
			} else if name == "authentication-config" && c.API.OIDC != nil {
				c.report(finding.FileConflict, at, "the API server does not start with both authentication-config and api.oidc").fix("Move the provider into that file, and remove `api.oidc`.")
			}
		}
	}
}
