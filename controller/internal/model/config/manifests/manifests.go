// Package manifests turns a local file, folder or kustomization into one YAML stream of Kubernetes objects.
package manifests

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/config/yamldoc"
)

const fromJSON = "# From JSON.\n"

// Size is that of a stream without what Render may have added, so that an export is no larger than its sources.
func Size(stream string) int {
	return len(stream) - strings.Count(stream, "\n---\n")*len("---\n") - strings.Count(stream, fromJSON)*len(fromJSON)
}

// Render returns the objects at a path. A folder gives its YAML and JSON files and those of
// its subfolders in name order, unless it holds a kustomization, which is built.
func (r *Reader) Render(path string) (string, error) {
	if strings.Contains(path, "http:/") || strings.Contains(path, "https:/") {
		return "", errors.New("a manifest must be local, so that it cannot change under an unchanged cluster file; download it")
	}
	if isKustomization(path) {
		path = filepath.Dir(path)
	}
	var stream []string
	// The separator makes WalkDir enter a folder that is given as a symbolic link.
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path += string(filepath.Separator)
	}
	err := filepath.WalkDir(path, func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return fmt.Errorf("cannot read %s: %w", name, errors.Unwrap(err))
		}
		if err := r.countFile(); err != nil {
			return err
		}
		text, err := r.renderEntry(name, entry, name == path)
		if text != "" {
			stream = append(stream, strings.TrimRight(text, "\n")+"\n")
		}
		if over := r.spend(&r.size, len(strings.TrimPrefix(text, fromJSON)), MaxSize, "16 MiB"); over != nil && (err == nil || errors.Is(err, fs.SkipDir)) {
			return over
		}
		return err
	})
	if err != nil {
		return "", err
	}
	if len(stream) == 0 {
		return "", fmt.Errorf("%s holds no Kubernetes objects", path)
	}
	return strings.Join(stream, "---\n"), nil
}

func (r *Reader) renderEntry(name string, entry fs.DirEntry, named bool) (string, error) {
	hidden := !named && strings.HasPrefix(entry.Name(), ".")
	switch {
	case entry.IsDir() && hidden:
		return "", fs.SkipDir
	case entry.IsDir() && hasKustomization(name):
		text, err := r.kustomize(name)
		if err == nil {
			err = fs.SkipDir
		}
		return text, err
	case entry.IsDir(), hidden, !named && !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))):
		return "", nil
	}
	if err := yamldoc.CheckRegular(name); err != nil {
		return "", err
	}
	data, err := yamldoc.ReadFile(name, MaxSize)
	if err != nil {
		return "", err
	}
	if objects, err := r.Check(data); err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	} else if objects == 0 {
		return "", nil
	}
	text, _ := yamldoc.Text(data)
	if strings.HasPrefix(strings.TrimSpace(text), "{") {
		text = fromJSON + text // Readers take a stream that starts with { for pure JSON.
	}
	return text, nil
}

// Check counts the Kubernetes objects in a YAML stream, and refuses a document that is not one.
func (r *Reader) Check(data []byte) (int, error) {
	documents, found, err := r.parse(data)
	if err != nil {
		return 0, err
	}
	if len(found) > 0 {
		return 0, fmt.Errorf("line %d: %s", found[0].GetLine(), found[0].GetMessage())
	}
	for _, doc := range documents {
		for _, key := range []string{"apiVersion", "kind"} {
			if !doc.Get(key).Given() {
				return 0, fmt.Errorf("line %d: a Kubernetes object needs %s", doc.Line, key)
			}
		}
		if !doc.Get("metadata").Get("name").Given() && doc.Get("items") == nil {
			return 0, fmt.Errorf("line %d: a Kubernetes object needs metadata.name", doc.Line)
		}
	}
	return len(documents), nil
}
