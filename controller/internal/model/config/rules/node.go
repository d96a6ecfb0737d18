package rules

import (
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/hkctl/hkctl/controller/internal/model/config/yamldoc"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/proto/layout"
)

// maxDNSServers is how many the C library reads from resolv.conf.
const maxDNSServers = 3

var (
	sysctlName   = regexp.MustCompile(`^[a-z][a-z0-9_]*(\.[A-Za-z0-9_-]+)+$`)
	packageName  = regexp.MustCompile(`^[a-z0-9][a-z0-9+.-]*[a-z0-9+](=[A-Za-z0-9.+~:-]+)?$`)
	moduleName   = regexp.MustCompile(`^[a-z][a-z0-9_-]{0,62}$`)
	registryHost = regexp.MustCompile(`^(\*|[A-Za-z0-9]([A-Za-z0-9.-]*[A-Za-z0-9])?(:\d{1,5})?)$`)
)

// forwardingSysctls are switched on by k3s, and the agent would keep switching them off.
var forwardingSysctls = []string{"net.ipv4.ip_forward", "net.ipv4.conf.all.forwarding"}

// node checks settings that apply to some pools.
func (c *checker) node(at string, n *spec.Node, pools []spec.Pool) {
	for _, name := range sortedKeys(n.Sysctls) {
		if value := n.Sysctls[name]; !sysctlName.MatchString(name) {
			c.report(finding.FileValue, yamldoc.Join(at+".sysctls", name), "%s is not the name of a kernel setting", quote(name)).fix("Use a dotted name, such as vm.max_map_count.")
		} else if value == "" || strings.ContainsFunc(strings.ReplaceAll(value, "\t", " "), unicode.IsControl) {
			c.report(finding.FileValue, at+".sysctls."+name, "%s needs a value on one line, and has %s", name, quote(value))
		} else if value == "0" && slices.Contains(forwardingSysctls, name) {
			c.report(finding.FileConflict, at+".sysctls."+name, "with %s off, a node forwards no traffic of its pods", name).fix("Remove it. Hardening guides exempt Kubernetes nodes from this rule.")
		}
	}
	if len(n.DNSServers) > maxDNSServers {
		c.report(finding.FileValue, at+".dns_servers", "a node can use only %d DNS servers, and %d are listed", maxDNSServers, len(n.DNSServers)).fix("List at most three.")
	}
	for i, name := range n.Packages {
		if !packageName.MatchString(name) {
			c.report(finding.FileValue, index(at+".packages", i), "%s is not a package's name", quote(name)).fix("List one package in each item.")
		}
	}
	for _, host := range sortedKeys(n.Registries) {
		c.registry(yamldoc.Join(at+".registries", host), host, n.Registries[host])
	}
	c.files(at+".files", n.Files)
	c.modules(at+".selinux.modules", n.SELinux.Modules)
	c.hooks(at+".hooks.before_k3s", n.Hooks.BeforeK3s)
	c.hooks(at+".hooks.after_k3s", n.Hooks.AfterK3s)
	c.reservation(at+".kube_reserved", n.KubeReserved)
	c.reservation(at+".system_reserved", n.SystemReserved)
	c.suitsSystem(at, n, pools)
	c.dnsServers(at+".dns_servers", n.DNSServers)
	c.proxyFiles(at+".files", n.Files)
}

// suitsSystem refuses settings that no pool they apply to could honour.
func (c *checker) suitsSystem(at string, n *spec.Node, pools []spec.Pool) {
	if len(n.Packages)+len(n.SELinux.Modules)+len(n.Files) == 0 {
		return
	}
	var stock, immutable bool
	for _, p := range pools {
		stock, immutable = stock || c.OSOf(p).Stock(), immutable || !c.OSOf(p).Stock()
	}
	if len(n.Packages) > 0 && !stock {
		c.report(finding.FileConflict, at+".packages", "packages are installed only on Ubuntu and Debian").
			fix("Add them to the snapshot, or use `os: debian-13`.").uses("os")
	}
	if len(n.SELinux.Modules) > 0 && !immutable {
		c.report(finding.FileConflict, at+".selinux.modules", "only MicroOS and Leap Micro use SELinux").fix("Remove the modules.").uses("os")
	}
	for i, f := range n.Files {
		if immutable && onReadOnlyRoot(f.Path) {
			c.report(finding.FileConflict, index(at+".files", i)+".path", "%s is read-only on MicroOS and Leap Micro", quote(f.Path)).fix("Use /usr/local, /etc or /var.").uses("os")
		}
	}
}

// onReadOnlyRoot reports whether MicroOS and Leap Micro can make nothing at an absolute path.
func onReadOnlyRoot(name string) bool {
	writable := strings.Fields("/etc /home /opt /root /run /srv /tmp /usr/local /var")
	return path.IsAbs(name) && !slices.ContainsFunc(writable, func(dir string) bool { return strings.HasPrefix(name+"/", dir+"/") })
}

func (c *checker) nodePath(at, name string) bool {
	if !path.IsAbs(name) || path.Clean(name) != name || strings.ContainsFunc(name, unicode.IsControl) {
		c.report(finding.FileValue, at, "%s is not a plain absolute path", quote(name)).fix("Start it with /, with no .. in it and no / at its end.")
		return false
	}
	return true
}

