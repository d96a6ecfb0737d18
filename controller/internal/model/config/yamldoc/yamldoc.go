// Package yamldoc reads a YAML file as people really save it into a plain tree
// that keeps each value's spelling and line. Anchors and merge keys are already
// applied, within limits that refuse a hostile file quickly.
package yamldoc

import (
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Kind is the shape of a value.
type Kind int

// The shapes.
const (
	Null Kind = iota
	Scalar
	List
	Mapping
)

// String names the shape for a message.
func (k Kind) String() string {
	return [...]string{"nothing", "a single value", "a list", "a mapping"}[k]
}

// Node is one value.
type Node struct {
	Kind Kind
	Line int
	// Text is a scalar as it was spelled, less its quotes.
	Text string
	// Quoted is set for a scalar that is text whatever it looks like.
	Quoted bool
	// Anchored is set if an anchor is defined on the value or inside it.
	Anchored bool
	Items    []*Node
	Fields   []Field
}

// Field is one entry of a mapping.
type Field struct {
	Key   string
	Line  int
	Value *Node
}

// Get returns the value of a key, or nil. It may be called on nil.
func (n *Node) Get(key string) *Node {
	if n == nil {
		return nil
	}
	for _, f := range n.Fields {
		if f.Key == key {
			return f.Value
		}
	}
	return nil
}

// Given reports whether there is a value. It may be called on nil.
func (n *Node) Given() bool { return n != nil && n.Kind != Null }

// Parse reads a file that holds one document; an empty one is Null. The tree is
// nil if the file cannot be read. Duplicate keys are reported, and the first is kept.
func Parse(data []byte) (*Node, finding.List) {
	if len(data) > MaxSize {
		return nil, finding.List{finding.FileTooLarge.Newf("the file is over the size limit of %d MiB", MaxSize>>20)}
	}
	return ParseAnySize(data)
}

// ParseAnySize is Parse for a caller that has its own limit.
func ParseAnySize(data []byte) (*Node, finding.List) {
	documents, found := ParseAll(data)
	switch {
	case documents == nil:
		return nil, found
	case len(documents) == 0:
		return &Node{Line: 1}, found
	case len(documents) > 1:
		f := finding.FileSyntax.Newf("a second YAML document starts here")
		f.Line, f.Fix = uint32(documents[1].Line), "Remove the `---` above this line, or keep one document in each file."
		return nil, append(found, f)
	default:
		return documents[0], found
	}
}

// ParseAll reads every document that is not empty. The result is nil if the file cannot be read.
func ParseAll(data []byte) ([]*Node, finding.List) {
	text, problem := Text(data)
	if problem != nil {
		return nil, finding.List{problem}
	}
	text = joinSurrogates(blankLine.ReplaceAllString(text, ""))
	b := builder{open: map[*yaml.Node]bool{}, values: maxValues + len(text)/8, bytes: maxBytes + len(text)}
	documents := []*Node{}
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var raw yaml.Node
		err := decoder.Decode(&raw)
		if errors.Is(err, io.EOF) {
			return documents, b.found
		}
		if err != nil {
			return nil, append(b.found, syntaxError(text, err))
		}
		for _, content := range raw.Content {
			if root := b.build(content, "", 0); b.failed {
				return nil, b.found
			} else if root.Given() {
				documents = append(documents, root)
			}
		}
	}
}

// blankLine is a line that looks empty, but has a tab that YAML would refuse as indentation.
var blankLine = regexp.MustCompile(`(?m)^ *\t[ \t]*$`)

var startsAsJSON = regexp.MustCompile(`^\s*(//.*\s*)*(\[\s*)?\{\s*("|//)`)

// jsonError words the mistake of a file that was written as JSON. It is nil for any other.
func jsonError(text string) *hkctlv1.Finding {
	if !startsAsJSON.MatchString(text) {
		return nil
	}
	syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(text), new(json.RawMessage)))
	if !ok {
		return nil
	}
	f := finding.FileSyntax.Newf("not valid JSON: %v", syntax)
	f.Line = uint32(1 + strings.Count(strings.TrimRight(text[:min(int(syntax.Offset), len(text))], "\n"), "\n"))
	f.Fix = "Check the commas, quotes and brackets on this line and the one before it. JSON has no comments."
	return f
}

func syntaxError(text string, err error) *hkctlv1.Finding {
	load, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return finding.FileSyntax.Newf("not valid YAML: %v", err)
	}
	if strings.Contains(load.Message, "max depth") {
		f := tooDeep()
		f.Line = uint32(load.Mark.Line)
		return f
	}
	if f := jsonError(text); f != nil {
		return f
	}
	lines := strings.Split(strings.TrimRight(text, "\n"), "\n")
	line := load.Mark.Line
	// An unclosed quote or bracket, or a key with no colon, is noticed later than it is made.
	opened := strings.Contains(load.ContextMsg, "quoted") || strings.Contains(load.ContextMsg, "flow") || strings.Contains(load.ContextMsg, "simple key")
	if opened && load.ContextMark.Line > 0 {
		line = load.ContextMark.Line
	}
	if line == 0 {
		line = 1 + strings.Count(text[:min(load.Mark.Index, len(text))], "\n")
	}
	line = min(line, len(lines))
	f := finding.FileSyntax.Newf("not valid YAML: %s", strings.TrimSpace(load.Message+" "+load.ContextMsg))
	f.Line = uint32(line)
	source := lines[line-1]
	switch indent := source[:len(source)-len(strings.TrimLeft(source, " \t\u00a0"))]; {
	case strings.Contains(indent, "\t"):
		f.Fix = "This line is indented with a tab. Indent with spaces."
	case strings.Contains(source+lines[max(line-2, 0)], "\u00a0"):
		f.Fix = "This line or the one before it has a no-break space, as text copied from a web page can. Use plain spaces."
	case strings.HasPrefix(source, "<<<<<<<"), strings.HasPrefix(source, "======="), strings.HasPrefix(source, ">>>>>>>"):
		f.Fix = "Resolve the merge conflict."
	case strings.HasPrefix(source, "```"):
		f.Fix = "Remove the Markdown fence."
	}
	return f
}
