package scenarios

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/hkctl/hkctl/lab"
	"github.com/hkctl/hkctl/lab/labtest"
)

func readSample(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("..", "..", path))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// Reported in kube-hetzner #1089.
func TestImportedLonghornLabelsApply(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := labtest.Start(t, lab.Options{})
		l.WriteFile("kube.tf", readSample(t, "controller/internal/operator/importer/testdata/cases/kh-longhorn/kube.tf"))
		l.Apply(l.Must("import", "kube.tf"))
		if status := l.Must("status"); !strings.Contains(status, "k3s-storage-2") {
			t.Errorf("status lacks the second worker:\n%s", status)
		}
	})
}
