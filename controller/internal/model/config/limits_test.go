package config

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

func numbered(count int, format string) string {
	var text strings.Builder
	for i := range count {
		text.WriteString(strings.ReplaceAll(format, "#", strconv.Itoa(i)))
	}
	return text.String()
}

func aliasBomb(levels int) string {
	text := configMap("a") + "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < levels; i++ {
		text += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	return text
}

func autoscaledPools(count int) string {
	return minimal + "network: {private: false, pod_cidr: 10.128.0.0/9}\nworkers:\n" +
		numbered(count, "  - {name: p#, type: cx23, locations: [fsn1, nbg1], autoscale: {max: 2}, node: {files: [{path: /etc/a}]}}\n")
}

// allocated is a measure of work that a busy machine does not change.
func allocated(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestInputPastALimitIsRefusedEarly(t *testing.T) {
	const overlay, listed = minimal + "manifests: [m]\n", "resources: [a.yaml]\n"
	megabyte := strings.Repeat("x", 1<<20)
	diamonds := map[string]string{"cluster.yaml": minimal + "manifests: [d0]\n", "d30/kustomization.yaml": listed, "d30/a.yaml": configMap("a")}
	for i := range 30 {
		diamonds[fmt.Sprintf("d%d/kustomization.yaml", i)] = fmt.Sprintf("resources: [../l%d, ../r%[1]d]\n", i)
		for _, side := range []string{"l", "r"} {
			diamonds[fmt.Sprintf("%s%d/kustomization.yaml", side, i)] = fmt.Sprintf("resources: [../d%d]\nnamePrefix: %s\n", i+1, side)
		}
	}
	for name, files := range map[string]map[string]string{
		"aliases in a resource":      {"cluster.yaml": overlay, "m/kustomization.yaml": listed, "m/a.yaml": aliasBomb(12)},
		"aliases in a kustomization": {"cluster.yaml": overlay, "m/kustomization.yaml": aliasBomb(12)},
		"aliases in a patch":         {"cluster.yaml": overlay, "m/a.yaml": configMap("a"), "m/kustomization.yaml": listed + fmt.Sprintf("patches: [{patch: %q}]\n", aliasBomb(12))},
		"an alias in itself":         {"cluster.yaml": overlay, "m/kustomization.yaml": listed, "m/a.yaml": configMap("a") + "data: &a {b: *a}\n"},
		"aliases in many manifests":  {"cluster.yaml": minimal + fmt.Sprintf("x-a: &a %q\nmanifests:\n", aliasBomb(5)) + numbered(3000, "  - {name: m#, content: *a}\n")},
		"kustomized objects":         {"cluster.yaml": overlay, "m/kustomization.yaml": listed, "m/a.yaml": numbered(3000, configMap("m#")+"---\n")},
		"kustomized values":          {"cluster.yaml": overlay, "m/kustomization.yaml": listed, "m/a.yaml": numbered(6, configMap("m#")+"a: ["+strings.Repeat("aaaaaaa,", 170_000)+"]\n---\n")},
		"generated objects":          {"cluster.yaml": overlay, "m/kustomization.yaml": "configMapGenerator:\n" + numbered(3000, "- {name: m#, literals: [a=b]}\n")},
		"a dense document":           {"cluster.yaml": overlay, "m/a.yaml": configMap("a") + "a: [" + strings.Repeat("a,", 7<<20) + "]\n"},
		"sources":                    {"cluster.yaml": minimal + "node:\n  files:\n" + numbered(3000, "    - {path: /etc/f#, source: big}\n"), "big": megabyte},
		"secrets":                    {"cluster.yaml": minimal + "node:\n  files:\n" + numbered(3000, "    - {path: /etc/f#, secret: {file: big}}\n"), "big": megabyte},
		"pools":                      {"cluster.yaml": autoscaledPools(3000)},
		"locations":                  {"cluster.yaml": edit("location: fsn1", "locations: ["+numbered(50_000, "l#, ")+"]")},
		"a secret's path":            {"cluster.yaml": minimal + "addons: {traefik: {secret_values: {? " + strings.Repeat("a.", 400_000) + "a : b}}}\n"},
		"bases that double":          diamonds,
	} {
		t.Run(name, func(t *testing.T) {
			costly := name == "bases that double" || name == "kustomized values"
			if costly && os.Getenv("HKCTL_TEST_LONG") == "" {
				t.Skip("it takes seconds to reach this limit; set HKCTL_TEST_LONG")
			}
			path := filepath.Join(writeFiles(t, files), "cluster.yaml")
			var found finding.List
			spent := allocated(func() {
				var c *spec.Cluster
				if c, found = Load(path); c != nil {
					found = Resolve(c, path, os.LookupEnv)
				}
			})
			if !found.Has(finding.FileTooLarge) || found[0].GetLine() == 0 || spent > 1<<30 && !costly {
				t.Errorf("after allocating %d MiB, got %.300v", spent>>20, found)
			}
		})
	}
}

func TestWorkGrowsWithTheFile(t *testing.T) {
	for name, files := range map[string]func(count int) map[string]string{
		"autoscaled pools": func(n int) map[string]string { return map[string]string{"cluster.yaml": autoscaledPools(n - 1)} },
		"divided maxima": func(n int) map[string]string {
			return map[string]string{"cluster.yaml": autoscaledPools(n-1) + "k3s: {version: v1.33}\n"}
		},
		"secret values": func(n int) map[string]string {
			return map[string]string{"cluster.yaml": minimal + "addons: {traefik: {secret_values: {" + numbered(n, "k#: v, ") + "}}}\n"}
		},
		"manifests": func(n int) map[string]string {
			return map[string]string{"cluster.yaml": minimal + "manifests:\n" + numbered(n, "  - {name: m#, path: a.yaml}\n"), "a.yaml": configMap("a")}
		},
	} {
		work := func(count int) uint64 {
			path := filepath.Join(writeFiles(t, files(count)), "cluster.yaml")
			return allocated(func() {
				if c, found := Load(path); c == nil {
					t.Errorf("%s: %.300v", name, found)
				}
			})
		}
		if small, large := work(100), work(1000); large > 15*small {
			t.Errorf("%s: ten times as many take %d times the memory", name, large/small)
		}
	}
}

func TestMistakeThatCrashesKustomizeIsAFinding(t *testing.T) {
	for _, kustomization := range []string{"patches: [null]\n", "replacements: [{source: {kind: ConfigMap}, targets: [null]}]\n", "patches: [{path: a.yaml, target: {name: '('}}]\n"} {
		dir := writeFiles(t, map[string]string{"m/kustomization.yaml": "resources: [a.yaml]\n" + kustomization, "m/a.yaml": configMap("a")})
		if found := loadAsCommandsDo(t, filepath.Join(dir, "cluster.yaml"), []byte(minimal+"manifests: [m]\n")); !found.Has(finding.FileLocal) {
			t.Errorf("%s: got %v", kustomization, found)
		}
	}
}
