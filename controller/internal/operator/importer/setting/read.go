package setting

import (
	"net/netip"
	"regexp"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/config/yamldoc"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
)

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
