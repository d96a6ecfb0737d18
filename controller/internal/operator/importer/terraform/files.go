package terraform

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

func (r *run) path(name string) string {
	if rest, ok := strings.CutPrefix(name, "~/"); ok {
		home, _ := os.UserHomeDir()
		return filepath.Join(home, rest)
	}
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(r.dir, name)
}

func (r *run) exists(name string) bool {
	info, err := os.Stat(r.path(name))
	return err == nil && info.Mode().IsRegular()
}

func (r *run) file(name string, at hcl.Range) result {
	const fix = "Put the file there, or write the value in its place."
	if !r.exists(name) {
		return unknown(fix, "the file %q is not there", name)
	}
	text, err := readText(r.path(name))
	if err != nil {
		return unknown(fix, "%v", err)
	}
	r.meter.left -= 20 // Reading costs more than its length shows.
	r.meter.charge(at, cty.StringVal(text), 0)
	if secretName.MatchString(strings.ReplaceAll(strings.TrimSuffix(name, ".txt"), "-", "_")) {
		r.remember(filepath.Base(name), cty.StringVal(strings.TrimSpace(text)))
	}
	return result{value: cty.StringVal(text)}
}

func (f *Folder) template(name string, values map[string]cty.Value, at hcl.Range) result {
	if !f.run.enter(at) {
		return result{value: cty.DynamicVal}
	}
	defer func() { f.run.depth-- }()
	found := f.run.file(name, at)
	if !found.value.IsKnown() {
		return found
	}
	text := []byte(found.value.AsString())
	tokens, _ := hclsyntax.LexTemplate(text, name, hcl.InitialPos)
	f.run.meter.left -= len(tokens) + 200 // For parsing it, and for its table of functions.
	if err := checkTokens(tokens); err != nil {
		f.run.meter.err = err
		return result{value: cty.DynamicVal}
	}
	e, diags := hclsyntax.ParseTemplate(text, name, hcl.InitialPos)
	if diags.HasErrors() {
		return result{}.finish(cty.DynamicVal, diags)
	}
	f.run.meter.attach(e)
	found = f.evaluateWith(e, values, &result{})
	var err error
	if found.value, err = convert.Convert(found.value, cty.String); err != nil || found.value.IsNull() {
		return unknown(correctIt, "the template %q does not give text", name)
	}
	return found
}