func (c *checker) files(at string, files []spec.File) {
	owned := []string{
		layout.K3sConfig, layout.K3sRegistries, layout.K3sBinary, layout.K3sKubeconfig, layout.K3sNodePassword, layout.AgentBinary, layout.ControllerBinary,
		layout.K3sJoinDropIn, layout.K3sFoundDropIn, layout.K3sFlannelDropIn, path.Dir(layout.JoinPath), path.Dir(layout.AgentStateDir), layout.K3sDatabaseDir,
		layout.K3sServerToken, layout.K3sDataDir + "/server/agent-token", layout.K3sDataDir + "/server/cred/passwd",
	}
	for _, unit := range []string{layout.AgentUnit, layout.ControllerUnit, layout.K3sServerUnit, layout.K3sAgentUnit} {
		owned = append(owned, path.Join(layout.UnitDir, unit))
	}
	seen := map[string]bool{}
	for i, f := range files {
		item := index(at, i)
		clashes := func(own string) bool {
			return strings.HasPrefix(f.Path+"/", own+"/") || strings.HasPrefix(own, strings.TrimSuffix(f.Path, "/")+"/")
		}
		switch {
		case !c.nodePath(item+".path", f.Path):
		case slices.ContainsFunc(owned, clashes):
			c.report(finding.FileConflict, item+".path", "%s is hkctl's own", quote(f.Path)).fix("Use another path. For k3s, use `k3s.server_config` or `node.registries`.")
		case seen[f.Path]:
			c.report(finding.FileConflict, item+".path", "%s is listed twice", quote(f.Path)).fix("Keep one of the two.")
		}
		seen[f.Path] = true
		if countTrue(f.Content != "", f.Source != "", !f.Secret.IsZero()) > 1 {
			c.report(finding.FileConflict, item, "file %s has more than one of content, source and secret", quote(f.Path)).fix("Keep one of them.")
		}
	}
}

func countTrue(settings ...bool) int {
	return len(slices.DeleteFunc(settings, func(set bool) bool { return !set }))
}

func (c *checker) modules(at string, modules []spec.SELinuxModule) {
	seen := map[string]bool{"k3s": true, "hkctl": true}
	for i, m := range modules {
		item := index(at, i)
		if !moduleName.MatchString(m.Name) || seen[m.Name] {
			c.report(finding.FileName, item+".name", "the module name %s is not valid, or is taken", quote(m.Name))
		}
		seen[m.Name] = true
		if countTrue(m.Content != "", m.Source != "") != 1 {
			c.report(finding.FileValue, item, "module %s needs either content or source", quote(m.Name)).fix("Give one of them.").uses(item+".content", item+".source")
		}
		if ext := path.Ext(m.Source); ext == ".te" || ext == ".pp" {
			c.report(finding.FileValue, item+".source", "%s is not written in CIL", quote(m.Source)).fix("Convert it with `checkmodule -M -m -C`.")
		}
	}
}

func (c *checker) hooks(at string, commands []string) {
	for i, command := range commands {
		if strings.TrimSpace(command) == "" || strings.Contains(command, "\x00") {
			c.report(finding.FileValue, index(at, i), "%s is not a command", index(at, i)).fix("Give a shell command, or remove the item.")
		}
	}
}

func (c *checker) registry(at, host string, r spec.Registry) {
	if !registryHost.MatchString(host) {
		c.report(finding.FileValue, at, "%s is not a registry's host", quote(host)).fix(`Give a host such as docker.io, with no scheme, or "*".`)
	}
	for i, mirror := range r.Mirrors {
		c.address(index(at+".mirrors", i), mirror, "https", "http")
	}
	for _, pattern := range sortedKeys(r.Rewrite) {
		if _, err := regexp.Compile(pattern); err != nil {
			c.report(finding.FileValue, at+".rewrite", "%s is not a regular expression", quote(pattern)).key(pattern)
		}
	}
	if r.CAFile != "" {
		c.nodePath(at+".ca_file", r.CAFile)
	}
	c.credentials(at, r.Username, r.Password)
}

func (c *checker) credentials(at, username string, password spec.Secret) {
	if (username == "") != password.IsZero() {
		c.report(finding.FileKeyMissing, at, "%s needs both username and password, or neither", at).fix("Add the other.").uses(at+".username", at+".password")
	}
}

// address checks a URL. It never quotes one that may hold a password.
func (c *checker) address(at, text string, schemes ...string) {
	parsed, err := url.Parse(text)
	switch {
	case err == nil && parsed.User != nil, err != nil && strings.Contains(text, "@"):
		c.report(finding.FileValue, at, "%s has credentials in its address", at).fix("Give them as `username` and `password`, which are never shown.")
	case err != nil || parsed.Host == "" || !slices.Contains(schemes, parsed.Scheme):
		c.report(finding.FileValue, at, "%s: %s is not an address", at, quote(text)).fix("Start it with ", strings.Join(schemes, ":// or "), "://.")
	}
}

// SwapLacksUnit reports whether a size is a bare number that is too large to have been meant as gigabytes.
func SwapLacksUnit(text string) bool {
	const mostGigabytes = 32
	n, err := strconv.ParseFloat(text, 64)
	return err == nil && n > mostGigabytes
}
