package scenarios

import (
	"fmt"
	"os"
	"testing"

	"github.com/hkctl/hkctl/lab"
)

func TestMain(m *testing.M) { os.Exit(Main(m)) }

// sim starts sim machines for a test that runs beside others.
func sim(t *testing.T) *World {
	t.Helper()
	t.Parallel()
	return Start(t, lab.Options{Machines: lab.Sim})
}

// clusterFile describes a cluster with the pools "cp" and "general". Further top-level keys may be appended.
func clusterFile(name string, controlPlanes, workers int) string {
	return fmt.Sprintf(`version: 1
name: %s
control_planes:
  - {name: cp, type: cx23, location: fsn1, count: %d}
workers:
  - {name: general, type: cx23, location: fsn1, count: %d}
`, name, controlPlanes, workers)
}
