package terraform

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/hkctl/hkctl/controller/internal/model/config/yamldoc"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/setting"
)

// Call is one module block.
type Call struct {
	Name, File string
	Folder     *Folder
	block      *hclsyntax.Block
}

// Has reports whether the call has an argument.
func (c *Call) Has(argument string) bool { return c.block.Body.Attributes[argument] != nil }

// Literal is an argument that is plain text, such as source or version, or nothing.
func (c *Call) Literal(argument string) string {
	if c.Has(argument) {
		if v := c.Folder.evaluate(c.block.Body.Attributes[argument].Expr).value; v.IsKnown() && !v.IsNull() && v.Type() == cty.String {
			return v.AsString()
		}
	}
	return ""
}

// Enter loads the module that the call names, with the call's arguments as its variables. It is nil unless the module is local.
func (c *Call) Enter() (*Folder, error) {
	source := c.Literal("source")
	if !strings.HasPrefix(source, "./") && !strings.HasPrefix(source, "../") {
		return nil, nil
	}
	inner, err := load(filepath.Join(c.Folder.Dir, source), "", c.Folder.run)
	if err != nil {
		return nil, err
	}
	for name, attribute := range c.block.Body.Attributes {
		inner.assigned[name] = func() result { return c.Folder.evaluate(attribute.Expr) }
	}
	return inner, nil
}

// Settings evaluates the call's arguments, less Terraform's own. Those that the table says
// are not needed stay unevaluated, so that an SSH key is never even read.
func (c *Call) Settings(table setting.Table) (*setting.Source, error) {
	source := &setting.Source{
		File: c.File, Table: table, Gaps: map[*yamldoc.Node]setting.Gap{},
		Tree: &yamldoc.Node{Kind: yamldoc.Mapping, Line: c.block.TypeRange.Start.Line},
	}
	source.Declare(c.Folder.run.names...)
	inOrder := slices.SortedFunc(maps.Values(c.block.Body.Attributes), func(a, b *hclsyntax.Attribute) int {
		return cmp.Or(cmp.Compare(a.NameRange.Start.Byte, b.NameRange.Start.Byte), cmp.Compare(a.Name, b.Name))
	})
	for _, a := range inOrder {
		if slices.Contains([]string{"source", "version", "providers", "depends_on"}, a.Name) {
			continue
		}
		found := result{value: cty.DynamicVal}
		if table[a.Name].Outcome != setting.NotNeeded || strings.HasSuffix(a.Name, "token") {
			found = c.Folder.evaluate(a.Expr)
		}
		if secretName.MatchString(a.Name) {
			c.Folder.run.remember(a.Name, found.value)
		}
		line := a.NameRange.Start.Line
		source.Tree.Fields = append(source.Tree.Fields, yamldoc.Field{Key: a.Name, Line: line, Value: tree(source, found, a.Expr, line)})
	}
	return source, c.Err()
}

// Err reports whether evaluation was given up as a runaway.
func (c *Call) Err() error { return c.Folder.run.meter.err }

// Secrets gives the name of each secret that evaluation has met, by its value.
func (c *Call) Secrets() map[string]string { return c.Folder.run.secrets }

// Dir is where Terraform would run, which relative paths start from.
func (c *Call) Dir() string { return c.Folder.run.dir }

// Template renders a file as templatefile would, with plain values as its variables.
func (c *Call) Template(path string, values map[string]any) (string, error) {
	names := map[string]cty.Value{}
	for name, value := range values {
		names[name] = fromJSON(value)
	}
	found := c.Folder.template(path, names, hcl.Range{Filename: path})
	if !found.value.IsKnown() {
		return "", fmt.Errorf("%s: %s", path, joinGaps(found.gaps).Cause)
	}
	return found.value.AsString(), nil
}

func joinGaps(gaps []setting.Gap) setting.Gap {
	var causes, fixes []string
	for _, gap := range gaps {
		causes, fixes = append(causes, gap.Cause), append(fixes, gap.Fix)
	}
	return setting.Gap{Cause: cmp.Or(strings.Join(causes, ", and "), "it cannot be evaluated"), Fix: cmp.Or(strings.Join(slices.Compact(fixes), " "), correctIt)}
}

// tree converts a value. Where it was written out as a list or an object, its parts get their own lines.
func tree(source *setting.Source, r result, written hclsyntax.Expression, line int) *yamldoc.Node {
	n, v := &yamldoc.Node{Kind: yamldoc.Scalar, Line: line}, r.value
	switch kind := v.Type(); {
	case !v.IsKnown():
		source.Gaps[n] = joinGaps(r.gaps)
	case v.IsNull():
		n.Kind = yamldoc.Null
	case kind == cty.String:
		n.Text, n.Quoted = v.AsString(), true
	case kind == cty.Number:
		n.Text = v.AsBigFloat().Text('f', -1)
	case kind == cty.Bool:
		n.Text = fmt.Sprint(v.True())
	case kind.IsObjectType() || kind.IsMapType():
		n.Kind = yamldoc.Mapping
		for key, value := range v.Elements() {
			part, at := field(written, key, line)
			n.Fields = append(n.Fields, yamldoc.Field{Key: key.AsString(), Line: at, Value: tree(source, result{value, r.gaps}, part, at)})
		}
	default:
		n.Kind = yamldoc.List
		for _, value := range v.Elements() {
			part, at := item(written, len(n.Items), line)
			n.Items = append(n.Items, tree(source, result{value, r.gaps}, part, at))
		}
	}
	return n
}

func field(written hclsyntax.Expression, key cty.Value, line int) (hclsyntax.Expression, int) {
	if object, ok := written.(*hclsyntax.ObjectConsExpr); ok {
		for _, entry := range object.Items {
			if hcl.ExprAsKeyword(entry.KeyExpr) == key.AsString() {
				return entry.ValueExpr, entry.KeyExpr.Range().Start.Line
			}
		}
	}
	return nil, line
}

func item(written hclsyntax.Expression, i, line int) (hclsyntax.Expression, int) {
	if list, ok := written.(*hclsyntax.TupleConsExpr); ok && i < len(list.Exprs) {
		return list.Exprs[i], list.Exprs[i].Range().Start.Line
	}
	return nil, line
}

func fromJSON(value any) cty.Value {
	switch v := value.(type) {
	case string:
		return cty.StringVal(v)
	case bool:
		return cty.BoolVal(v)
	case float64:
		return cty.NumberFloatVal(v)
	case []any:
		items := make([]cty.Value, len(v))
		for i, item := range v {
			items[i] = fromJSON(item)
		}
		return cty.TupleVal(items)
	case map[string]any:
		fields := map[string]cty.Value{}
		for key, item := range v {
			fields[key] = fromJSON(item)
		}
		return cty.ObjectVal(fields)
	default:
		return cty.NullVal(cty.DynamicPseudoType)
	}
}
