package spec

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"
)

// Node holds settings for a node's operating system.
type Node struct {
	// The size of a swap file. In a pool, 0 switches the cluster's off.
	Swap Size `json:"swap,omitzero"`
	// The size of compressed swap in memory. In a pool, 0 switches the cluster's off.
	Zram Size `json:"zram,omitzero"`
	// Kernel settings by name. A pool's are merged by name.
	Sysctls Sysctls `json:"sysctls,omitzero"`
	// At most three DNS servers, in place of Hetzner's. A pool's replace the cluster's.
	DNSServers []netip.Addr `json:"dns_servers,omitzero"`
	// Mirrors and credentials by registry host, or "*" for all. A pool's are merged by host.
	Registries map[string]Registry `json:"registries,omitzero"`
	// Packages to install on Ubuntu and Debian. A pool's are added.
	Packages []string `json:"packages,omitzero"`
	// Files to keep on the node. A pool's are merged by path.
	Files []File `json:"files,omitzero"`
	// SELinux, on MicroOS and Leap Micro.
	SELinux SELinux `json:"selinux,omitzero"`
	// Shell commands that run once on each node, as root. A pool's run after the cluster's.
	Hooks Hooks `json:"hooks,omitzero"`
	// What the kubelet sets aside for Kubernetes' own programs.
	KubeReserved Reservation `json:"kube_reserved,omitzero"`
	// What the kubelet sets aside for the operating system.
	SystemReserved Reservation `json:"system_reserved,omitzero"`
}

// Sysctls are kernel settings by dotted name.
type Sysctls map[string]string

// Registry is one host's entry in k3s's registries.yaml.
type Registry struct {
	// Addresses to pull this registry's images from first. A mirror's credentials go under its own host.
	Mirrors []string `json:"mirrors,omitzero"`
	// Regular expressions for image names, and what a mirror calls those images.
	Rewrite map[string]string `json:"rewrite,omitzero"`
	// The user to sign in as.
	Username string `json:"username,omitzero"`
	// That user's password or token.
	Password Secret `json:"password,omitzero"`
	// The path, on the node, of the CA certificate to trust. Put it there with `files`.
	CAFile string `json:"ca_file,omitzero"`
	// Whether to accept any certificate.
	InsecureSkipVerify bool `json:"insecure_skip_verify,omitzero"`
}

// File is a text file that the agent keeps on a node.
type File struct {
	// Its absolute path on the node.
	Path string `json:"path" required:"true"`
	// Its text. Give one of `content`, `source` and `secret`.
	Content string `json:"content,omitzero"`
	// A local file to take the text from, relative to the cluster file.
	Source string `json:"source,omitzero"`
	// Its text, where that must never be shown.
	Secret Secret `json:"secret,omitzero"`
	// Its permissions in octal: 0644 unless set, or 0600 for a secret.
	Mode FileMode `json:"mode,omitzero"`
}

// Text is what the file holds, once the spec is resolved.
func (f File) Text() string { return cmp.Or(f.Secret.Reveal(), f.Content) }

// SELinux holds a node's SELinux settings.
type SELinux struct {
	// Whether SELinux is enforced and k3s uses it: true unless set.
	Enabled Toggle `json:"enabled,omitzero"`
	// Further policy modules. A pool's are merged by name.
	Modules []SELinuxModule `json:"modules,omitzero"`
}

// SELinuxModule is a policy module written in CIL.
type SELinuxModule struct {
	// The module's name.
	Name string `json:"name" required:"true"`
	// The module in CIL. Give this or `source`.
	Content string `json:"content,omitzero"`
	// A local .cil file, relative to the cluster file.
	Source string `json:"source,omitzero"`
}

// Hooks are the user's shell commands.
type Hooks struct {
	// Commands to run, in order, before k3s first starts.
	BeforeK3s []string `json:"before_k3s,omitzero"`
	// Commands to run, in order, after k3s has first started.
	AfterK3s []string `json:"after_k3s,omitzero"`
}

// Reservation is a share of a node that pods cannot use.
type Reservation struct {
	// Processor time, such as 250m.
	CPU string `json:"cpu,omitzero"`
	// Memory, such as 300Mi.
	Memory string `json:"memory,omitzero"`
	// Disk space, such as 1Gi.
	EphemeralStorage string `json:"ephemeral_storage,omitzero"`
}

