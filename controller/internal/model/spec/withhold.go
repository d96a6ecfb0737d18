package spec

import (
	"fmt"
	"strings"
)

// textChange returns what to put in place of a free text. The place is the same in two revisions.
type textChange func(place, text string) string

// mapFreeText changes all text whose meaning hkctl does not know, and which could thus be a secret:
// Helm values, k3s settings, arguments, annotations and SELinux modules. Names and switches stay.
func (c *Cluster) mapFreeText(change textChange) {
	for values := range c.helmValues() {
		change.inTree(values.key, map[string]any(*values.plain))
	}
	change.inConfig("k3s.server_config", c.K3s.ServerConfig)
	change.inConfig("k3s.agent_config", c.K3s.AgentConfig)
	change.inArguments("k3s.kubelet_args", c.K3s.KubeletArgs)
	change.inArguments("autoscaler.extra_args", c.Autoscaler.ExtraArgs)
	change.inModules("node", c.Node.SELinux.Modules)
	for _, pool := range c.PoolsByPath() {
		change.inConfig(pool.Name+" k3s_config", pool.K3sConfig)
		change.inArguments(pool.Name+" kubelet_args", pool.KubeletArgs)
		change.inModules(pool.Name+" node", pool.Node.SELinux.Modules)
		for key, value := range pool.Annotations {
			pool.Annotations[key] = change.of(pool.Name+" annotations "+key, value)
		}
	}
}

func (change textChange) of(place, text string) string {
	if text == "" || text == "true" || text == "false" {
		return text
	}
	return change(place, text)
}

func (change textChange) inTree(place string, value any) any {
	switch tree := value.(type) {
	case nil:
	case map[string]any:
		for key, item := range tree {
			tree[key] = change.inTree(fmt.Sprintf("%s%q", place, key), item)
		}
	case []any:
		for i, item := range tree {
			tree[i] = change.inTree(fmt.Sprintf("%s[%d]", place, i), item)
		}
	default:
		text := fmt.Sprint(value)
		if changed := change.of(place, text); changed != text {
			return changed
		}
	}
	return value
}

func (change textChange) inConfig(place string, config K3sConfig) {
	for key, value := range config {
		for i, item := range value.Items {
			value.Items[i] = change.of(fmt.Sprintf("%s %s[%d]", place, key, i), item)
		}
	}
}

func (change textChange) inArguments(place string, arguments []string) {
	for i, argument := range arguments {
		if name, value, named := strings.Cut(argument, "="); named {
			arguments[i] = name + "=" + change.of(place+" "+name, value)
		} else {
			arguments[i] = change.of(fmt.Sprintf("%s[%d]", place, i), argument)
		}
	}
}

func (change textChange) inModules(place string, modules []SELinuxModule) {
	for i, module := range modules {
		modules[i].Content = change.of(place+" module "+module.Name, module.Content)
	}
}

// eachFreeText leaves the cluster as it is.
func (c *Cluster) eachFreeText(visit func(place, text string)) {
	shallow := *c
	shallow.Manifests = nil // They are large, and have no part in this.
	shallow.Clone().mapFreeText(func(place, text string) string { visit(place, text); return text })
}

// FreeTexts lists the texts that Withheld hides beyond what Redacted does.
func (c *Cluster) FreeTexts() (texts []string) {
	c.eachFreeText(func(_, text string) { texts = append(texts, text) })
	return texts
}

// Withheld is the copy for viewers and support bundles. It is Redacted with every free text hidden too.
func (c *Cluster) Withheld() *Cluster {
	safe := c.Redacted()
	safe.mapFreeText(func(_, _ string) string { return Hidden })
	return safe
}

// WithheldUnlessIn is a copy that hides each free text, except those that the reader's own file has at the same place.
func (c *Cluster) WithheldUnlessIn(own *Cluster) *Cluster {
	type placed struct{ place, text string }
	known := map[placed]bool{}
	own.eachFreeText(func(place, text string) { known[placed{place, text}] = true })
	safe := c.Clone()
	safe.mapFreeText(func(place, text string) string {
		if known[placed{place, text}] {
			return text
		}
		return Hidden
	})
	return safe
}
