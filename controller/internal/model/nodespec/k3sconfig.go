package nodespec

import (
	"maps"
	"slices"
	"strings"

	// k3s reads with this version. Restart keys hash its output, and v4 orders keys and breaks lines differently.
	yaml "go.yaml.in/yaml/v2"

	"github.com/hkctl/hkctl/controller/internal/model/catalogue"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// MicroOS's /usr, where Kubernetes looks by default, is read-only.
const volumePlugins = "/var/lib/kubelet/volumeplugins"

const header = "# Written by hkctl, which undoes any edit. Change the cluster file instead.\n"

type config spec.K3sConfig

func (c config) set(key, value string) { c[key] = spec.K3sText(value) }

func (c config) setIf(key string, on bool) {
	if on {
		c.set(key, "true")
	}
}

func (c config) add(key string, items ...string) {
	all := slices.Clone(c[key].Items)
	for _, item := range items {
		if item != "" && !slices.Contains(all, item) {
			all = append(all, item)
		}
	}
	if len(all) > 0 {
		c[key] = spec.K3sList(all...)
	}
}

func (c config) yaml() []byte {
	var document yaml.MapSlice
	for _, key := range slices.Sorted(maps.Keys(c)) {
		document = append(document, yaml.MapItem{Key: key, Value: c[key].Native()})
	}
	return marshal(document)
}

func marshal[T yaml.MapSlice | registriesFile](document T) []byte {
	text, err := yaml.Marshal(document)
	if err != nil {
		panic(err) // Strings, numbers and lists of them always have a YAML form.
	}
	return append([]byte(header), text...)
}

// PoolConfig returns the k3s config that a pool's nodes share. It has no token and no address.
func PoolConfig(c *spec.Cluster, pool spec.Pool) spec.K3sConfig {
	settings := startSettings(c, pool)
	addRegistration(settings, c, pool, "")
	keepJournal(settings)
	return spec.K3sConfig(settings)
}

// startSettings are the keys that take effect only when k3s starts.
func startSettings(c *spec.Cluster, pool spec.Pool) config {
	settings := config{}
	external := c.AddonEnabled(spec.AddonCCM)
	settings.setIf("selinux", c.NodeSettings(pool).SELinux.Enabled.On())
	settings.add("kubelet-arg", "volume-plugin-dir="+volumePlugins)
	// The flag makes a node wait for the CCM, which knows nothing of most external machines.
	if external && !pool.External {
		settings.add("kubelet-arg", "cloud-provider=external")
	}
	settings.add("kubelet-arg", c.KubeletArgs(pool)...)
	if narrowsFlannel(c) {
		settings.set("flannel-conf", flannelConfig)
	}
	if pool.Role == spec.RoleControlPlane {
		settings.setIf("disable-cloud-controller", external)
		addServerSettings(settings, c)
	}
	own := c.K3sConfigOf(pool)
	for _, written := range slices.Sorted(maps.Keys(own)) {
		// The user's lists add to ours, which the cluster needs.
		if key := strings.TrimSuffix(written, "+"); settings[key].List || slices.Contains(nodeLists, key) {
			settings.add(key, own[written].Items...)
		} else {
			settings[key] = own[written]
		}
	}
	return settings
}

// keepJournal stops a log file from leaving the journal empty, and every failure without its cause.
// It is apart from startSettings, so that it changes no restart key.
func keepJournal(settings config) {
	settings.setIf("alsologtostderr", len(settings["log"].Items)+len(settings["l"].Items) > 0)
}

// nodeLists are the lists that a node's own config adds to.
var nodeLists = []string{"tls-san", "node-label", "node-taint"}

func addServerSettings(settings config, c *spec.Cluster) {
	needs := catalogue.K3sNeeds(c)
	settings.set("cluster-cidr", c.Network.PodCIDR.String())
	settings.set("service-cidr", c.Network.ServiceCIDR.String())
	settings.set("cluster-dns", c.Network.ClusterDNS.String())
	settings.set("cluster-domain", c.Network.ClusterDomain)
	settings.set("flannel-backend", needs.FlannelBackend)
	settings.setIf("secrets-encryption", true)
	settings.setIf("disable-network-policy", needs.DisableNetworkPolicy)
	settings.setIf("disable-kube-proxy", needs.DisableKubeProxy)
	settings.add("disable", needs.Disable...)
	settings.add("kube-controller-manager-arg", "flex-volume-plugin-dir="+volumePlugins)
	settings.add("tls-san", c.API.Hostname)
	settings.add("tls-san", c.API.TLSNames...)
	if oidc := c.API.OIDC; oidc != nil {
		for _, flag := range [][2]string{
			{"issuer-url", oidc.IssuerURL}, {"client-id", oidc.ClientID},
			{"username-claim", oidc.UsernameClaim}, {"username-prefix", oidc.UsernamePrefix},
			{"groups-claim", oidc.GroupsClaim}, {"groups-prefix", oidc.GroupsPrefix},
		} {
			if flag[1] != "" {
				settings.add("kube-apiserver-arg", "oidc-"+flag[0]+"="+flag[1])
			}
		}
	}
}

// addRegistration gives a node its taints and labels from the start, so that no pod lands early.
func addRegistration(settings config, c *spec.Cluster, pool spec.Pool, nodeGroup string) {
	labels := Labels(c, pool, nodeGroup)
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if kubeletMaySet(key) {
			settings.add("node-label", key+"="+labels[key])
		}
	}
	for _, taint := range c.TaintsOf(pool) {
		settings.add("node-taint", taint.String())
	}
}

type registriesFile struct {
	Mirrors ordered[registryMirror] `yaml:"mirrors,omitempty"`
	Configs ordered[registryConfig] `yaml:"configs,omitempty"`
}

type registryMirror struct {
	Endpoint []string        `yaml:"endpoint,omitempty"`
	Rewrite  ordered[string] `yaml:"rewrite,omitempty"`
}

type registryConfig struct {
	Auth struct {
		Username string `yaml:"username,omitempty"`
		Password string `yaml:"password,omitempty"`
	} `yaml:"auth,omitempty"`
	TLS struct {
		CAFile             string `yaml:"ca_file,omitempty"`
		InsecureSkipVerify bool   `yaml:"insecure_skip_verify,omitempty"`
	} `yaml:"tls,omitempty"`
}

// registries returns k3s's registries.yaml, or nil if there is nothing to say.
func registries(all map[string]spec.Registry) []byte {
	if len(all) == 0 {
		return nil
	}
	file := registriesFile{Mirrors: ordered[registryMirror]{}, Configs: ordered[registryConfig]{}}
	for host, registry := range all {
		var access registryConfig
		access.Auth.Username, access.Auth.Password = registry.Username, registry.Password.Reveal()
		access.TLS.CAFile, access.TLS.InsecureSkipVerify = registry.CAFile, registry.InsecureSkipVerify
		if access != (registryConfig{}) {
			file.Configs[host] = access
		}
		// An empty entry is how a host is shared through k3s's embedded mirror.
		if len(registry.Mirrors)+len(registry.Rewrite) > 0 || access == (registryConfig{}) {
			file.Mirrors[host] = registryMirror{Endpoint: registry.Mirrors, Rewrite: registry.Rewrite}
		}
	}
	return marshal(file)
}
