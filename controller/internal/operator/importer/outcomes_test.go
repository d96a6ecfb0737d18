package importer

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hkctl/hkctl/controller/internal/operator/importer/hetznerk3s"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/kubehetzner"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/setting"
)

func TestEverySettingHasAnOutcomeAndTheManualCountsThem(t *testing.T) {
	manual, err := os.ReadFile("../../../../docs/migrating.md")
	if err != nil {
		t.Fatal(err)
	}
	for release, table := range map[string]setting.Table{
		"kube-hetzner v2.18.4": kubehetzner.Table(), "kube-hetzner v3.1.0": kubehetzner.Table(), "hetzner-k3s 2.6.0": hetznerk3s.Table(),
	} {
		data, err := os.ReadFile(filepath.Join("testdata", "names", strings.ReplaceAll(release, " ", "-")+".txt"))
		if err != nil {
			t.Fatal(err)
		}
		names, counts := strings.Fields(string(data)), map[setting.Outcome]int{}
		for _, name := range names {
			entry, ok := table.Lookup(name)
			if counts[entry.Outcome]++; !ok || entry.Outcome != setting.Carried && entry.Why == "" {
				t.Errorf("%s: %s has no stated outcome", release, name)
			}
		}
		row := fmt.Sprintf("| %s | %d | %d | %d | %d |", release, len(names), counts[setting.Carried], counts[setting.NotNeeded], counts[setting.Unsupported])
		if !strings.Contains(string(manual), row) {
			t.Errorf("docs/migrating.md lacks the row %s", row)
		}
	}
}

// A table could call a setting carried over that no code reads.
func TestEveryCarriedSettingIsRead(t *testing.T) {
	features := write(t, filepath.Join(t.TempDir(), "kube.tf"), module(`enable_csi_driver_smb = true
  cni_plugin = "cilium"
  cluster_autoscaler_version = "v1.34.3"
  autoscaler_nodepools = [{ name = "a", server_type = "cx23", location = "fsn1", min_nodes = 0, max_nodes = 1 }]`, ""))
	for prefix, table := range map[string]setting.Table{"kh-": kubehetzner.Table(), "hk-": hetznerk3s.Table()} {
		paths, _ := filepath.Glob(fixture(prefix + "*"))
		var sources []*setting.Source
		for _, path := range append(paths, features) {
			_, d, err := read(path, Options{})
			if err != nil {
				t.Fatal(err)
			}
			sources = append(sources, d.Source)
		}
		for name, entry := range table {
			if entry.Outcome == setting.Carried && !slices.ContainsFunc(sources, func(s *setting.Source) bool { return s.Asked(name) }) {
				t.Errorf("%s%s is never read", prefix, name)
			}
		}
	}
}
