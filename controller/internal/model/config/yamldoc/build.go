package yamldoc

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v4"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Limits on a tree with its aliases expanded. Real files stay far below them.
const (
	maxDepth  = 64
	maxValues = 200_000
	maxBytes  = 8 << 20
)

// builder copies the parser's tree, spending a budget on each value that it copies.
type builder struct {
	open          map[*yaml.Node]bool
	values, bytes int
	failed        bool
	found         finding.List
}

const endlessAliasFix = "Remove the alias."

// Unbounded reports whether a finding is about a text that could exhaust a parser with no limits of its own.
func Unbounded(f *hkctlv1.Finding) bool {
	return finding.FileTooLarge.Is(f) || f.GetFix() == endlessAliasFix
}

func tooDeep() *hkctlv1.Finding {
	f := finding.FileTooLarge.Newf("values are nested over the limit of %d levels", maxDepth)
	f.Fix = "Nest them less deeply."
	return f
}

func (b *builder) report(line int, path string, f *hkctlv1.Finding) {
	f.Line, f.Path = uint32(line), path
	b.found = append(b.found, f)
}

func (b *builder) fail(line int, f *hkctlv1.Finding) *Node {
	if !b.failed {
		b.report(line, "", f)
	}
	b.failed = true
	return &Node{}
}

func (b *builder) build(raw *yaml.Node, path string, depth int) *Node {
	b.values--
	b.bytes -= len(raw.Value) + len(path)/16
	switch {
	case b.failed:
		return &Node{}
	case depth > maxDepth:
		return b.fail(raw.Line, tooDeep())
	case b.values < 0 || b.bytes < 0:
		f := finding.FileTooLarge.Newf("the file is too large once its aliases are expanded")
		f.Fix = "Do not nest aliases within aliases."
		return b.fail(raw.Line, f)
	}
	n := &Node{Line: raw.Line, Anchored: raw.Anchor != ""}
	switch raw.Kind {
	case yaml.AliasNode:
		return b.alias(raw, path, depth)
	case yaml.SequenceNode:
		n.Kind = List
		for i, item := range raw.Content {
			n.Items = append(n.Items, b.build(item, Index(path, i), depth+1))
			n.Anchored = n.Anchored || n.Items[i].Anchored
		}
	case yaml.MappingNode:
		n.Kind = Mapping
		b.fields(n, raw, path, depth)
	default:
		b.scalar(n, raw, path)
	}
	return n
}

func (b *builder) alias(raw *yaml.Node, path string, depth int) *Node {
	if b.open[raw.Alias] {
		f := finding.FileSyntax.Newf("the alias *%s is inside its own anchor", raw.Value)
		f.Fix = endlessAliasFix
		return b.fail(raw.Line, f)
	}
	b.open[raw.Alias] = true
	defer delete(b.open, raw.Alias)
	reported := len(b.found)
	n := b.build(raw.Alias, path, depth)
	if !b.failed {
		b.found = b.found[:reported] // They were reported at the anchor.
	}
	return n
}

func (b *builder) scalar(n *Node, raw *yaml.Node, path string) {
	tagged := raw.Style&yaml.TaggedStyle != 0
	if tagged && !strings.HasPrefix(raw.Tag, "!!") {
		f := finding.FileSyntax.Newf("the YAML tag %s is not supported", Quote(raw.Tag))
		f.Fix = "Remove the tag, or put the whole value in quotes."
		b.report(raw.Line, path, f)
	}
	n.Text = raw.Value
	n.Quoted = raw.Style&^yaml.TaggedStyle != 0 || tagged && raw.Tag == "!!str"
	if n.Quoted || raw.ShortTag() != "!!null" {
		n.Kind = Scalar
	}
}

func (b *builder) fields(n *Node, raw *yaml.Node, path string, depth int) {
	var merged []Field
	lines := map[string]int{}
	for i := 0; i+1 < len(raw.Content) && !b.failed; i += 2 {
		key, line := b.build(raw.Content[i], path, depth+1), raw.Content[i].Line
		if key.Kind == List || key.Kind == Mapping {
			f := finding.FileSyntax.Newf("a key must be a single value, and this is %s", key.Kind)
			f.Fix = "If this is a {{ template }}, fill it in. Otherwise put it in quotes."
			b.report(line, path, f)
			continue
		}
		if key.Text == "<<" && !key.Quoted {
			merged = append(merged, b.merged(raw.Content[i+1], path, depth)...)
			continue
		}
		value := b.build(raw.Content[i+1], Join(path, key.Text), depth+1)
		if first, twice := lines[key.Text]; twice {
			b.report(line, Join(path, key.Text), finding.FileKeyDuplicate.Newf("duplicate key %s; it is also on line %d", Quote(key.Text), first))
			continue
		}
		lines[key.Text] = line
		n.Anchored = n.Anchored || value.Anchored
		n.Fields = append(n.Fields, Field{Key: key.Text, Line: line, Value: value})
	}
	for _, f := range merged {
		if _, overridden := lines[f.Key]; !overridden {
			lines[f.Key] = f.Line
			n.Fields = append(n.Fields, f)
		}
	}
}

func (b *builder) merged(raw *yaml.Node, path string, depth int) []Field {
	sources := []*Node{b.build(raw, path, depth+1)}
	if sources[0].Kind == List {
		sources = sources[0].Items
	}
	var fields []Field
	for _, source := range sources {
		if source.Kind != Mapping && !b.failed {
			f := finding.FileSyntax.Newf("<< merges mappings, and this is %s", source.Kind)
			f.Fix = "Point it at the anchor of a mapping."
			b.report(raw.Line, path, f)
		}
		fields = append(fields, source.Fields...)
	}
	return fields
}

// Join is the path of a key. Control characters are escaped, since paths are printed.
func Join(path, key string) string {
	if len(key) > 320 || strings.ContainsFunc(key, func(r rune) bool { return !unicode.IsPrint(r) }) {
		key = strconv.Quote(key[:min(len(key), 320)])
	}
	if path == "" {
		return key
	}
	return path + "." + key
}

// Index is the path of a list's item.
func Index(path string, i int) string { return fmt.Sprintf("%s[%d]", path, i) }
