package manifests

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/hkctl/hkctl/controller/internal/model/config/yamldoc"
)

func isKustomization(path string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), filepath.Base(path))
}

func hasKustomization(dir string) bool {
	return slices.ContainsFunc(konfig.RecognizedKustomizationFileNames(), func(name string) bool {
		_, err := os.Stat(filepath.Join(dir, name))
		return err == nil
	})
}

// Build builds a kustomization whose files, by relative path, are in memory.
func Build(files map[string]string) (string, error) {
	memory := filesys.MakeFsInMemory()
	for name, text := range files {
		if err := memory.WriteFile("/"+name, []byte(text)); err != nil {
			return "", fmt.Errorf("keep %s in memory: %w", name, err)
		}
	}
	return build(memory, "/")
}

func kustomize(dir string) (string, error) {
	absolute, err := filepath.Abs(dir) // A relative path could be taken for a git address.
	if err != nil {
		return "", err
	}
	return build(filesys.MakeFsOnDisk(), absolute)
}

func build(files filesys.FileSystem, dir string) (string, error) {
	disk := &localOnly{FileSystem: files}
	objects, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(disk, dir)
	if disk.refused != nil {
		return "", disk.refused // Kustomize reports an unreadable kustomization as a missing one.
	}
	if err != nil {
		return "", fmt.Errorf("build the kustomization in %s: %w", dir, err)
	}
	data, err := objects.AsYaml()
	return string(data), err
}

// localOnly withholds any file that would make kustomize fetch something; kustomize has no option for that.
type localOnly struct {
	filesys.FileSystem
	refused error
}

func (l *localOnly) ReadFile(path string) ([]byte, error) {
	data, err := l.FileSystem.ReadFile(path)
	if err != nil {
		return nil, err
	}
	documents, found := yamldoc.ParseAll(data)
	if isKustomization(path) && len(found) > 0 {
		l.refused = fmt.Errorf("%s: line %d: %s", path, found[0].GetLine(), found[0].GetMessage())
	}
	for _, doc := range documents {
		if api := doc.Get("apiVersion"); isKustomization(path) || api != nil && api.Text == "builtin" {
			if address := remoteIn(doc, ""); address != "" {
				l.refused = fmt.Errorf("%s refers to %s, and only local files are read; download it", path, yamldoc.Quote(address))
			}
		}
	}
	if l.refused != nil {
		return nil, l.refused
	}
	return data, nil
}

var (
	remote = regexp.MustCompile(`(?i)^([^=\s]+=)?([a-z+]+://|git::|[a-z][\w-]*@|github\.com[/:])`)
	// loadedKeys are the keys whose values kustomize loads.
	loadedKeys = strings.Fields(`resources bases components crds configurations generators transformers validators
		patchesstrategicmerge path paths files env envs targetfilepath`)
)

func remoteIn(n *yamldoc.Node, key string) string {
	if n.Kind == yamldoc.Scalar && slices.Contains(loadedKeys, strings.ToLower(key)) {
		if remote.MatchString(n.Text) {
			return n.Text
		}
		if strings.Contains(n.Text, "builtin") { // A plugin's configuration may be given inline.
			inline, _ := yamldoc.ParseAll([]byte(n.Text))
			return remoteIn(&yamldoc.Node{Items: inline}, "")
		}
	}
	for _, item := range n.Items {
		if address := remoteIn(item, key); address != "" {
			return address
		}
	}
	for _, f := range n.Fields {
		if address := remoteIn(f.Value, f.Key); address != "" {
			return address
		}
	}
	return ""
}
