package spec

import (
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/sensitive"
)

// WithoutSecrets is Redacted with the text of manifests, files and hooks left in.
func (c *Cluster) WithoutSecrets() *Cluster {
	safe := c.Clone()
	safe.MapSecrets(func(_ string, s Secret) Secret {
		if s.value != "" {
			s.value = Hidden
		}
		return s
	})
	for values := range safe.helmValues() {
		*values.plain = sensitive.Hide(map[string]any(*values.plain))
	}
	for _, config := range safe.k3sConfigs() {
		for key, items := range sensitive.Hide(config.tree()) {
			list, _ := items.([]any)
			for i, item := range list {
				config[key].Items[i], _ = item.(string)
			}
		}
	}
	return safe
}

// Redacted is a copy that is safe to show. It hides secrets, the text of manifests,
// files and hooks, and Helm and k3s values that look like secrets.
func (c *Cluster) Redacted() *Cluster {
	safe := c.WithoutSecrets()
	hide := func(text *string) {
		if *text != "" {
			*text = Hidden
		}
	}
	for i := range safe.Manifests {
		hide(&safe.Manifests[i].Content)
	}
	for _, node := range safe.Nodes() {
		for i := range node.Files {
			hide(&node.Files[i].Content)
		}
		for _, hooks := range [][]string{node.Hooks.BeforeK3s, node.Hooks.AfterK3s} {
			for i := range hooks {
				hide(&hooks[i])
			}
		}
	}
	return safe
}

// SecretValues lists the texts that must never be shown, longest first, so that
// replacing them in order leaves no part of one behind. A guess that reads like an ordinary word is left out.
func (c *Cluster) SecretValues() []string {
	var all []string
	c = c.Clone()
	c.MapSecrets(func(_ string, s Secret) Secret {
		if s.value != "" {
			all = append(all, s.value)
		}
		return s
	})
	var guessed []sensitive.Found
	for values := range c.helmValues() {
		guessed = append(guessed, sensitive.Find(*values.plain)...)
	}
	for _, config := range c.k3sConfigs() {
		guessed = append(guessed, sensitive.Find(config.tree())...)
	}
	for _, found := range guessed {
		all = append(all, found.Telling...)
	}
	slices.Sort(all)
	all = slices.Compact(all)
	slices.SortStableFunc(all, func(a, b string) int { return len(b) - len(a) })
	return all
}

// k3sConfigs returns each k3s config by its path in the cluster file.
func (c *Cluster) k3sConfigs() map[string]K3sConfig {
	configs := map[string]K3sConfig{"k3s.server_config": c.K3s.ServerConfig, "k3s.agent_config": c.K3s.AgentConfig}
	for at, pool := range c.PoolsByPath() {
		configs[at+".k3s_config"] = pool.K3sConfig
	}
	return configs
}

// tree has each value as a list of texts.
func (config K3sConfig) tree() map[string]any {
	tree := map[string]any{}
	for key, value := range config {
		var items []any
		for _, item := range value.Items {
			items = append(items, item)
		}
		tree[key] = items
	}
	return tree
}
