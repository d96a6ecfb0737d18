package rules

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"

	"github.com/hkctl/hkctl/controller/internal/model/config/yamldoc"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// OldestMinor is the oldest minor version of Kubernetes that hkctl is tested with.
const OldestMinor = 33

var (
	k3sVersion  = regexp.MustCompile(`^v1\.([1-9]\d{0,2})(\.\d+(-rc\d+)?\+k3s\d+)?$`)
	nearVersion = regexp.MustCompile(`^v?(1\.\d+)(\.\d+(?:-rc\d+)?)?([-+]k3s(\d+))?$`)
	flagName    = regexp.MustCompile(`^[a-z][a-z0-9-]*$`)
)

// K3sMinor is the minor version of a numbered channel or a release, or 0.
func K3sMinor(version string) int {
	match := k3sVersion.FindStringSubmatch(version)
	if match == nil {
		return 0
	}
	minor, _ := strconv.Atoi(match[1])
	return minor
}

// MendK3sVersion is the numbered channel or the release that a loose spelling means, or "".
func MendK3sVersion(version string) string {
	switch near := nearVersion.FindStringSubmatch(strings.ToLower(version)); {
	case near == nil:
		return ""
	case near[2] == "":
		return "v" + near[1]
	default:
		return "v" + near[1] + near[2] + "+k3s" + cmp.Or(near[4], "1")
	}
}

func (c *checker) k3s() {
	c.k3sVersion()
	c.kubeletArgs("k3s.kubelet_args", c.K3s.KubeletArgs)
	table := k3sFlags()
	c.k3sConfig(table, "k3s.server_config", c.K3s.ServerConfig, spec.RoleControlPlane)
	c.k3sConfig(table, "k3s.agent_config", c.K3s.AgentConfig, spec.RoleWorker)
	for path, p := range c.PoolsByPath() {
		c.kubeletArgs(path+".kubelet_args", p.KubeletArgs)
		if strings.HasPrefix(path, "workers") {
			c.k3sConfig(table, path+".k3s_config", p.K3sConfig, spec.RoleWorker)
			continue
		}
		c.k3sConfig(table, path+".k3s_config", p.K3sConfig, spec.RoleControlPlane)
		for _, key := range sortedKeys(p.K3sConfig) {
			if slices.Contains(strings.Fields(equalOnAllServers), key) {
				c.report(finding.FileK3sKey, path+".k3s_config."+key, "%s must be the same on every control plane", key).fix("Move it to `k3s.server_config`.")
			}
		}
	}
}

func (c *checker) k3sVersion() {
	const at = "k3s.version"
	version := c.K3s.Version
	switch minor := K3sMinor(version); {
	case version == "stable", version == "latest", version == "testing":
	case minor == 0:
		c.report(finding.FilePin, at, "%s is not a k3s channel or release", quote(version)).fix("Give a channel (stable, v1.34) or a release (v1.34.3+k3s1).")
	case minor < OldestMinor:
		c.report(finding.FileRisk, at, "k3s %s is past its end of life, and hkctl is not tested with it", version).fix("Use `stable`.")
	}
	if c.Rollout.FollowChannel && strings.Contains(version, "+") {
		c.report(finding.FileConflict, "rollout.follow_channel", "k3s.version %s is a release, so there is no channel to follow", quote(version)).
			fix("Set `k3s.version` to a channel such as stable, or remove `follow_channel`.")
	}
}

// argument checks one name=value item, and returns its name if it has the right form.
func (c *checker) argument(path, arg string) string {
	name, _, _ := strings.Cut(strings.TrimLeft(arg, "-"), "=")
	if !flagName.MatchString(name) || strings.ContainsFunc(arg, unicode.IsControl) {
		c.report(finding.FileValue, path, "%s is not a flag", quote(arg)).fix("Write one name=value for each item, such as max-pods=200.")
		return ""
	}
	return name
}

