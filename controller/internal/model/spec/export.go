package spec

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/sensitive"
)

// helmValues is the values of one add-on or chart.
type helmValues struct {
	// key is the same in two revisions, and path is that of the cluster file.
	key, path string
	plain     *Values
	secret    *SecretValues
}

// helmValues yields those of each add-on and chart, to be changed in place.
func (c *Cluster) helmValues() iter.Seq[helmValues] {
	return func(yield func(helmValues) bool) {
		for _, name := range slices.Sorted(maps.Keys(c.Addons)) {
			addon, at := c.Addons[name], "addons."+string(name)
			more := yield(helmValues{at, at, &addon.Values, &addon.SecretValues})
			if c.Addons[name] = addon; !more {
				return
			}
		}
		for i := range c.Charts {
			chart := &c.Charts[i]
			if !yield(helmValues{chart.Namespace + "/" + chart.Name, fmt.Sprintf("charts[%d]", i), &chart.Values, &chart.SecretValues}) {
				return
			}
		}
	}
}

// guessedSecret is a plain value that looks like a secret, and that `secret_values` could give.
type guessedSecret struct {
	keys  []string
	value string
}

func (g guessedSecret) dotted() string {
	var escaped []string
	for _, key := range g.keys {
		escaped = append(escaped, strings.ReplaceAll(key, ".", `\.`))
	}
	return strings.Join(escaped, ".")
}

func guessedSecrets(tree Values) (all []guessedSecret) {
	hasNoPath := func(key string) bool { return key == "" || strings.Contains(key, `\`) }
	for _, found := range sensitive.Find(tree) {
		text, isText := found.Value.(string)
		// A secret of one line loses the space around it when it is read.
		trimmed := strings.TrimSpace(text)
		readsBack := trimmed == text || strings.Contains(trimmed, "\n")
		if isText && readsBack && found.Keys != nil && !slices.ContainsFunc(found.Keys, hasNoPath) {
			all = append(all, guessedSecret{found.Keys, text})
		}
	}
	return all
}

// without returns nil for a tree that had nothing else.
func (v Values) without(keys []string) Values {
	if nested, _ := v[keys[0]].(map[string]any); len(keys) == 1 || Values(nested).without(keys[1:]) == nil {
		delete(v, keys[0])
	}
	if len(v) == 0 {
		return nil
	}
	return v
}

func (v Values) with(keys []string, value string) Values {
	if v == nil {
		v = Values{}
	}
	if len(keys) == 1 {
		v[keys[0]] = value
	} else {
		nested, _ := v[keys[0]].(map[string]any)
		v[keys[0]] = map[string]any(Values(nested).with(keys[1:], value))
	}
	return v
}

// ReferToSecrets hides every secret, and makes one of each Helm value that looks like one.
// A file that is written from the result has references in their place.
func (c *Cluster) ReferToSecrets() {
	for values := range c.helmValues() {
		for _, guessed := range guessedSecrets(*values.plain) {
			if *values.plain = values.plain.without(guessed.keys); *values.secret == nil {
				*values.secret = SecretValues{}
			}
			(*values.secret)[guessed.dotted()] = cmp.Or((*values.secret)[guessed.dotted()], Literal(Hidden))
		}
	}
	c.MapSecrets(func(_ string, s Secret) Secret { return s.WithValue(Hidden) })
}

// DropHidden removes each text that has Hidden for a value and is no secret, and returns their paths.
// A manifest, file or module then refers to a local file.
func (c *Cluster) DropHidden() (paths []string) {
	c.eachHidden(func(at string, drop func()) { drop(); paths = append(paths, at) })
	slices.Sort(paths)
	return paths
}

// HiddenPaths returns the paths that DropHidden would.
func (c *Cluster) HiddenPaths() (paths []string) {
	c.eachHidden(func(at string, _ func()) { paths = append(paths, at) })
	slices.Sort(paths)
	return paths
}

type hiddenVisitor func(at string, drop func())

func (c *Cluster) eachHidden(visit hiddenVisitor) {
	drop := func(at string, text, source *string, otherwise string) {
		if *text == Hidden {
			visit(at, func() { *text, *source = "", cmp.Or(*source, otherwise) })
		}
	}
	for i := range c.Manifests {
		m := &c.Manifests[i]
		drop(fmt.Sprintf("manifests[%d].content", i), &m.Content, &m.Path, path.Join("manifests", m.Name+".yaml"))
	}
	for at, node := range c.Nodes() {
		for i := range node.Files {
			f := &node.Files[i]
			drop(fmt.Sprintf("%s.files[%d].content", at, i), &f.Content, &f.Source, path.Join("files", f.Path))
		}
		for i := range node.SELinux.Modules {
			m := &node.SELinux.Modules[i]
			drop(fmt.Sprintf("%s.selinux.modules[%d].content", at, i), &m.Content, &m.Source, m.Name+".cil")
		}
		for key, hooks := range map[string]*[]string{"before_k3s": &node.Hooks.BeforeK3s, "after_k3s": &node.Hooks.AfterK3s} {
			if slices.Contains(*hooks, Hidden) {
				visit(at+".hooks."+key, func() { *hooks = nil })
			}
		}
	}
	for values := range c.helmValues() {
		visit.value(values.path+".values", map[string]any(*values.plain), nil)
	}
	for at, args := range c.arguments() {
		if slices.ContainsFunc(*args, isHiddenArgument) {
			visit(at, func() { *args = slices.DeleteFunc(*args, isHiddenArgument) })
		}
	}
	for at, pool := range c.PoolsByPath() {
		for key, value := range pool.Annotations {
			if sensitive.StandsIn(value) {
				visit(at+".annotations."+key, func() { delete(pool.Annotations, key) })
			}
		}
	}
	for at, config := range c.k3sConfigs() {
		for key, value := range config {
			if slices.ContainsFunc(value.Items, sensitive.StandsIn) {
				visit(at+"."+key, func() { delete(config, key) })
			}
		}
	}
}

func isHiddenArgument(argument string) bool {
	return sensitive.StandsIn(argument) || strings.HasSuffix(argument, "="+Hidden)
}

func (visit hiddenVisitor) value(at string, value any, blank func()) {
	switch v := value.(type) {
	case map[string]any:
		for key, item := range v {
			visit.value(at+"."+key, item, func() { v[key] = "" })
		}
	case []any:
		for i, item := range v {
			visit.value(fmt.Sprintf("%s[%d]", at, i), item, func() { v[i] = "" })
		}
	case string:
		if sensitive.StandsIn(v) {
			visit(at, blank)
		}
	}
}

// KeepPlainValues moves back each Helm value that an export made a secret of, if it has not changed since.
// A hidden one counts as unchanged.
func (c *Cluster) KeepPlainValues(before *Cluster) {
	guessed := map[string][]guessedSecret{}
	for _, chart := range before.Charts {
		guessed[chart.Namespace+"/"+chart.Name] = guessedSecrets(chart.Values)
	}
	for name, addon := range before.Addons {
		guessed["addons."+string(name)] = guessedSecrets(addon.Values)
	}
	for values := range c.helmValues() {
		for _, was := range guessed[values.key] {
			if now := (*values.secret)[was.dotted()].value; now == was.value || now == Hidden {
				*values.plain = values.plain.with(was.keys, was.value)
				if delete(*values.secret, was.dotted()); len(*values.secret) == 0 {
					*values.secret = nil
				}
			}
		}
	}
}
