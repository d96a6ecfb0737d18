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
		for key, value := range config {
			hideItems(key, value.Items)
		}
	}
	for _, args := range safe.arguments() {
		hideItems("", *args)
	}
	for _, pool := range safe.PoolsByPath() {
		for key, value := range pool.Annotations {
			items := []string{value}
			hideItems(key, items)
			pool.Annotations[key] = items[0]
		}
	}
	return safe
}

// Redacted is a copy to show to an admin, or to the file's own author. It hides secrets, the text of manifests,
// files and hooks, and Helm values, k3s settings, arguments and annotations that look like secrets.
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
		for key, value := range config {
			guessed = append(guessed, findInItems(key, value.Items)...)
		}
	}
	for _, args := range c.arguments() {
		guessed = append(guessed, findInItems("", *args)...)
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

// arguments returns each list of a program's arguments by its path in the cluster file.
func (c *Cluster) arguments() map[string]*[]string {
	lists := map[string]*[]string{"k3s.kubelet_args": &c.K3s.KubeletArgs, "autoscaler.extra_args": &c.Autoscaler.ExtraArgs}
	for at, pool := range c.PoolsByPath() {
		lists[at+".kubelet_args"] = &pool.KubeletArgs
	}
	return lists
}

func treeOfItems(key string, items []string) map[string]any {
	list := make([]any, len(items))
	for i, item := range items {
		list[i] = item
	}
	return map[string]any{key: list}
}

func findInItems(key string, items []string) []sensitive.Found {
	return sensitive.Find(treeOfItems(key, items))
}

// hideItems changes the items in place.
func hideItems(key string, items []string) {
	hidden, _ := sensitive.Hide(treeOfItems(key, items))[key].([]any)
	for i, item := range hidden {
		items[i], _ = item.(string)
	}
}
