// Package terraform evaluates the arguments of a module call offline, without Terraform.
// A value that only a provider could give stays unknown, and says how to supply it.
package terraform

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/hkctl/hkctl/controller/internal/model/config/yamldoc"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
)

// Inputs are the values that the user supplies.
type Inputs struct {
	// Vars are by name. A name may also be any reference, such as data.http.ip.response_body.
	Vars     map[string]string
	VarFiles []string
	// LookupEnv gives TF_VAR_ variables.
	LookupEnv func(string) (string, bool)
}

// Folder is one Terraform module's files.
type Folder struct {
	Dir string
	// Calls are its module blocks.
	Calls []*Call
	// Resources names its resources, which are not part of any call.
	Resources []string

	run       *run
	variables map[string]*hclsyntax.Block
	locals    map[string]*hclsyntax.Attribute
	// assigned holds values from tfvars files, or from the caller.
	assigned map[string]func() result
	root     bool
	done     map[string]result
	pending  map[string]bool
}

// run is what all folders of one import share.
type run struct {
	Inputs
	dir     string
	meter   *meter
	secrets map[string]string
	// names are what Vars may hold: every variable that is declared, and every reference.
	names []string
	depth int
}

// Load parses a folder's .tf and tfvars files, and one more file whatever its name, if given.
func Load(dir, file string, in Inputs) (*Folder, error) {
	f, err := load(dir, file, &run{Inputs: in, dir: dir, meter: newMeter(), secrets: map[string]string{}})
	if err != nil {
		return nil, err
	}
	f.root = true
	for _, name := range slices.Concat(varFiles(dir, len(in.VarFiles) == 0), in.VarFiles) {
		if err := f.readVarFile(name); err != nil {
			return nil, err
		}
	}
	return f, nil
}

// Files lists the regular files of a folder that have one of some endings, less hidden and backup files.
func Files(dir string, endings ...string) []string {
	entries, _ := os.ReadDir(dir)
	var names []string
	for _, entry := range entries {
		name := filepath.Join(dir, entry.Name())
		wanted := slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(strings.ToLower(name), ending) })
		if info, err := os.Stat(name); wanted && err == nil && info.Mode().IsRegular() && !strings.ContainsAny(entry.Name()[:1], ".#") {
			names = append(names, name)
		}
	}
	return names
}

func load(dir, file string, r *run) (*Folder, error) {
	f := &Folder{
		Dir: dir, run: r, variables: map[string]*hclsyntax.Block{}, locals: map[string]*hclsyntax.Attribute{},
		assigned: map[string]func() result{}, done: map[string]result{}, pending: map[string]bool{},
	}
	names := Files(dir, ".tf", ".tofu")
	if file != "" && !slices.Contains(names, filepath.Clean(file)) {
		names = append(names, file)
	}
	// As in Terraform, override files are laid over the others.
	for _, overriding := range []bool{false, true} {
		for _, name := range names {
			if isOverride(name) != overriding {
				continue
			}
			body, err := r.parse(name)
			if err != nil {
				return nil, err
			}
			r.noteReferences(body)
			for _, block := range body.Blocks {
				f.add(block, overriding)
			}
		}
	}
	return f, nil
}

func isOverride(name string) bool { return strings.HasSuffix("_"+filepath.Base(name), "_override.tf") }

func (f *Folder) add(block *hclsyntax.Block, overriding bool) {
	name := strings.Join(block.Labels, ".")
	switch block.Type {
	case "variable":
		f.run.names = append(f.run.names, name)
		if base := f.variables[name]; base != nil && overriding {
			maps.Copy(base.Body.Attributes, block.Body.Attributes)
		} else {
			f.variables[name] = block
		}
	case "locals":
		maps.Copy(f.locals, block.Body.Attributes)
	case "resource":
		f.Resources = append(f.Resources, name)
	case "module":
		if i := slices.IndexFunc(f.Calls, func(c *Call) bool { return c.Name == name }); i >= 0 && overriding {
			maps.Copy(f.Calls[i].block.Body.Attributes, block.Body.Attributes)
		} else {
			f.Calls = append(f.Calls, &Call{Name: name, File: block.TypeRange.Filename, Folder: f, block: block})
		}
	}
}

func readText(name string) (string, error) {
	data, err := yamldoc.ReadFile(name, yamldoc.MaxSize)
	if err != nil {
		return "", err
	}
	text, problem := yamldoc.Text(data)
	if problem != nil {
		problem.File = name
		return "", finding.List{problem}.Err()
	}
	return text, nil
}

func (r *run) parse(name string) (*hclsyntax.Body, error) {
	text, err := readText(name)
	if err != nil {
		return nil, err
	}
	tokens, _ := hclsyntax.LexConfig([]byte(text), name, hcl.InitialPos)
	if err := checkTokens(tokens); err != nil {
		return nil, err
	}
	file, diags := hclsyntax.ParseConfig([]byte(text+"\n"), name, hcl.InitialPos)
	body, ok := file.Body.(*hclsyntax.Body)
	if diags.HasErrors() || !ok {
		return nil, syntaxError(name, text, diags)
	}
	r.meter.attach(body)
	return body, nil
}

// syntaxError keeps the first diagnostic; the rest usually follow from it.
func syntaxError(name, text string, diags hcl.Diagnostics) error {
	f := finding.ImportUnreadable.Newf("not valid HCL: %s", diags[0].Summary)
	f.File, f.Fix = name, strings.Join(strings.Fields(diags[0].Detail+" Correct it, and import again."), " ")
	if diags[0].Subject != nil {
		f.Line = uint32(diags[0].Subject.Start.Line)
		if strings.HasPrefix(text[min(diags[0].Subject.Start.Byte, len(text)):], "\u00a0") {
			f.Fix = "This line has a no-break space, as text copied from a web page can. Use plain spaces."
		}
	}
	return finding.List{f}.Err()
}
