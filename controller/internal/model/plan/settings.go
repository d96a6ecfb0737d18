package plan

import (
	"bytes"
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// settings lists every setting that differs, so that no change can go unseen.
// Those that disrupt a node show again, as that node's change.
func (p *planner) settings() error {
	if p.old == nil {
		return nil
	}
	before, err := spec.Marshal(p.old)
	if err != nil {
		return err
	}
	after, err := spec.Marshal(p.wanted)
	if err != nil {
		return err
	}
	p.diff(nil, before, after)
	for _, image := range p.Wanted.GetImages() {
		if was := hetznerdata.Image(p.view.Current().GetImages(), image.GetName(), image.GetArch()); was != nil && was.GetId() != image.GetId() {
			p.add(live, "image", image.GetName(), "new %s servers use image %d, since %d is gone", hetznerdata.ArchName(image.GetArch()), image.GetId(), was.GetId())
		}
	}
	return nil
}

func (p *planner) diff(at []string, before, after json.RawMessage) {
	if bytes.Equal(before, after) || matches(at, "control_planes/*/count", "workers/*/count", "addons", "charts", "manifests") {
		return // Servers and add-ons have changes of their own.
	}
	old, oldIsMap := children(at, before)
	wanted, wantedIsMap := children(at, after)
	wholePool := matches(at, "control_planes/*", "workers/*") && (before == nil || after == nil)
	if oldIsMap && wantedIsMap && !wholePool {
		keys := slices.Concat(slices.Collect(maps.Keys(old)), slices.Collect(maps.Keys(wanted)))
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			p.diff(append(slices.Clip(at), key), old[key], wanted[key])
		}
		return
	}
	detail := "changed"
	switch {
	case before == nil && showable(at, after):
		detail = "set to " + show(after)
	case before == nil:
		detail = "added"
	case after == nil:
		detail = "removed"
	case showable(at, before) && showable(at, after):
		detail = show(before) + " to " + show(after)
	}
	p.add(live, kindSetting, strings.Join(at, "."), "%s", detail)
}

// children splits a mapping by key, and a list of pools by name. A missing value is an empty mapping.
func children(at []string, value json.RawMessage) (map[string]json.RawMessage, bool) {
	parts := map[string]json.RawMessage{}
	if value == nil {
		return parts, true
	}
	if !matches(at, "control_planes", "workers") {
		return parts, value[0] == '{' && json.Unmarshal(value, &parts) == nil
	}
	var pools []json.RawMessage
	if json.Unmarshal(value, &pools) != nil {
		return nil, false
	}
	for _, pool := range pools {
		var named struct {
			Name string `json:"name"`
		}
		if json.Unmarshal(pool, &named) != nil {
			return nil, false
		}
		parts[named.Name] = pool
	}
	return parts, true
}

func matches(at []string, patterns ...string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		ok, _ := path.Match(pattern, strings.Join(at, "/")) // The patterns are constants.
		return ok
	})
}

// showable lists what a plan may print. Any other text could be a secret.
func showable(at []string, value json.RawMessage) bool {
	if text := string(value); text == "true" || text == "false" {
		return true
	}
	return matches(at,
		"os", "k3s/version", "rollout/*", "backup/schedule", "backup/retention", "ingress/replicas", "*/load_balancer/*", "network/nat/*", "node/swap", "node/zram",
		"*/*/type", "*/*/location", "*/*/locations", "*/*/os", "*/*/image", "*/*/taints", "*/*/autoscale/*", "*/*/labels/*",
	) && !matches(at, "k3s/*/*")
}

func show(value json.RawMessage) string { return strings.ReplaceAll(string(value), `"`, "") }
