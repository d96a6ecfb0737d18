package rules

import (
	"cmp"
	"iter"
	"net/netip"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/sensitive"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/proto/layout"
)

// kubeletArgLists yields each list of the kubelet's arguments with its path.
func (c *checker) kubeletArgLists() iter.Seq2[string, []string] {
	return func(yield func(string, []string) bool) {
		more := yield("k3s.kubelet_args", c.K3s.KubeletArgs) &&
			yield("k3s.server_config.kubelet-arg", c.K3s.ServerConfig["kubelet-arg"].Items) &&
			yield("k3s.agent_config.kubelet-arg", c.K3s.AgentConfig["kubelet-arg"].Items)
		for path, p := range c.PoolsByPath() {
			more = more && yield(path+".kubelet_args", p.KubeletArgs) && yield(path+".k3s_config.kubelet-arg", p.K3sConfig["kubelet-arg"].Items)
		}
	}
}

func (c *checker) kubeletArgs(path string, args []string) {
	for i, arg := range args {
		at := index(path, i)
		name := c.argument(at, arg)
		_, value, hasValue := strings.Cut(arg, "=")
		kind, known := kubeletFlags()[name]
		switch fix, owned := OwnedKubeletArg(name); {
		case name == "", arg == "cloud-provider=external", sensitive.StandsIn(arg):
		case owned:
			c.report(finding.FileK3sKey, at, "hkctl sets the kubelet's %s itself", name).fix(fix)
		case !known:
			c.unknownKubeletFlag(at, name)
		case !hasValue && kind == boolFlag:
		case !kind.takes(value):
			c.report(finding.FileValue, at, "the kubelet's %s takes %s, not %s", name, kind, quote(value)).fix("Write ", name, "=VALUE with ", string(kind), ".")
		default:
			c.kubeletValue(at, name, value)
		}
	}
}

func (c *checker) unknownKubeletFlag(at, name string) {
	near := Nearest(name, sortedKeys(kubeletFlags()))
	kind := finding.FileK3sKeyUnknown
	if near != "" && levenshtein.ComputeDistance(name, near) <= 1 {
		kind = finding.FileK3sKey
	}
	p := c.report(kind, at, "unknown kubelet flag %s; a kubelet that does not know it stops k3s", quote(name)).
		fix("Check it against the kubelet's reference. A setting with no flag goes in a file in ", layout.K3sDataDir, "/agent/etc/kubelet.conf.d.")
	if near != "" {
		p.fix("Did you mean ", quote(near), "?")
	}
}

func (c *checker) kubeletValue(at, name, value string) {
	switch name {
	case "kube-reserved", "system-reserved":
		c.reservedList(at, name, value)
	case "eviction-hard", "eviction-soft":
		c.thresholds(at, name, value)
	case "container-log-max-size":
		if _, ok := parseQuantity(value); !ok {
			c.report(finding.FileValue, at, "%s: %s is not a Kubernetes quantity", name, quote(value)).fix("Give one such as 50Mi.")
		}
	case "cluster-domain":
		if value != c.Network.ClusterDomain {
			c.report(finding.FileConflict, at, "pods would search the domain %s, and the cluster's DNS serves %s", quote(value), quote(c.Network.ClusterDomain)).fix("Remove it, and set `network.cluster_domain`.")
		}
	case "cluster-dns":
		// An address outside the Services' range is that of a cache on the node.
		if addr, err := netip.ParseAddr(value); err == nil && addr != c.Network.ClusterDNS && !addr.IsLinkLocalUnicast() {
			c.report(finding.FileRisk, at, "pods would ask %s, and the cluster's DNS is at %s", addr, c.Network.ClusterDNS).fix("Remove it, and set `network.cluster_dns`.")
		}
	}
}

// KubeletFlag is the value that a pool's kubelet ends up with, and the setting that gives it.
type KubeletFlag struct{ Value, Path string }

