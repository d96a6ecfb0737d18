package plan

import (
	"reflect"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/catalogue"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

func (p *planner) addons() {
	const kind = kindAddon
	var before map[spec.AddonName]catalogue.Release
	if p.old != nil {
		before = releasesOf(p.old, p.view.Current())
	}
	after := releasesOf(p.wanted, p.Wanted)
	for _, name := range spec.AddonNames() {
		had, has := p.old != nil && p.old.AddonEnabled(name), p.wanted.AddonEnabled(name)
		managed := p.wanted.AddonManaged(name)
		switch {
		case has && !had && managed:
			p.add(create, kind, string(name), "%s", strings.TrimSpace("install "+after[name].Chart.Version))
		case had && !has && managed && p.old.AddonManaged(name):
			p.add(remove, kind, string(name), "uninstall")
		case p.old == nil:
		case had && !managed && p.old.AddonManaged(name):
			p.add(live, kind, string(name), "stop managing it, and leave it installed")
		default:
			var details []string
			if has && managed {
				details = p.chartChange(name, before[name].Chart.Version, after[name].Chart.Version)
			}
			if has != had || !reflect.DeepEqual(p.old.Addons[name], p.wanted.Addons[name]) {
				details = append(details, "its settings change")
			} else if managed && len(details) == 0 && !reflect.DeepEqual(before[name].Values, after[name].Values) {
				details = append(details, "its values follow the other changes")
			}
			if len(details) > 0 {
				p.add(live, kind, string(name), "%s", strings.Join(details, "; "))
			}
		}
	}
	old := p.old
	if old == nil {
		old = &spec.Cluster{}
	}
	byName(p, "chart", old.Charts, p.wanted.Charts, func(c spec.Chart) (string, string) { return c.Namespace + "/" + c.Name, c.Version })
	byName(p, "manifest", old.Manifests, p.wanted.Manifests, func(m spec.Manifest) (string, string) { return m.Name, "" })
}

// byName plans a list whose order means nothing. An item's version may be empty.
func byName[T any](p *planner, kind string, old, wanted []T, identify func(T) (name, version string)) {
	find := func(list []T, name string) int {
		return slices.IndexFunc(list, func(item T) bool { other, _ := identify(item); return other == name })
	}
	for _, item := range wanted {
		name, version := identify(item)
		i := find(old, name)
		if i < 0 {
			p.add(create, kind, name, "%s", strings.TrimSpace("install "+version))
		} else if _, was := identify(old[i]); was != version {
			p.add(live, kind, name, "update from %s to %s", was, version)
		} else if !reflect.DeepEqual(old[i], item) {
			p.add(live, kind, name, "update")
		}
	}
	for _, item := range old {
		if name, _ := identify(item); find(wanted, name) < 0 {
			p.add(remove, kind, name, "delete its objects")
		}
	}
}
