package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
)

func writeFiles(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func configMap(name string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + name + "\n"
}

const withSecrets = minimal + `node:
  files: [{path: /etc/a, source: a.txt}, {path: /etc/b, secret: {file: key}}]
backup:
  s3:
    endpoint: s3.example.com
    bucket: backups
    access_key: {env: ACCESS}
    secret_key: {file: key}
`

func TestResolveReadsSecretsAndFiles(t *testing.T) {
	path := filepath.Join(writeFiles(t, map[string]string{"cluster.yaml": withSecrets, "a.txt": "\ufeffone\r\ntwo\r\n", "key": "s3cret\n"}), "cluster.yaml")
	c, found := Load(path)
	if len(found) > 0 || c.Backup.S3.SecretKey.Reveal() != "" {
		t.Fatalf("Load must leave secrets alone: %v", found)
	}
	found = Resolve(c.Clone(), path, func(string) (string, bool) { return "", false })
	if len(found) != 1 || !found.Has(finding.FileSecret) || found[0].GetLine() != 11 || !strings.Contains(found[0].GetFix(), "ACCESS") {
		t.Errorf("an unset variable gave %v", found)
	}
	if found := Resolve(c, path, func(string) (string, bool) { return " id\n", true }); len(found) > 0 {
		t.Fatal(found)
	}
	got := []string{c.Backup.S3.AccessKey.Reveal(), c.Backup.S3.SecretKey.Reveal(), c.Node.Files[0].Text(), c.Node.Files[1].Text()}
	if want := "id|s3cret|one\ntwo\n|s3cret\n"; strings.Join(got, "|") != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestManifestsBecomeText(t *testing.T) {
	path := filepath.Join(writeFiles(t, map[string]string{
		"cluster.yaml":               minimal + "manifests: [one.yaml, folder, {path: overlay}]\n",
		"one.yaml":                   "\ufeff" + strings.ReplaceAll(configMap("one"), "\n", "\r\n"),
		"folder/b.yml":               strings.TrimSpace(configMap("b")),
		"folder/c/d.yaml":            configMap("d"),
		"folder/README.md":           "not: [a manifest",
		"folder/.hidden.yaml":        "not: [a manifest",
		"base/kustomization.yaml":    "resources: [map.yaml]\n",
		"base/map.yaml":              configMap("map"),
		"overlay/kustomization.yaml": "resources: [../base]\nnamePrefix: prod-\ncommonAnnotations: {home: https://example.com}\n",
	}), "cluster.yaml")
	c, found := Load(path)
	if len(found) > 0 {
		t.Fatal(found)
	}
	if found := Resolve(c, path, os.LookupEnv); len(found) > 0 {
		t.Fatal(found)
	}
	for i, want := range []string{configMap("one"), configMap("b") + "---\n" + configMap("d"), "name: prod-map"} {
		if got := c.Manifests[i].Content; !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", c.Manifests[i].Name, got, want)
		}
	}
}

func TestBadManifestsAreRefusedByLoad(t *testing.T) {
	for says, files := range map[string]map[string]string{
		"no such file":     {},
		"needs kind":       {"m/a.yaml": "apiVersion: v1\n"},
		"line 2":           {"m/a.yaml": "a: 1\nb: c: d\n"},
		"no Kubernetes":    {"m/notes.txt": "x"},
		"only local files": {"m/kustomization.yaml": "resources: [https://127.0.0.1:1/a.yaml]\n"},
		"absent.yaml":      {"m/kustomization.yaml": "resources: [absent.yaml]\n"},
	} {
		files["cluster.yaml"] = minimal + "manifests:\n  - m\n"
		_, found := Load(filepath.Join(writeFiles(t, files), "cluster.yaml"))
		if len(found) != 1 || !found.Has(finding.FileLocal) || found[0].GetLine() != 6 || !strings.Contains(found[0].GetMessage(), says) {
			t.Errorf("want %q on line 6, got %v", says, found)
		}
	}
}
