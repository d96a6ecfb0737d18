package setting

import (
	"iter"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/config/yamldoc"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
)

// Value is a setting, which may be absent. Reading one that is malformed or
// unknown records an error and gives the zero value, so a conversion can go on.
type Value struct {
	source *Source
	node   *yamldoc.Node
	// path is for people; name is for the table.
	path, name string
	line       int
}

// Path is where the value is in its file.
func (v Value) Path() string { return v.path }

// Given reports whether there is a value other than null.
func (v Value) Given() bool { return v.node.Given() }

// Null reports whether the setting was written, and is null.
func (v Value) Null() bool { return v.node != nil && !v.Given() }

// Is reports whether the value has a shape.
func (v Value) Is(kind yamldoc.Kind) bool { return v.node != nil && v.node.Kind == kind }

// Known reports whether the value could be worked out.
func (v Value) Known() bool { _, gap := v.source.Gaps[v.node]; return !gap }

// Set reports whether the value is given and not empty.
func (v Value) Set() bool { return v.Given() && !v.empty() }

func (v Value) empty() bool {
	return v.Known() && strings.TrimSpace(v.node.Text) == "" && len(v.node.Items)+len(v.node.Fields) == 0
}

// Or is the value if it is given, and otherwise the other.
func (v Value) Or(other Value) Value {
	if v.Given() {
		return v
	}
	return other
}

// As makes the table know the value's keys by another prefix, for a shape that occurs in several places.
func (v Value) As(name string) Value {
	v.name, v.source.renamed[v.node] = name, name
	return v
}

// Skip marks the value as dealt with, whole.
func (v Value) Skip() Value {
	v.source.used[v.node] = true
	return v
}

// Get returns the first of several spellings of a key that is given. A dotted key goes down several levels.
func (v Value) Get(keys ...string) Value {
	var found Value
	for i, key := range keys {
		next := v
		for part := range strings.SplitSeq(key, ".") {
			next = next.field(part)
		}
		if i == 0 || !found.Given() && next.node != nil {
			found = next
		}
	}
	return found
}

func (v Value) field(key string) Value {
	if v.open(yamldoc.Mapping) {
		for _, f := range v.node.Fields {
			if f.Key == key {
				return v.child(f)
			}
		}
	}
	return v.child(yamldoc.Field{Key: key, Line: v.line})
}

func (v Value) child(f yamldoc.Field) Value {
	child := Value{v.source, f.Value, yamldoc.Join(v.path, f.Key), yamldoc.Join(v.name, f.Key), f.Line}
	v.source.asked[child.name] = true
	return child
}

func (v Value) children() []Value {
	var all []Value
	for i, item := range v.node.Items {
		all = append(all, Value{v.source, item, yamldoc.Index(v.path, i), v.name, item.Line})
	}
	for _, f := range v.node.Fields {
		all = append(all, Value{v.source, f.Value, yamldoc.Join(v.path, f.Key), yamldoc.Join(v.name, f.Key), f.Line})
	}
	return all
}

// open reports whether the value can be read in a shape.
func (v Value) open(want yamldoc.Kind) bool {
	if !v.Given() {
		return false
	}
	if gap, unknown := v.source.Gaps[v.node]; unknown {
		v.Skip().Note(finding.ImportUnresolved, "%s is needed, but %s", v.path, gap.Cause).Fix = gap.Fix
		return false
	}
	if v.node.Kind != want {
		if v.Skip(); !v.empty() {
			v.Note(finding.ImportInvalid, "%s must be %s, and is %s", v.path, want, v.node.Kind)
		}
		return false
	}
	v.source.opened[v.node] = true
	return true
}

// Items lists the items of a list that are not null.
func (v Value) Items() []Value {
	var items []Value
	if v.open(yamldoc.List) {
		for _, item := range v.children() {
			if item.Given() {
				items = append(items, item)
			}
		}
	}
	return items
}

// Fields yields the entries of a mapping that are not null, in order.
func (v Value) Fields() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		if !v.open(yamldoc.Mapping) {
			return
		}
		for _, f := range v.node.Fields {
			if f.Value.Given() && !yield(f.Key, v.child(f)) {
				return
			}
		}
	}
}
