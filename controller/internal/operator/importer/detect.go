package importer

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/config/yamldoc"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/draft"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/hetznerk3s"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/kubehetzner"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/kubeone"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/setting"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/terraform"
)

var (
	hclBlock = regexp.MustCompile(`(?m)^\s*((module|variable|provider|resource)\s+"?[\w-]+"?[\s"\w-]*|locals\s*|terraform\s*)\{`)
	// yamlMarker finds a file that is meant for one of the tools even if it cannot be parsed.
	yamlMarker = regexp.MustCompile(`(?m)^\s*"?(masters_pool|masters|worker_node_pools)"?\s*:|KubeOneCluster`)
)

// read converts whatever is at a path, and names the tool that it was for.
func read(path string, options Options) (tool, *draft.Draft, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return readFolder(path, options)
	}
	data, err := yamldoc.ReadFile(path, yamldoc.MaxSize)
	if err != nil {
		return "", nil, finding.ImportUnreadable.Errorf("%v", err)
	}
	text, _ := yamldoc.Text(data)
	isHCL := hclBlock.MatchString(text) && !yamlMarker.MatchString(text)
	if !isHCL && !strings.HasSuffix(path, ".tf") && !strings.HasSuffix(path, ".tfvars") {
		return readYAML(path, data, options)
	}
	file := filepath.Clean(path)
	if strings.HasSuffix(path, ".tfvars") {
		file, options.VarFiles = "", append(slices.Clone(options.VarFiles), path)
	}
	d, err := readTerraform(filepath.Dir(path), file, options)
	if d == nil && err == nil {
		err = finding.ImportUnreadable.Errorf("neither %s nor the .tf files beside it call the kube-hetzner module", path)
	}
	return kubeHetzner, d, err
}

func readTerraform(dir, file string, options Options) (*draft.Draft, error) {
	folder, err := terraform.Load(dir, file, options.Inputs)
	if err != nil {
		return nil, err
	}
	call, err := kubehetzner.Find(folder, file, options.Module)
	if call == nil {
		return nil, err
	}
	return kubehetzner.Convert(call)
}

func readFolder(dir string, options Options) (tool, *draft.Draft, error) {
	var candidates []string
	for _, name := range terraform.Files(dir, ".yaml", ".yml") {
		data, _ := yamldoc.ReadFile(name, yamldoc.MaxSize)
		if text, _ := yamldoc.Text(data); yamlMarker.MatchString(text) {
			candidates = append(candidates, name)
		}
	}
	d, err := readTerraform(dir, "", options)
	switch {
	case d != nil && len(candidates) == 0, err != nil && len(candidates) == 0:
		return kubeHetzner, d, err
	case d != nil:
		candidates = append(candidates, d.Source.File)
	case len(candidates) == 0:
		return "", nil, finding.ImportUnreadable.Errorf("%s holds no configuration of kube-hetzner, hetzner-k3s or KubeOne", dir)
	case len(candidates) == 1:
		return read(candidates[0], options)
	}
	return "", nil, finding.ImportUnreadable.Errorf("%s holds several configurations: %s", dir, strings.Join(candidates, ", "))
}

func parseYAML(path string, data []byte, options Options) (*setting.Source, error) {
	root, found := yamldoc.Parse(data)
	for _, f := range found {
		f.File = path
	}
	if err := found.Err(); err != nil {
		return nil, err
	}
	return &setting.Source{File: path, Tree: root, Vars: options.Vars}, nil
}

func readYAML(path string, data []byte, options Options) (tool, *draft.Draft, error) {
	source, err := parseYAML(path, data, options)
	switch {
	case err != nil:
		return "", nil, err
	case hetznerk3s.Matches(source.Tree):
		return hetznerK3s, hetznerk3s.Convert(source), nil
	case kubeone.Matches(source.Tree):
		output, err := kubeOneOutput(source, options)
		if err != nil {
			return "", nil, err
		}
		return kubeOne, kubeone.Convert(source, output), nil
	case source.Tree.Get("control_planes") != nil:
		return "", nil, finding.ImportUnreadable.Errorf("%s is already a cluster file for hkctl", path)
	case source.Tree.Get("kind").Given():
		return "", nil, finding.ImportUnreadable.Errorf("%s has the kind %s, not KubeOneCluster", path, yamldoc.Quote(source.Tree.Get("kind").Text))
	default:
		return "", nil, finding.ImportUnreadable.Errorf("%s is not a configuration of kube-hetzner, hetzner-k3s or KubeOne", path)
	}
}
