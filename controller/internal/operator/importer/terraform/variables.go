package terraform

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	hcljson "github.com/hashicorp/hcl/v2/json"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

// typed reads text from the command line or the environment: as HCL for a list or an object, as Terraform does.
func (r *run) typed(name, text string, structured bool) result {
	if !structured {
		return result{value: cty.StringVal(text)}
	}
	tokens, _ := hclsyntax.LexExpression([]byte(text), name, hcl.InitialPos)
	if checkTokens(tokens) == nil {
		if e, diags := hclsyntax.ParseExpression([]byte(text), name, hcl.InitialPos); !diags.HasErrors() {
			r.meter.attach(e)
			return constant(e)
		}
	}
	return unknown(`Write it in HCL, such as ["a", "b"].`, "the value given for %s is not valid HCL", name)
}

func (f *Folder) variable(name string) result {
	var attributes hclsyntax.Attributes
	if block := f.variables[name]; block != nil {
		attributes = block.Body.Attributes
	}
	kind, defaults := cty.DynamicPseudoType, (*typeexpr.Defaults)(nil)
	if declared := attributes["type"]; declared != nil {
		if parsed, with, diags := typeexpr.TypeConstraintWithDefaults(declared.Expr); !diags.HasErrors() {
			kind, defaults = parsed, with
		}
	}
	found, ok := f.supplied(name, kind)
	if byDefault := attributes["default"]; byDefault != nil && (!ok || found.value.IsNull() && isFalse(attributes["nullable"])) {
		found = constant(byDefault.Expr)
	} else if !ok {
		return unknown(fmt.Sprintf("Pass --var %s=VALUE or --var-file FILE, or set TF_VAR_%[1]s.", name), "var.%s has no value", name)
	}
	if f.run.meter.charge(hcl.Range{Filename: f.Dir}, found.value, 0); f.run.meter.err != nil {
		return result{value: cty.DynamicVal}
	}
	if defaults != nil && !found.value.IsNull() {
		found.value = defaults.Apply(found.value)
	}
	// A value that does not fit its type is left as it is; the conversion then names the part that is wrong.
	if converted, err := convert.Convert(found.value, kind); err == nil {
		found.value = converted
	}
	return found
}

func isFalse(a *hclsyntax.Attribute) bool {
	return a != nil && constant(a.Expr).value.RawEquals(cty.False)
}

// supplied follows Terraform's order: the command line, tfvars files, the environment.
func (f *Folder) supplied(name string, kind cty.Type) (result, bool) {
	text, ok := f.run.Vars[name]
	if assigned := f.assigned[name]; assigned != nil && (!ok || !f.root) {
		return assigned(), true
	}
	if !ok && f.root && f.run.LookupEnv != nil {
		text, ok = f.run.LookupEnv("TF_VAR_" + name)
	}
	if !ok {
		return result{}, false
	}
	bracketed := strings.HasPrefix(text, "[") || strings.HasPrefix(text, "{")
	structured := !kind.IsPrimitiveType() && (kind != cty.DynamicPseudoType || bracketed)
	return f.run.typed(name, text, structured), true
}

// varFiles lists tfvars files, the last of which wins. A file that Terraform would
// read only with -var-file counts for least, and only if it is the only one of its kind.
func varFiles(dir string, guess bool) []string {
	var plain, automatic, other []string
	for _, name := range Files(dir, ".tfvars", ".tfvars.json") {
		switch base := strings.TrimSuffix(filepath.Base(name), ".json"); {
		case base == "terraform.tfvars":
			plain = append(plain, name)
		case strings.HasSuffix(base, ".auto.tfvars"):
			automatic = append(automatic, name)
		case !strings.Contains(base, "example") && !strings.Contains(base, "sample"):
			other = append(other, name)
		}
	}
	if len(other) > 1 || !guess {
		other = nil
	}
	return slices.Concat(other, plain, automatic)
}

func (f *Folder) readVarFile(name string) error {
	var body hcl.Body
	if strings.HasSuffix(name, ".json") {
		text, err := readText(name)
		if err != nil {
			return err
		}
		if strings.Count(text, "[")+strings.Count(text, "{") > maxOperators {
			return runaway(hcl.Range{Filename: name}, fmt.Sprintf("it has over %d lists and objects", maxOperators))
		}
		file, diags := hcljson.Parse([]byte(text), name)
		if diags.HasErrors() {
			return syntaxError(name, text, diags)
		}
		body = file.Body
	} else if parsed, err := f.run.parse(name); err != nil {
		return err
	} else {
		body = parsed
	}
	attributes, diags := body.JustAttributes()
	if diags.HasErrors() {
		return syntaxError(name, "", diags)
	}
	for key, attribute := range attributes {
		f.assigned[key] = func() result { return constant(attribute.Expr) }
	}
	return nil
}