// KubeletFlagsOf returns the flags of the pool at a path by name. The last of a name counts.
func KubeletFlagsOf(c *spec.Cluster, path string, p *spec.Pool) map[string]KubeletFlag {
	flags := map[string]KubeletFlag{}
	reserve := func(key string, shared, own spec.Reservation) {
		at := "node." + key
		if own != (spec.Reservation{}) {
			at = path + "." + at
		}
		if value := own.Over(shared).String(); value != "" {
			flags[strings.ReplaceAll(key, "_", "-")] = KubeletFlag{value, at}
		}
	}
	reserve("kube_reserved", c.Node.KubeReserved, p.Node.KubeReserved)
	reserve("system_reserved", c.Node.SystemReserved, p.Node.SystemReserved)
	add := func(at string, args []string) {
		for i, arg := range args {
			name, value, hasValue := strings.Cut(strings.TrimLeft(arg, "-"), "=")
			if !hasValue {
				value = "true"
			}
			flags[name] = KubeletFlag{value, index(at, i)}
		}
	}
	add("k3s.kubelet_args", c.K3s.KubeletArgs)
	add(path+".kubelet_args", p.KubeletArgs)
	switch own, given := p.K3sConfig["kubelet-arg"]; {
	case given:
		add(path+".k3s_config.kubelet-arg", own.Items)
	case strings.HasPrefix(path, "workers"):
		add("k3s.agent_config.kubelet-arg", c.K3s.AgentConfig["kubelet-arg"].Items)
	default:
		add("k3s.server_config.kubelet-arg", c.K3s.ServerConfig["kubelet-arg"].Items)
	}
	return flags
}

// kubelets checks each pool's flags together. What several pools share is reported once.
func (c *checker) kubelets() {
	shared := &checker{Cluster: c.Cluster}
	podAddresses := 1<<(32-c.NodeMaskBits()) - 2
	for path, p := range c.PoolsByPath() {
		shared.kubelet(KubeletFlagsOf(c.Cluster, path, p), p, podAddresses)
	}
	said := map[string]bool{}
	for _, p := range shared.problems {
		if key := p.At + p.Finding.GetMessage(); !said[key] {
			said[key], c.problems = true, append(c.problems, p)
		}
	}
}

func (c *checker) kubelet(flags map[string]KubeletFlag, p *spec.Pool, podAddresses int) {
	number := func(name string, byDefault int) int {
		if n, err := strconv.Atoi(flags[name].Value); err == nil {
			return n
		}
		return byDefault
	}
	if low, high := number("image-gc-low-threshold", 80), number("image-gc-high-threshold", 85); low < 0 || low >= high || high > 100 {
		c.report(finding.FileConflict, cmp.Or(flags["image-gc-high-threshold"].Path, flags["image-gc-low-threshold"].Path),
			"the kubelet does not start with image-gc-low-threshold at %d and image-gc-high-threshold at %d", low, high).fix("Set both from 0 to 100, with the low one below the high one.")
	}
	if pods := number("max-pods", 0); pods > podAddresses {
		c.report(finding.FileRisk, flags["max-pods"].Path, "max-pods is %d, and a node has addresses for %d pods", pods, podAddresses).
			fix("Lower it, or give a new cluster a smaller node-cidr-mask-size under `k3s.server_config.kube-controller-manager-arg`.")
	} else if pods < 0 {
		c.report(finding.FileValue, flags["max-pods"].Path, "max-pods is %d", pods).fix("Give a number above zero.")
	}
	for _, threshold := range items(flags["eviction-soft"].Value) {
		if signal, _, valid := strings.Cut(threshold, "<"); valid && !strings.Contains(flags["eviction-soft-grace-period"].Value, signal+"=") {
			c.report(finding.FileConflict, flags["eviction-soft"].Path, "the kubelet does not start with a soft threshold for %s and no grace period", quote(signal)).
				fix("Add eviction-soft-grace-period=SIGNAL=1m for each signal.")
			break
		}
	}
	swaps := cmp.Or(p.Node.Swap, c.Node.Swap) > 0 || cmp.Or(p.Node.Zram, c.Node.Zram) > 0
	if fails, _ := strconv.ParseBool(flags["fail-swap-on"].Value); fails && swaps {
		c.report(finding.FileConflict, flags["fail-swap-on"].Path, "with fail-swap-on, the kubelet does not start on a node that has swap or zram").fix("Remove one of them.")
	}
	if policy := flags["cpu-manager-policy"]; policy.Value == "static" && flags["reserved-cpus"].Value == "" && ReservedBy(flags).MilliCPU == 0 {
		c.report(finding.FileConflict, policy.Path, "the static CPU manager does not start unless some processor time is reserved").fix("Set `node.kube_reserved.cpu`.")
	}
	for name, set := range map[string]spec.Reservation{"kube-reserved": p.Node.KubeReserved.Over(c.Node.KubeReserved), "system-reserved": p.Node.SystemReserved.Over(c.Node.SystemReserved)} {
		if flag := flags[name]; set.String() != "" && flag.Value != set.String() {
			c.report(finding.FileRisk, flag.Path, "this argument replaces all of node.%s", strings.ReplaceAll(name, "-", "_")).fix("Keep one of the two.")
		}
	}
}
