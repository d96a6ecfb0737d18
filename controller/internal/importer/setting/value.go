package setting

import (
	"iter"
	"net/netip"
	"regexp"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/config/yamldoc"
	"github.com/hkctl/hkctl/controller/internal/finding"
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

// Text is the value as it was written.
func (v Value) Text() string {
	if !v.open(yamldoc.Scalar) {
		return ""
	}
	return v.Skip().node.Text
}

var placeholder = regexp.MustCompile(`<[^<>]+>|\{\{.*\}\}`)

// Word is a name, address or number. Unlike Text, it is trimmed and cannot hold a placeholder.
func (v Value) Word() string {
	complete := true
	word := variable.ReplaceAllStringFunc(strings.TrimSpace(v.Text()), func(reference string) string {
		name := strings.Trim(reference, "${}")
		value, ok := v.source.Vars[name]
		if complete = complete && ok; !ok {
			v.Note(finding.ImportUnresolved, "%s is needed, but %s was never filled in", v.path, reference).Fix = "Pass --var " + name + "=VALUE, or write the value in its place."
		}
		return value
	})
	if left := placeholder.FindString(word); left != "" {
		v.Note(finding.ImportUnresolved, "%s is needed, but %s was never filled in", v.path, yamldoc.Quote(left)).Fix = "Write the value in its place."
		complete = false
	}
	if !complete {
		return ""
	}
	return word
}

// Lower is Word in lower case.
func (v Value) Lower() string { return strings.ToLower(v.Word()) }

// Texts lists the texts of a list that are not empty. One text counts as a list of one.
func (v Value) Texts() []string { return each(v, Value.Text) }

// Words is Texts for words.
func (v Value) Words() []string { return each(v, Value.Word) }

func each(v Value, read func(Value) string) []string {
	items := []Value{v}
	if v.Is(yamldoc.List) {
		items = v.Items()
	}
	var all []string
	for _, item := range items {
		if text := read(item); strings.TrimSpace(text) != "" {
			all = append(all, text)
		}
	}
	return all
}

// Bool is a switch, or the other tool's default for it.
func (v Value) Bool(byDefault bool) bool {
	word := v.Word()
	on, ok := (&yamldoc.Node{Text: word}).Bool()
	if !ok && word != "" {
		v.Note(finding.ImportInvalid, "%s is %s, not true or false", v.path, yamldoc.Quote(word))
	}
	return on || !ok && byDefault
}

// Int is a whole number, or the other tool's default for it.
func (v Value) Int(byDefault int) int {
	word := v.Word()
	n, ok := (&yamldoc.Node{Text: word}).Int()
	if ok {
		return n
	}
	if word != "" {
		v.Note(finding.ImportInvalid, "%s is %s, not a whole number", v.path, yamldoc.Quote(word))
	}
	return byDefault
}

// Parse reads a word, if there is one, into one of the spec's own types.
func (v Value) Parse(into interface{ UnmarshalText([]byte) error }) {
	if word := v.Word(); word != "" && into.UnmarshalText([]byte(word)) != nil {
		v.Note(finding.ImportInvalid, "%s is %s, which is not valid there", v.path, yamldoc.Quote(word))
	}
}

// Prefixes reads a list of ranges and addresses. The result is never nil.
func (v Value) Prefixes() []netip.Prefix {
	all := []netip.Prefix{}
	for _, word := range v.Words() {
		prefix, err := netip.ParsePrefix(word)
		if addr, addrErr := netip.ParseAddr(word); addrErr == nil {
			prefix, err = addr.Prefix(addr.BitLen())
		}
		if err != nil {
			v.Note(finding.ImportInvalid, "%s holds %s, which is not an address range", v.path, yamldoc.Quote(word)).Fix = "Write the address itself, such as 203.0.113.7/32."
			continue
		}
		all = append(all, prefix.Masked())
	}
	return all
}

// Prefix reads one range, or gives the zero one.
func (v Value) Prefix() netip.Prefix { return append(v.Prefixes(), netip.Prefix{})[0] }

// JSON is the whole value in the types of encoding/json.
func (v Value) JSON() any {
	if !v.Given() || !v.open(v.node.Kind) {
		return nil
	}
	for _, child := range v.children() {
		child.JSON() // Reports a part that is unknown.
	}
	return v.Skip().node.JSON()
}

// Document reads YAML that another setting gave. Its keys are swept like the file's own.
func (v Value) Document(text string) Value {
	if !v.Given() {
		return v
	}
	tree, found := yamldoc.Parse([]byte(text))
	if tree == nil {
		v.Note(finding.ImportInvalid, "%s: line %d of its text: %s", v.path, found[0].GetLine(), found[0].GetMessage())
		tree = &yamldoc.Node{}
	} else if len(found) > 0 {
		v.Note(finding.ImportMended, "%s: line %d of its text: %s; the first was used", v.path, found[0].GetLine(), found[0].GetMessage())
	}
	relocate(tree, v.line)
	*v.node = *tree
	delete(v.source.used, v.node)
	return v
}

// YAML is the value itself or, if it is text, the YAML in that text.
func (v Value) YAML() Value {
	if !v.Is(yamldoc.Scalar) {
		return v
	}
	return v.Document(v.Text())
}

func relocate(n *yamldoc.Node, line int) {
	n.Line = line
	for _, item := range n.Items {
		relocate(item, line)
	}
	for i := range n.Fields {
		n.Fields[i].Line = line
		relocate(n.Fields[i].Value, line)
	}
}
