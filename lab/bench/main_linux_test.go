package bench

import (
	"fmt"
	"os"
	"testing"

	"github.com/hkctl/hkctl/lab/bench/remote"
	"github.com/hkctl/hkctl/lab/labtest"
	"github.com/hkctl/hkctl/lab/scenarios"
)

func TestMain(m *testing.M) {
	if os.Getenv(remote.Variable) != "" {
		if err := serveBroadcasts(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	status := scenarios.Main(m)
	results.print(os.Stdout)
	os.Exit(status)
}

const onlyCCM = labtest.OnlyCCM

// clusterFile describes three control planes and the rest workers, with the CCM as the only add-on.
func clusterFile(nodes int) string {
	return fmt.Sprintf(`version: 1
name: bench
control_planes:
  - {name: cp, type: cx23, location: fsn1, count: 3}
workers:
  - {name: general, type: cx23, location: fsn1, count: %d}
`, nodes-3) + onlyCCM
}

// largeClusterFile has no private network, since one holds only 100 servers.
func largeClusterFile(nodes int) string {
	return clusterFile(nodes) + "network: {private: false, pod_cidr: 10.128.0.0/14}\n"
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
