package spec

import (
	"slices"
	"strings"
)

// minGuessedSecret keeps words such as "true" out of SecretValues, where they would blank whole logs.
const minGuessedSecret = 8

// WithoutSecrets is Redacted with the text of manifests, files and hooks left in.
func (c *Cluster) WithoutSecrets() *Cluster {
	safe := c.Clone()
	safe.mapSensitive(func(string) string { return Hidden })
	return safe
}

// Redacted is a copy that is safe to show. It hides secrets, the text of manifests,
// files and hooks, and Helm and k3s values whose keys look like those of secrets.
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
// replacing them in order leaves no part of one behind.
func (c *Cluster) SecretValues() []string {
	var all []string
	c.Clone().mapSensitive(func(value string) string {
		all = append(all, value)
		return value
	})
	slices.Sort(all)
	all = slices.Compact(all)
	slices.SortStableFunc(all, func(a, b string) int { return len(b) - len(a) })
	return all
}

func (c *Cluster) mapSensitive(change func(string) string) {
	c.MapSecrets(func(_ string, s Secret) Secret {
		if s.value != "" {
			s.value = change(s.value)
		}
		return s
	})
	for _, addon := range c.Addons {
		mapSensitiveValue("", map[string]any(addon.Values), change)
	}
	for _, chart := range c.Charts {
		mapSensitiveValue("", map[string]any(chart.Values), change)
	}
	configs := []K3sConfig{c.K3s.ServerConfig, c.K3s.AgentConfig}
	for _, p := range c.Pools() {
		configs = append(configs, p.K3sConfig)
	}
	for _, config := range configs {
		for key, value := range config {
			for i, item := range value.Items {
				if SensitiveKey(key) && len(item) >= minGuessedSecret {
					value.Items[i] = change(item)
				}
			}
		}
	}
}

func mapSensitiveValue(key string, value any, change func(string) string) any {
	switch v := value.(type) {
	case map[string]any:
		for k, item := range v {
			if name, ok := v["name"].(string); ok && k == "value" { // An entry in a list of variables.
				v[k] = mapSensitiveValue(name, item, change)
			} else {
				v[k] = mapSensitiveValue(k, item, change)
			}
		}
	case []any:
		for i, item := range v {
			v[i] = mapSensitiveValue(key, item, change)
		}
	case string:
		if SensitiveKey(key) && len(v) >= minGuessedSecret {
			return change(v)
		}
	}
	return value
}

// SensitiveKey reports whether a Helm or k3s key looks like one whose value is a secret.
func SensitiveKey(key string) bool {
	plain := strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(key))
	endings := []string{
		"password", "passwd", "passphrase", "token", "apikey", "accesskey", "secretkey", "privatekey",
		"clientsecret", "vpnauth", "datastoreendpoint",
	}
	return slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(plain, ending) })
}
