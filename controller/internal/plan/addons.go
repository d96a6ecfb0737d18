package plan

import (
	"reflect"
	"slices"

	"github.com/hkctl/hkctl/controller/internal/catalogue"
	"github.com/hkctl/hkctl/controller/internal/spec"
)

func (p *planner) addons() {
	const kind = "addon"
	for _, name := range spec.AddonNames() {
		had, has := p.old != nil && p.old.AddonEnabled(name), p.wanted.AddonEnabled(name)
		managed := p.wanted.AddonManaged(name)
		switch {
		case has && !had && managed:
			p.add(create, kind, string(name), "install")
		case had && !has && managed && p.old.AddonManaged(name):
			change := p.add(remove, kind, string(name), "uninstall")
			if change.Destructive = catalogue.HoldsData(name); change.Destructive {
				change.Detail = "uninstall, and delete its data"
			}
		case p.old == nil:
		case had && !managed && p.old.AddonManaged(name):
			p.add(live, kind, string(name), "stop managing it, and leave it installed")
		case has != had || !reflect.DeepEqual(p.old.Addons[name], p.wanted.Addons[name]):
			p.add(live, kind, string(name), "its settings change")
		}
	}
	old := p.old
	if old == nil {
		old = &spec.Cluster{}
	}
	byName(p, "chart", old.Charts, p.wanted.Charts, func(c spec.Chart) string { return c.Namespace + "/" + c.Name })
	byName(p, "manifest", old.Manifests, p.wanted.Manifests, func(m spec.Manifest) string { return m.Name })
}

// byName plans a list whose order means nothing.
func byName[T any](p *planner, kind string, old, wanted []T, name func(T) string) {
	find := func(list []T, item T) int {
		return slices.IndexFunc(list, func(other T) bool { return name(other) == name(item) })
	}
	for _, item := range wanted {
		if i := find(old, item); i < 0 {
			p.add(create, kind, name(item), "install")
		} else if !reflect.DeepEqual(old[i], item) {
			p.add(live, kind, name(item), "update")
		}
	}
	for _, item := range old {
		if find(wanted, item) < 0 {
			p.add(remove, kind, name(item), "delete its objects; with --allow-delete, also its volume claims and namespaces")
		}
	}
}
