package importer

import (
	"path/filepath"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/config/yamldoc"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/kubeone"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/setting"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/terraform"
)

// kubeOneOutput reads the Terraform output that was named, or else the one beside
// the manifest. It holds the servers, so one that cannot be used is an error.
func kubeOneOutput(manifest *setting.Source, options Options) (*setting.Source, error) {
	if options.TerraformOutput != "" {
		return readKubeOneOutput(options.TerraformOutput, options)
	}
	var beside []string
	for _, name := range terraform.Files(filepath.Dir(manifest.File), ".json") {
		if meantAsKubeOneOutput(name) {
			beside = append(beside, name)
		}
	}
	switch len(beside) {
	case 0:
		return nil, nil
	case 1:
		manifest.Root().Note(finding.ImportMended, "the servers were read from the Terraform output in %s", beside[0]).Fix = "To use another, pass --tfjson."
		return readKubeOneOutput(beside[0], options)
	}
	several := finding.ImportUnreadable.Newf("several Terraform outputs lie beside the manifest: %s", strings.Join(beside, ", "))
	several.Fix = "Pick one with --tfjson."
	return nil, finding.List{several}.Err()
}

// meantAsKubeOneOutput also knows a damaged file: by its key, or by the name that KubeOne's manual gives it.
func meantAsKubeOneOutput(path string) bool {
	data, _ := yamldoc.ReadFile(path, yamldoc.MaxSize)
	root, found := yamldoc.Parse(data)
	text, _ := yamldoc.Text(data)
	return filepath.Base(path) == "tf.json" || kubeone.MatchesOutput(root) || found.HasError() && strings.Contains(text, `"kubeone_hosts"`)
}

func readKubeOneOutput(path string, options Options) (*setting.Source, error) {
	data, err := yamldoc.ReadFile(path, yamldoc.MaxSize)
	if err != nil {
		return nil, finding.ImportUnreadable.Errorf("%v", err)
	}
	source, err := parseYAML(path, data, options)
	if err == nil && !kubeone.MatchesOutput(source.Tree) {
		other := finding.ImportUnreadable.Newf("%s is not the Terraform output for KubeOne: it has no kubeone_hosts", path)
		other.Fix = "Write it again with `terraform output -json`, or name another with --tfjson."
		return nil, finding.List{other}.Err()
	}
	return source, err
}
