package kubehetzner

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/config/manifests"
	"github.com/hkctl/hkctl/controller/internal/model/config/yamldoc"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/sensitive"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/setting"
)

const defaultFolder = "extra-manifests"

func (c *converter) manifests() {
	sets := c.In.Get("user_kustomizations")
	if !sets.Given() {
		c.kustomization(c.In.Get("extra_kustomize_folder"), c.In.Get("extra_kustomize_parameters"))
	}
	for _, set := range sets.Fields() {
		set = set.As("user_kustomizations")
		c.kustomization(set.Get("source_folder"), set.Get("kustomize_parameters"))
	}
}

// kustomization renders a folder's .tpl files as Terraform would, builds them, and keeps the result in the
// cluster file, since nothing but Terraform can read those templates.
func (c *converter) kustomization(named, parameters setting.Value) {
	folder := cmp.Or(named.Word(), defaultFolder)
	dir := folder
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(c.call.Dir(), dir)
	}
	if _, err := os.Stat(filepath.Join(dir, "kustomization.yaml.tpl")); err != nil {
		if named.Set() {
			named.Note(finding.ImportChoose, "%s has no kustomization.yaml.tpl, so nothing was taken from it", yamldoc.Quote(folder)).Fix = "List your manifests under `manifests`."
		}
		return
	}
	values, _ := parameters.JSON().(map[string]any)
	for name, value := range values {
		if text, ok := value.(string); ok && sensitive.CertainKey(name) {
			c.Secrets[text] = name
		}
	}
	files := map[string]string{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, _ fs.DirEntry, err error) error {
		if target, isTemplate := strings.CutSuffix(name, ".tpl"); isTemplate && err == nil {
			files[target], err = c.call.Template(filepath.Join(folder, name), values)
		}
		return err
	})
	objects := ""
	if err == nil {
		objects, err = manifests.Build(files)
	}
	if err != nil {
		named.Note(finding.ImportChoose, "the kustomization in %s was left out: %v", yamldoc.Quote(folder), err).Fix = "Render it to plain files, and list those under `manifests`."
		return
	}
	all := strings.Split(objects, "\n---\n")
	kept := slices.DeleteFunc(slices.Clone(all), isSecret.MatchString)
	if len(kept) < len(all) {
		named.Note(finding.ImportChoose, "the Secrets in %s were left out", yamldoc.Quote(folder)).Fix = "Create them with kubectl, or keep them in a file of their own under `manifests`."
	}
	if text := strings.TrimSpace(strings.Join(kept, "\n---\n")); text != "" {
		c.Manifests = append(c.Manifests, spec.Manifest{Name: filepath.Clean(folder), Content: text + "\n"})
	}
}

var isSecret = regexp.MustCompile(`(?m)^kind: Secret$`)
