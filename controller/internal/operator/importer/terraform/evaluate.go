package terraform

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/hkctl/hkctl/controller/internal/operator/importer/setting"
)

// maxReferenceDepth bounds a chain of locals, templates and modules.
const maxReferenceDepth = 200

// result is a value, and the reasons why parts of it may be unknown.
type result struct {
	value cty.Value
	gaps  []setting.Gap
}

func unknown(fix, format string, args ...any) result {
	return result{cty.DynamicVal, []setting.Gap{{Cause: fmt.Sprintf(format, args...), Fix: fix}}}
}

func (r *result) addGaps(gaps ...setting.Gap) {
	for _, gap := range gaps {
		if len(r.gaps) < 8 && !slices.Contains(r.gaps, gap) {
			r.gaps = append(r.gaps, gap)
		}
	}
}

const correctIt = "Correct the expression, or write its value in its place."

// finish keeps what HCL could work out despite errors, since the failed part may be one that is not needed.
func (r result) finish(value cty.Value, diags hcl.Diagnostics) result {
	r.value = value
	for _, d := range diags {
		// The detail can quote a value, which may be a secret.
		cause := strings.ToLower(d.Summary)
		if call, ok := hcl.DiagnosticExtra[hclsyntax.FunctionCallUnknownDiagExtra](d); ok {
			cause = "hkctl does not have the function " + call.CalledFunctionName()
		}
		if d.Subject != nil {
			cause += fmt.Sprintf(" (%s, line %d)", filepath.Base(d.Subject.Filename), d.Subject.Start.Line)
		}
		r.addGaps(setting.Gap{Cause: "it cannot be evaluated: " + cause, Fix: correctIt})
	}
	if value == cty.NilVal || diags.HasErrors() && value.IsWhollyKnown() {
		r.value = cty.DynamicVal
	}
	return r
}

func constant(e hcl.Expression) result { return result{}.finish(e.Value(nil)) }

// references is a tree of the names that one expression uses.
type references struct {
	value cty.Value
	below map[string]*references
}

func (r *references) put(path []string, value cty.Value) {
	for _, name := range path {
		if r.below == nil {
			r.below = map[string]*references{}
		}
		if r.below[name] == nil {
			r.below[name] = &references{}
		}
		r = r.below[name]
	}
	r.value = value
}

func (r *references) values() map[string]cty.Value {
	values := map[string]cty.Value{}
	for name, next := range r.below {
		if values[name] = next.value; next.value == cty.NilVal {
			values[name] = cty.ObjectVal(next.values())
		}
	}
	return values
}

func (f *Folder) evaluate(e hcl.Expression) result {
	var out result
	var used references
	for _, traversal := range e.Variables() {
		path := referencePath(traversal)
		found := f.reference(path, e.Range())
		used.put(path, found.value)
		out.addGaps(found.gaps...)
	}
	return f.evaluateWith(e, used.values(), &out)
}

func (f *Folder) evaluateWith(e hcl.Expression, names map[string]cty.Value, out *result) result {
	value, diags := e.Value(&hcl.EvalContext{Variables: names, Functions: f.functions(e.Range(), out)})
	if value != cty.NilVal {
		f.run.meter.charge(e.Range(), value, 0)
	}
	if f.run.meter.err != nil {
		return result{value: cty.DynamicVal}
	}
	return out.finish(value, diags)
}

// noteReferences goes by the text, since a setting that is not needed is never evaluated.
func (r *run) noteReferences(body *hclsyntax.Body) {
	for _, attribute := range body.Attributes {
		for _, traversal := range attribute.Expr.Variables() {
			if path := referencePath(traversal); len(path) > 1 {
				r.names = append(r.names, strings.TrimPrefix(strings.Join(path, "."), "var."))
			}
		}
	}
	for _, block := range body.Blocks {
		r.noteReferences(block.Body)
	}
}

// referencePath is as much of a traversal as names one value.
func referencePath(traversal hcl.Traversal) []string {
	path := attributePath(traversal)
	if len(path) > 2 && (path[0] == "var" || path[0] == "local") {
		return path[:2]
	}
	return path
}

func attributePath(traversal hcl.Traversal) []string {
	path := []string{traversal.RootName()}
	for _, step := range traversal[1:] {
		switch step := step.(type) {
		case hcl.TraverseAttr:
			path = append(path, step.Name)
		case hcl.TraverseIndex:
			if step.Key.Type() != cty.String || step.Key.IsNull() {
				return path
			}
			path = append(path, step.Key.AsString())
		}
	}
	return path
}

func (f *Folder) reference(path []string, at hcl.Range) result {
	name := strings.Join(path, ".")
	if found, ok := f.done[name]; ok {
		return found
	}
	if f.pending[name] {
		return unknown(correctIt, "%s depends on itself", name)
	}
	if !f.run.enter(at) {
		return result{value: cty.DynamicVal}
	}
	f.pending[name] = true
	found := f.lookUp(path, name)
	delete(f.pending, name)
	f.run.depth--

	if f.isSecret(path) {
		// The value is never shown, so any text will do for one that is not known.
		variable := strings.TrimPrefix(strings.TrimPrefix(name, "var."), "local.")
		if !found.value.IsKnown() && secretName.MatchString(name) {
			found = result{value: cty.StringVal("hkctl-secret-" + variable)}
		}
		f.run.remember(variable, found.value)
	}
	f.done[name] = found
	return found
}

func (r *run) enter(at hcl.Range) bool {
	if r.depth >= maxReferenceDepth {
		r.meter.stop(at, fmt.Sprintf("it refers through over %d others", maxReferenceDepth))
	}
	if r.meter.err != nil {
		return false
	}
	r.depth++
	return true
}

func (f *Folder) lookUp(path []string, name string) result {
	if text, ok := f.run.Vars[name]; ok {
		return f.run.typed(name, text, strings.HasPrefix(text, "[") || strings.HasPrefix(text, "{"))
	}
	switch {
	case path[0] == "var" && len(path) == 2:
		return f.variable(path[1])
	case path[0] == "local" && len(path) == 2 && f.locals[path[1]] != nil:
		return f.evaluate(f.locals[path[1]].Expr)
	case name == "path.module":
		relative, _ := filepath.Rel(f.run.dir, f.Dir)
		return result{value: cty.StringVal(relative)}
	case name == "path.root", name == "path.cwd":
		return result{value: cty.StringVal(".")}
	case name == "terraform.workspace":
		return result{value: cty.StringVal("default")}
	default:
		return unknown("Pass --var "+name+"=VALUE, or write the value in its place.", "%s has no value without Terraform", name)
	}
}