func (c *checker) k3sConfig(table map[string]k3sFlag, path string, config spec.K3sConfig, role spec.Role) {
	for _, key := range sortedKeys(config) {
		at := yamldoc.Join(path, key)
		flag, known := table[key]
		fix, owned := OwnedK3sKey(strings.TrimRight(strings.TrimLeft(key, "-"), "+"))
		switch {
		case key == "secrets-encryption" && role == spec.RoleControlPlane && config[key].Native() == true:
		case owned:
			c.report(finding.FileK3sKey, at, "hkctl sets the k3s key %s itself", quote(key)).fix(fix)
		case !known:
			c.unknownK3sKey(table, at, key, role)
		case role == spec.RoleWorker && !flag.agent:
			c.report(finding.FileK3sKey, at, "%s is a key for k3s servers, and would stop an agent from starting", quote(key)).fix("Move it to `k3s.server_config`.")
		case role == spec.RoleControlPlane && !flag.server:
			c.report(finding.FileK3sKey, at, "%s is a key for k3s agents", quote(key)).fix("Move it to `k3s.agent_config`.")
		default:
			c.k3sValue(at, key, flag, config[key])
		}
	}
}

func (c *checker) unknownK3sKey(table map[string]k3sFlag, path, key string, role spec.Role) {
	near := Nearest(key, sortedKeys(table))
	slip := near != "" && levenshtein.ComputeDistance(key, near) <= 1
	var p *Problem
	switch {
	case slip, !flagName.MatchString(key):
		p = c.report(finding.FileK3sKey, path, "k3s has no key %s", quote(key)).fix("Use the name of a k3s flag, without its dashes in front.")
	case role == spec.RoleWorker:
		p = c.report(finding.FileK3sKeyUnknown, path, "unknown k3s key %s; an agent that does not know it will not start", quote(key))
	default:
		p = c.report(finding.FileK3sKeyUnknown, path, "unknown k3s key %s; a server that does not know it ignores it", quote(key))
	}
	if near != "" {
		p.fix("Did you mean ", quote(near), "?")
	}
}

func (c *checker) k3sValue(path, key string, flag k3sFlag, value spec.K3sValue) {
	if flag.kind == listFlag {
		c.k3sList(path, key, value.Items)
		return
	}
	if len(value.Items) != 1 {
		c.report(finding.FileK3sKey, path, "%s takes one value, not a list", key).fix("Give one value.")
		return
	}
	if !flag.kind.takes(value.Items[0]) {
		c.report(finding.FileK3sKey, path, "%s takes %s, not %s", key, flag.kind, quote(value.Items[0])).fix("Give ", string(flag.kind), ".")
	}
}

func (c *checker) k3sList(path, key string, items []string) {
	if key == "kubelet-arg" {
		c.kubeletArgs(path, items)
		return
	}
	for i, item := range items {
		switch at := index(path, i); {
		case strings.HasSuffix(key, "-arg"):
			c.argument(at, item)
		case key == "disable":
			c.disabled(at, item)
		case key == "node-label":
			name, value, _ := strings.Cut(item, "=")
			if c.label(at, name, value) == nil && kubeletRefuses(name) {
				c.report(finding.FileLabel, at, "a kubelet may not set the label %s, and would not start", name).fix("Move it to the pool's `labels`, which are set through the API.")
			}
		case key == "node-taint":
			var taint spec.Taint
			if err := taint.UnmarshalText([]byte(item)); err != nil {
				c.report(finding.FileTaint, at, "%s is not a taint", quote(item))
			} else {
				c.taint(at, taint)
			}
		}
	}
}

// kubeletRefuses reports whether a label is under Kubernetes' own domains and outside the two parts left to nodes.
func kubeletRefuses(key string) bool {
	domain, _, has := strings.Cut(key, "/")
	under := func(parent string) bool { return strings.HasSuffix("."+domain, "."+parent) }
	return has && (under("kubernetes.io") || under("k8s.io")) && !under("node.kubernetes.io") && !under("kubelet.kubernetes.io")
}
