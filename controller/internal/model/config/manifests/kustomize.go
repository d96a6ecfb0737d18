package manifests

import (
	"cmp"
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
	return new(Reader).build(memory, "/")
}

func (r *Reader) kustomize(dir string) (string, error) {
	absolute, err := filepath.Abs(dir) // A relative path could be taken for a git address.
	if err != nil {
		return "", err
	}
	return r.build(regularFiles{filesys.MakeFsOnDisk()}, absolute)
}

// regularFiles keeps kustomize from waiting on a pipe, or reading a file of any size.
type regularFiles struct{ filesys.FileSystem }

func (regularFiles) ReadFile(path string) ([]byte, error) {
	if err := yamldoc.CheckRegular(path); err != nil {
		return nil, err
	}
	return yamldoc.ReadFile(path, MaxSize)
}

// The limits of one kustomization. Kustomize compares each object with every other, and copies each several times.
const (
	maxInKustomization       = 1000
	maxValuesInKustomization = 1_000_000
)

func (r *Reader) build(files filesys.FileSystem, dir string) (text string, err error) {
	// Kustomize panics on some mistakes, such as an empty item in a list of patches.
	defer func() {
		if cause := recover(); cause != nil {
			text, err = "", fmt.Errorf("build the kustomization in %s: kustomize cannot read it: %v", dir, cause)
		}
	}()
	disk := &screened{FileSystem: files, reader: r, valuesBefore: r.values}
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

// screened withholds any file that would make kustomize fetch something or run away; it has no option for either.
type screened struct {
	filesys.FileSystem
	reader       *Reader
	objects      int
	valuesBefore int
	refused      error
}

func (s *screened) ReadFile(path string) ([]byte, error) {
	data, err := s.FileSystem.ReadFile(path)
	switch {
	case s.refused != nil:
	case err == nil:
		if err := s.screen(data, isKustomization(path)); err != nil {
			s.refused = fmt.Errorf("%s: %w", path, err)
		}
	case s.Exists(path) && !s.IsDir(path):
		s.refused = err
	}
	return data, cmp.Or(s.refused, err)
}

func (s *screened) screen(data []byte, kustomization bool) error {
	documents, found, err := s.reader.parse(data)
	if err := cmp.Or(err, s.reader.countFile()); err != nil {
		return err
	}
	if s.reader.values-s.valuesBefore > maxValuesInKustomization {
		return s.reader.stop("a kustomization is over the limit of 1,000,000 values")
	}
	if kustomization && len(found) > 0 {
		return fmt.Errorf("line %d: %s", found[0].GetLine(), found[0].GetMessage())
	}
	objects := 0
	for _, doc := range documents {
		if api := doc.Get("apiVersion"); kustomization || api != nil && api.Text == "builtin" {
			if err := s.screenInline(doc); err != nil {
				return err
			}
			if address := remoteIn(doc, ""); address != "" {
				return fmt.Errorf("it refers to %s, and only local files are read; download it", yamldoc.Quote(address))
			}
		}
		objects += objectsIn(doc, kustomization)
	}
	if s.objects += objects; s.objects > maxInKustomization {
		return s.reader.stop("a kustomization is over the limit of %d objects", maxInKustomization)
	}
	return s.reader.spend(&s.reader.kustomized, objects, maxKustomized, "10,000 kustomized objects")
}

// screenInline covers patches and plugins' settings, which are YAML within a text.
func (s *screened) screenInline(n *yamldoc.Node) error {
	children := slices.Clone(n.Items)
	for _, f := range n.Fields {
		children = append(children, f.Value)
	}
	if strings.Contains(n.Text, "&") && strings.Contains(n.Text, "*") {
		inline, _, err := s.reader.parse([]byte(n.Text))
		if err != nil {
			return err
		}
		children = slices.DeleteFunc(inline, func(doc *yamldoc.Node) bool { return doc.Kind == yamldoc.Scalar })
	}
	for _, child := range children {
		if err := s.screenInline(child); err != nil {
			return err
		}
	}
	return nil
}

func objectsIn(doc *yamldoc.Node, kustomization bool) (count int) {
	lists := []*yamldoc.Node{doc.Get("items")}
	if kustomization {
		lists = []*yamldoc.Node{doc.Get("configMapGenerator"), doc.Get("secretGenerator")}
	} else if doc.Get("kind").Given() && lists[0] == nil {
		return 1
	}
	for _, list := range lists {
		if list != nil {
			for _, item := range list.Items {
				count += max(objectsIn(item, false), 1)
			}
		}
	}
	return count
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
