package plan

import (
	"encoding/json"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// maxInlineBytes is the longest value that is shown on its change's own line.
const maxInlineBytes = 60

// settings lists every setting that differs, so that no change can go unseen.
// Those that disrupt a node show again, as that node's change.
func (p *planner) settings() {
	if p.old == nil {
		return
	}
	pair := p.mask(settingsOf(p.shownOld), settingsOf(p.wanted))
	p.diff(nil, pair.before, pair.after)
	for _, image := range p.Wanted.GetImages() {
		if was := hetznerdata.Image(p.view.Current().GetImages(), image.GetName(), image.GetArch()); was != nil && was.GetId() != image.GetId() {
			p.add(live, "image", image.GetName(), "new %s servers use image %d, since %d is gone", hetznerdata.ArchName(image.GetArch()), image.GetId(), was.GetId())
		}
	}
}

// settingsOf leaves out where a secret or a text was read from, which changes nothing in the cluster.
func settingsOf(c *spec.Cluster) side {
	shallow := *c
	shallow.Manifests = nil
	c = shallow.Clone()
	c.MapSecrets(func(_ string, s spec.Secret) spec.Secret { return spec.Literal(s.Reveal()) })
	for _, node := range c.Nodes() {
		for i, file := range node.Files {
			node.Files[i].Content, node.Files[i].Source, node.Files[i].Secret = file.Text(), "", spec.Secret{}
		}
		for i := range node.SELinux.Modules {
			node.SELinux.Modules[i].Source = ""
		}
	}
	return side{treeOf(c), treeOf(c.Redacted())}
}

func (p *planner) diff(at []string, before, after any) {
	if reflect.DeepEqual(before, after) || matches(at, "control_planes/*/count", "workers/*/count", "addons", "charts") {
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
	from, fromFits := inline(before)
	to, toFits := inline(after)
	secretChanged := strings.Contains(to, changedMark)
	change := p.add(live, kindSetting, strings.Join(at, "."), "changed")
	switch {
	case after == spec.Hidden+changedMark:
		return
	case before == nil && after == spec.Hidden:
		change.Detail = "added"
	case !fromFits || !toFits:
		change.Lines = p.bounded(masked{before: before, after: after}.diff())
		if before == nil {
			change.Detail = "added"
		} else if after == nil {
			change.Detail = "removed"
		}
	case before == nil:
		change.Detail = "set to " + to
	case after == nil:
		change.Detail = "removed; it was " + from
	default:
		change.Detail = from + " to " + to
	}
	change.Detail = withSecretNote(change.GetDetail(), secretChanged)
}

// children splits a mapping by key, and a list of pools by name. A missing value is an empty mapping.
func children(at []string, value any) (map[string]any, bool) {
	pools, isList := value.([]any)
	if !isList || !matches(at, "control_planes", "workers") {
		fields, isMap := value.(map[string]any)
		return fields, isMap || value == nil
	}
	byName := map[string]any{}
	for _, pool := range pools {
		fields, _ := pool.(map[string]any)
		name, _ := fields["name"].(string)
		byName[name] = pool
	}
	return byName, true
}

func matches(at []string, patterns ...string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		ok, _ := path.Match(pattern, strings.Join(at, "/")) // The patterns are constants.
		return ok
	})
}

// inline writes a value on one line, and reports whether it is fit for one.
func inline(value any) (text string, fits bool) {
	if word, ok := value.(string); ok && word != "" {
		text = word
	} else {
		var out strings.Builder
		encoder := json.NewEncoder(&out)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(value) // A tree has only the types of JSON.
		text = strings.TrimSpace(out.String())
	}
	return text, len(text) <= maxInlineBytes && !strings.ContainsAny(text, "\n{")
}