// String is the value of the kubelet's flag, or empty.
func (r Reservation) String() string {
	var parts []string
	for _, p := range [][2]string{{"cpu", r.CPU}, {"memory", r.Memory}, {"ephemeral-storage", r.EphemeralStorage}} {
		if p[1] != "" {
			parts = append(parts, p[0]+"="+p[1])
		}
	}
	return strings.Join(parts, ",")
}

// Over fills in what is left out from another reservation.
func (r Reservation) Over(base Reservation) Reservation {
	return Reservation{
		CPU:              cmp.Or(r.CPU, base.CPU),
		Memory:           cmp.Or(r.Memory, base.Memory),
		EphemeralStorage: cmp.Or(r.EphemeralStorage, base.EphemeralStorage),
	}
}

// NodeSettings lays a pool's node settings over the cluster's. In the result
// sizes are 0 or more, and SELinux is On only on a system that has it.
func (c *Cluster) NodeSettings(p Pool) Node {
	base, own := c.Node, p.Node
	dns := base.DNSServers
	if own.DNSServers != nil {
		dns = own.DNSServers
	}
	return Node{
		Swap:       max(cmp.Or(own.Swap, base.Swap), 0),
		Zram:       max(cmp.Or(own.Zram, base.Zram), 0),
		Sysctls:    mergeMaps(base.Sysctls, own.Sysctls),
		DNSServers: slices.Clone(dns),
		Registries: mergeMaps(base.Registries, own.Registries),
		Packages:   mergeBy(base.Packages, own.Packages, func(name string) string { return name }),
		Files:      mergeBy(base.Files, own.Files, func(f File) string { return f.Path }),
		SELinux: SELinux{
			Enabled: ToggleOf(!c.OSOf(p).Stock() && own.SELinux.Enabled.Or(base.SELinux.Enabled.Or(true))),
			Modules: mergeBy(base.SELinux.Modules, own.SELinux.Modules, func(m SELinuxModule) string { return m.Name }),
		},
		Hooks: Hooks{
			BeforeK3s: slices.Concat(base.Hooks.BeforeK3s, own.Hooks.BeforeK3s),
			AfterK3s:  slices.Concat(base.Hooks.AfterK3s, own.Hooks.AfterK3s),
		},
		KubeReserved:   own.KubeReserved.Over(base.KubeReserved),
		SystemReserved: own.SystemReserved.Over(base.SystemReserved),
	}
}

// KubeletArgs lists the user's kubelet arguments for a pool, reservations included, one for each name.
func (c *Cluster) KubeletArgs(p Pool) []string {
	var args []string
	node := c.NodeSettings(p)
	if value := node.KubeReserved.String(); value != "" {
		args = append(args, "kube-reserved="+value)
	}
	if value := node.SystemReserved.String(); value != "" {
		args = append(args, "system-reserved="+value)
	}
	name := func(arg string) string { name, _, _ := strings.Cut(arg, "="); return name }
	return mergeBy(mergeBy(args, c.K3s.KubeletArgs, name), p.KubeletArgs, name)
}

// K3sConfigOf lays a pool's k3s keys over the cluster's for its role.
func (c *Cluster) K3sConfigOf(p Pool) K3sConfig {
	if c.isControlPlane(p) {
		return mergeMaps(c.K3s.ServerConfig, p.K3sConfig)
	}
	return mergeMaps(c.K3s.AgentConfig, p.K3sConfig)
}

func mergeMaps[M ~map[string]V, V any](base, own M) M {
	if len(base)+len(own) == 0 {
		return nil
	}
	merged := M{}
	maps.Copy(merged, base)
	maps.Copy(merged, own)
	return merged
}

// mergeBy keeps the items of base whose key own lacks, and appends own.
func mergeBy[T any](base, own []T, key func(T) string) []T {
	replaced := make(map[string]bool, len(own))
	for _, o := range own {
		replaced[key(o)] = true
	}
	var merged []T
	for _, b := range base {
		if !replaced[key(b)] {
			merged = append(merged, b)
		}
	}
	return append(merged, own...)
}
