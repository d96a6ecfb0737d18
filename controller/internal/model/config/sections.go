package config

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/hkctl/hkctl/controller/internal/model/config/yamldoc"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// section is a part of the file that can be off by default, and that is switched on by being written.
type section struct {
	path     string
	isOn     func() bool
	switchOn func()
}

func sections(c *spec.Cluster) []section {
	plain := func(path string, enabled *bool) section {
		return section{path, func() bool { return *enabled }, func() { *enabled = true }}
	}
	all := []section{
		plain("api.load_balancer", &c.API.LoadBalancer.Enabled),
		plain("controller.metrics", &c.Controller.Metrics.Enabled),
		plain("rollout.replace_dead_workers", &c.Rollout.ReplaceDeadWorkers.Enabled),
		{"ingress.load_balancer", func() bool { return !c.ServiceLB() }, func() { c.Ingress.LoadBalancer.Enabled = spec.On }},
	}
	// Backwards, since the defaults of Traefik and cert-manager follow add-ons that are listed after them.
	for _, name := range slices.Backward(spec.AddonNames()) {
		if name == spec.AddonCilium || name == spec.AddonCalico || name == spec.AddonAutoscaler {
			continue // Other settings choose these.
		}
		all = append(all, section{"addons." + string(name), func() bool { return c.AddonEnabled(name) }, func() {
			addon := c.Addons[name]
			addon.Enabled = spec.On
			c.Addons[name] = addon
		}})
	}
	return all
}

// switchOnSections leaves alone what is on by default, so that naming it changes no stored spec.
func (d *document) switchOnSections(c *spec.Cluster, root *yamldoc.Node) {
	for _, s := range sections(c) {
		written := root
		for key := range strings.SplitSeq(s.path, ".") {
			written = written.Get(key)
		}
		switch {
		case written == nil, s.isOn(), written.Get("enabled").Given(), d.unread[s.path+".enabled"]:
		case written.Kind == yamldoc.Null, written.Get("enabled") != nil:
			d.doubt(s.path, "Give it `enabled: true`, or remove it.", "%s is left without a value, so it stays off", s.path)
		case written.Kind == yamldoc.Mapping:
			s.switchOn()
		}
	}
}

// keepSectionsOff adds `enabled: false` to each section that is off and was written for its other settings.
func keepSectionsOff(c *spec.Cluster, root *yaml.Node) {
	for _, s := range sections(c) {
		written := root
		for key := range strings.SplitSeq(s.path, ".") {
			written = valueOf(written, key)
		}
		if written != nil && !s.isOn() && valueOf(written, "enabled") == nil {
			written.Content = slices.Insert(written.Content, 0, textNode("enabled"), &yaml.Node{Kind: yaml.ScalarNode, Value: "false"})
		}
	}
}

func valueOf(mapping *yaml.Node, key string) *yaml.Node {
	for i := 0; mapping != nil && i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return mapping.Content[i+1]
		}
	}
	return nil
}
