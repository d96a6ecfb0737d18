package pairs

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/hkctl/hkctl/controller/cli"
)

// schema is the part of JSON Schema that `hkctl schema` uses.
type schema struct {
	Ref         string `json:"$ref"`
	Type        []string
	Enum        []json.RawMessage
	Default     json.RawMessage
	AllOf       []*schema
	Items       *schema
	Required    []string
	Properties  map[string]*schema
	Additional  *schema `json:"additionalProperties"`
	Definitions map[string]*schema
}

// UnmarshalJSON reads the schema false, which allows nothing, as one with no type.
func (s *schema) UnmarshalJSON(data []byte) error {
	type plain schema
	if string(data) == "false" {
		return nil
	}
	return json.Unmarshal(data, (*plain)(s))
}

// Steps that are not a property's name.
const (
	anyItem = "[]"
	anyKey  = "*"
)

// place is a place in the cluster file: a setting, or what holds settings.
type place struct {
	*schema
	// path leads to it from the top, such as workers.[].node.swap.
	path []string
	// name leaves out the way to a shared definition: node.swap.
	name     string
	parent   *place
	children map[string]*place
	// settings lists those at and below it.
	settings []*place
}

func (p *place) isSetting() bool { return len(p.children) == 0 }

func (p *place) String() string { return strings.Join(p.path, ".") }

func expand(s *schema, definitions map[string]*schema, steps []string, name string) *place {
	if len(s.AllOf) > 0 {
		name = path.Base(s.AllOf[0].Ref)
		s = definitions[name]
	}
	p := &place{schema: s, path: steps, name: name, children: map[string]*place{}}
	below := maps.Clone(s.Properties)
	switch {
	case s.Properties["env"] != nil: // A secret is one value.
		below = nil
	case s.Items != nil:
		below = map[string]*schema{anyItem: s.Items}
	case s.Additional != nil && len(s.Additional.Type)+len(s.Additional.AllOf)+len(s.Additional.Enum) > 0:
		below = map[string]*schema{anyKey: s.Additional}
	}
	if len(below) == 0 {
		p.settings = []*place{p}
	}
	for _, step := range slices.Sorted(maps.Keys(below)) {
		p.children[step] = expand(below[step], definitions, append(slices.Clone(steps), step), strings.TrimPrefix(name+"."+step, "."))
		p.children[step].parent = p
		p.settings = append(p.settings, p.children[step].settings...)
	}
	return p
}

// offline runs a command that needs no lab.
func offline(dir string, args ...string) (stdout []byte, status int) {
	var out bytes.Buffer
	status = cli.Main(context.Background(), cli.Environment{
		Args: args, Dir: dir, Stdout: &out, Stderr: &out, LookupEnv: func(string) (string, bool) { return "", false },
	})
	return out.Bytes(), status
}

func placesOf(text []byte) *place {
	var s schema
	if err := json.Unmarshal(text, &s); err != nil {
		panic(err)
	}
	return expand(&s, s.Definitions, nil, "")
}

// wholeFile is the top of the schema that hkctl prints.
var wholeFile = sync.OnceValue(func() *place {
	text, _ := offline("", "schema")
	return placesOf(text)
})
