package importer

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/config/rules"
	"github.com/hkctl/hkctl/controller/internal/model/config/yamldoc"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/terraform"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// tool is what a configuration was written for.
type tool string

const (
	kubeHetzner tool = "kube-hetzner"
	hetznerK3s  tool = "hetzner-k3s"
	kubeOne     tool = "KubeOne"
)

// Options supply what the files themselves do not say.
type Options struct {
	terraform.Inputs
	// Module picks one of several kube-hetzner modules by its label.
	Module string
	// TerraformOutput is the file with `terraform output -json`, for KubeOne.
	TerraformOutput string
}

// unused refuses the options that cannot have had an effect, since the result would not be what the user meant.
func (o Options) unused(from tool, variables []string) finding.List {
	var found finding.List
	for _, option := range []struct {
		flag  string
		given bool
		of    tool
	}{{"--var-file", len(o.VarFiles) > 0, kubeHetzner}, {"--module", o.Module != "", kubeHetzner}, {"--tfjson", o.TerraformOutput != "", kubeOne}} {
		if option.given && option.of != from {
			f := finding.Usage.Newf("%s is for %s, and this configuration is for %s", option.flag, option.of, from)
			f.Fix = "Leave it out."
			found = append(found, f)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(o.Vars)) {
		if !slices.Contains(variables, name) {
			found = append(found, unknownVariable(name, variables))
		}
	}
	return found
}

func unknownVariable(name string, variables []string) *hkctlv1.Finding {
	const listed = 20
	f := finding.Usage.Newf("--var names %s, which the configuration neither declares nor refers to", yamldoc.Quote(name))
	switch near := rules.Nearest(name, variables); {
	case near != "":
		f.Fix = fmt.Sprintf("Did you mean %q?", near)
	case len(variables) > 0 && len(variables) <= listed:
		f.Fix = "Leave it out, or use one of: " + strings.Join(variables, ", ") + "."
	default:
		f.Fix = "Leave it out. To change a setting, edit the new cluster file."
	}
	return f
}
