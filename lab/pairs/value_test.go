package pairs

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// value is a cluster file or a part of one: a mapping, a list, or else a setting's JSON.
type value struct {
	fields map[string]*value
	items  []*value
	text   string
}

func (v *value) clone() *value {
	c := &value{text: v.text, fields: maps.Clone(v.fields), items: slices.Clone(v.items)}
	for key, field := range c.fields {
		c.fields[key] = field.clone()
	}
	for i, item := range c.items {
		c.items[i] = item.clone()
	}
	return c
}

// String is JSON, which is YAML too.
func (v *value) String() string { return v.join(" ", "") }

// file has a line for each key at the top.
func (v *value) file() string { return v.join("\n", "\n") + "\n" }

func (v *value) join(between, around string) string {
	var parts []string
	switch {
	case v.fields != nil:
		for _, key := range slices.Sorted(maps.Keys(v.fields)) {
			parts = append(parts, quote(key)+": "+v.fields[key].String())
		}
		return "{" + around + strings.Join(parts, ","+between) + around + "}"
	case v.items != nil:
		for _, item := range v.items {
			parts = append(parts, item.String())
		}
		return "[" + strings.Join(parts, ", ") + "]"
	}
	return v.text
}

func quote(text string) string {
	data, _ := json.Marshal(text) // Every string has a JSON form.
	return string(data)
}

// given is a part of a file, with the way to take it out.
type given struct {
	*value
	at     *place
	remove func()
}

// parts lists all that is below a value, which is at a place.
func (v *value) parts(at *place) (all []given) {
	for _, key := range slices.Sorted(maps.Keys(v.fields)) {
		child := at.children[key]
		if child == nil {
			child = at.children[anyKey]
		}
		all = append(append(all, given{v.fields[key], child, func() { delete(v.fields, key) }}), v.fields[key].parts(child)...)
	}
	for i, item := range v.items {
		child := at.children[anyItem]
		all = append(append(all, given{item, child, func() { v.items = slices.Delete(v.items, i, i+1) }}), item.parts(child)...)
	}
	return all
}
