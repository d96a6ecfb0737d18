//go:build unix

package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
)

func TestPipeIsNeverWaitedFor(t *testing.T) {
	for pipe, text := range map[string]string{
		"pipe":                 "manifests: [pipe]",
		"folder/b.yaml":        "manifests: [folder]",
		"overlay/a.yaml":       "manifests: [overlay]",
		"k/kustomization.yaml": "manifests: [k]",
		"source":               "node: {files: [{path: /etc/a, source: source}]}",
		"secret":               "node: {files: [{path: /etc/a, secret: {file: secret}}]}",
	} {
		dir := writeFiles(t, map[string]string{"cluster.yaml": minimal + text, "folder/a.yaml": configMap("a"), "overlay/kustomization.yaml": "resources: [a.yaml]", "k/notes": ""})
		if err := syscall.Mkfifo(filepath.Join(dir, pipe), 0o600); err != nil {
			t.Fatal(err)
		}
		path := filepath.Join(dir, "cluster.yaml")
		c, found := Load(path)
		if c != nil {
			found = Resolve(c, path, os.LookupEnv)
		}
		if len(found) != 1 || found[0].GetLine() != 5 || !strings.Contains(found[0].GetMessage(), pipe) {
			t.Errorf("%s: got %v", pipe, found)
		}
		if _, found := Load(filepath.Join(dir, pipe)); !found.Has(finding.FileUnreadable) {
			t.Errorf("as the cluster file, got %v", found)
		}
	}
}

func TestClusterFileMayComeThroughAPipe(t *testing.T) {
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	go func() {
		_, _ = writer.WriteString(minimal)
		writer.Close()
	}()
	if c, found := Load(fmt.Sprint("/dev/fd/", reader.Fd())); c == nil {
		t.Error(found)
	}
}
