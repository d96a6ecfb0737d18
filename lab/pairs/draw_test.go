package pairs

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const (
	// mostServers keeps a pair cheap.
	mostServers = 5
	// tries is how often a change is drawn anew before it is given up.
	tries = 25
)

// holdsSomething matches the settings behind which there is something to lose. Half of all draws are of these.
var holdsSomething = regexp.MustCompile(`^pool\.(count|type|location|volumes|floating_ip|backups|delete_protection|server_labels|autoscale)|` +
	`^(delete_protection|manifests|node\.files\.\[\]\.content|charts\.\[\]\.namespace|addon\.enabled|network\.(nat\.type|existing))|load_balancer\.(enabled|type|location)`)

// drawer draws valid cluster files.
type drawer struct {
	*rand.Rand
	t   *testing.T
	top *place
	// dir is where files are validated.
	dir string
}

func newDrawer(t *testing.T, seed uint64, top *place) drawer {
	d := drawer{rand.New(rand.NewPCG(seed, 16)), t, top, t.TempDir()}
	for name, text := range localFiles {
		d.write(name, text)
	}
	return d
}

func (d drawer) write(name, text string) {
	if err := os.WriteFile(filepath.Join(d.dir, name), []byte(text), 0o600); err != nil {
		d.t.Fatal(err)
	}
}

func pick[T any](r *rand.Rand, from []T) T { return from[r.IntN(len(from))] }

func (d drawer) valid(file *value) bool {
	d.write("cluster.yaml", file.file())
	if _, status := offline(d.dir, "validate"); status != 0 {
		return false
	}
	var c clusterFile
	if err := json.Unmarshal([]byte(file.file()), &c); err != nil {
		d.t.Fatalf("%v in %s", err, file)
	}
	return c.worksInTheLab()
}

// fresh returns the least that may stand at a place.
func (d drawer) fresh(at *place) *value {
	switch {
	case at.isSetting():
		return &value{text: pick(d.Rand, choices(at))}
	case at.Items != nil && at.parent != nil && slices.Contains(at.parent.Required, at.path[len(at.path)-1]):
		return &value{items: []*value{d.fresh(at.children[anyItem])}}
	case at.Items != nil:
		return &value{items: []*value{}}
	}
	v := &value{fields: map[string]*value{}}
	required := at.Required
	if at.name == "pool" {
		required = append(slices.Clone(required), "type", "location")
	}
	for _, key := range required {
		v.fields[key] = d.fresh(at.children[key])
	}
	return v
}

// route holds the item or key that was chosen at each list or map, so that a setting's companions go beside it.
type route map[*place]*value

// set gives a setting a value, or with no text a drawn one, and makes whatever must hold it.
func (d drawer) set(file *value, setting *place, text string, chosen route) {
	v, at := file, d.top
	for _, step := range setting.path {
		holder := v
		switch at = at.children[step]; {
		case chosen[at] != nil:
			v = chosen[at]
		case step == anyItem && len(v.items) > 0 && d.IntN(4) > 0:
			v = pick(d.Rand, v.items)
		case step == anyItem:
			v = d.fresh(at)
			holder.items = append(holder.items, v)
		default:
			if step == anyKey {
				keys := lookUp(sampleKeys, at.parent)
				if keys == nil {
					keys = []string{"tier", "team"}
				}
				step = pick(d.Rand, keys)
			}
			if v = holder.fields[step]; v == nil {
				v = d.fresh(at)
				holder.fields[step] = v
			}
		}
		chosen[at] = v
	}
	if v.text = text; text == "" {
		v.text = d.fresh(at).text
	}
}

// add sets a setting and its companions. It may take out one of its siblings, since some exclude each other.
func (d drawer) add(file *value, setting *place, dropSibling bool) {
	chosen := route{}
	d.set(file, setting, "", chosen)
	for _, companion := range companions[setting.name] {
		name, text, _ := strings.Cut(companion, "=")
		for near := setting.parent; near != nil; near = near.parent {
			if i := slices.IndexFunc(near.settings, func(p *place) bool { return p.name == name }); i >= 0 {
				d.set(file, near.settings[i], text, chosen)
				break
			}
		}
	}
	if setting.name == "pool.external" && chosen[setting].text == "true" {
		for _, key := range []string{"type", "location", "count"} {
			delete(chosen[setting.parent].fields, key)
		}
	}
	if !dropSibling {
		return
	}
	var holders []*value
	for at := setting.parent; at.parent != nil; at = at.parent {
		if len(chosen[at].fields) > 1 {
			holders = append(holders, chosen[at])
		}
	}
	if len(holders) > 0 {
		holder := pick(d.Rand, holders)
		if key := pick(d.Rand, slices.Sorted(maps.Keys(holder.fields))); !slices.Contains(setting.path, key) {
			delete(holder.fields, key)
		}
	}
}

// change returns the first valid and different file that an edit makes of a copy, or else the file as it was.
func (d drawer) change(file *value, edit func(next *value, try int)) *value {
	for try := range tries {
		next := file.clone()
		if edit(next, try); next.String() != file.String() && d.valid(next) {
			return next
		}
	}
	return file
}

// with returns the file with a setting, by its name, in any place that has it.
func (d drawer) with(file *value, name string) *value {
	places := slices.DeleteFunc(slices.Clone(d.top.settings), func(p *place) bool { return p.name != name })
	return d.change(file, func(next *value, try int) {
		at := pick(d.Rand, places)
		if at.path[0] == "control_planes" { // Few changes are open to a sole control plane.
			at = pick(d.Rand, places)
		}
		d.add(next, at, try%2 == 1)
	})
}

func (d drawer) names() (names []string) {
	for _, setting := range d.top.settings {
		names = append(names, setting.name)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

func (d drawer) withAny(file *value) *value {
	names := d.names()
	if d.IntN(2) == 0 {
		names = slices.DeleteFunc(names, func(name string) bool { return !holdsSomething.MatchString(name) })
	}
	return d.with(file, pick(d.Rand, names))
}

// withOther changes or removes something that the file has.
func (d drawer) withOther(file *value) *value {
	removes, risky := d.IntN(2) == 0, d.IntN(3) > 0
	return d.change(file, func(next *value, _ int) {
		parts := next.parts(d.top)
		if risky {
			parts = slices.DeleteFunc(parts, func(g given) bool {
				return !slices.ContainsFunc(g.at.settings, func(p *place) bool { return holdsSomething.MatchString(p.name) })
			})
		}
		part := pick(d.Rand, parts)
		for range 2 {
			if part.at.path[0] == "control_planes" || part.at.path[0] == "network" { // Most such changes are refused.
				part = pick(d.Rand, parts)
			}
		}
		if removes {
			part.remove()
		} else if part.at.isSetting() {
			part.text = d.fresh(part.at).text
		}
	})
}

func (d drawer) smallest() *value {
	file := d.fresh(d.top)
	file.fields["control_planes"].items[0].fields["name"].text = quote("cp")
	return file
}

func (d drawer) firstFile() *value {
	file := d.smallest()
	if d.IntN(4) > 0 {
		file = d.change(file, func(next *value, _ int) {
			d.add(next, d.top.children["workers"].children[anyItem].children["count"], false)
		})
	}
	for range 3 + d.IntN(12) {
		file = d.withAny(file)
	}
	return file
}

// secondFile is mostly the first with a few changes, and now and then another file for the same network.
func (d drawer) secondFile(first *value) *value {
	file := first
	if d.IntN(12) == 0 {
		file = d.change(first, func(next *value, _ int) {
			*next = *d.firstFile()
			for _, key := range []string{"network", "control_planes", "os"} {
				if delete(next.fields, key); first.fields[key] != nil {
					next.fields[key] = first.fields[key].clone()
				}
			}
		})
	}
	for range 1 + d.IntN(4) {
		if d.IntN(5) < 2 {
			file = d.withAny(file)
		} else {
			file = d.withOther(file)
		}
	}
	return file
}

// undrawable returns the settings that no valid file can be given.
func (d drawer) undrawable() (names []string) {
	for _, name := range d.names() {
		has := func(file *value) bool {
			return slices.ContainsFunc(file.parts(d.top), func(g given) bool { return g.at.name == name })
		}
		if !slices.ContainsFunc(make([]int, 8), func(int) bool { return has(d.with(d.smallest(), name)) }) {
			names = append(names, name)
		}
	}
	return names
}

func TestEverySettingCanBeDrawn(t *testing.T) {
	t.Parallel()
	for _, name := range newDrawer(t, 1, wholeFile()).undrawable() {
		t.Errorf("no valid file was drawn with %s; give it samples or companions", name)
	}
}

// hkctl refuses a key that it does not know, so no value of this one is valid.
func TestSettingThatCannotBeDrawnIsNamed(t *testing.T) {
	t.Parallel()
	text, _ := offline("", "schema")
	top := placesOf([]byte(strings.Replace(string(text), `"reverse_dns_domain"`, `"new_setting"`, 1)))
	top.settings = slices.Concat(top.children["new_setting"].settings, top.children["os"].settings)
	if got := newDrawer(t, 1, top).undrawable(); !slices.Equal(got, []string{"new_setting"}) {
		t.Errorf("got %v", got)
	}
}

func TestASeedIsAlwaysTheSamePair(t *testing.T) {
	t.Parallel()
	for seed := range uint64(2) {
		if first := drawPair(t, seed).String(); first != drawPair(t, seed).String() || first == drawPair(t, seed+1).String() {
			t.Errorf("seed %d varies, or is like the next:\n%s", seed, first)
		}
	}
}
