package bench

import (
	"testing"
	"time"

	"github.com/hkctl/hkctl/lab"
	"github.com/hkctl/hkctl/lab/labtest"
)

var modelDelays = lab.Delays{Create: 10 * time.Second, Boot: 20 * time.Second, K3sStart: 10 * time.Second}

// criticalPath is the first server's creation and boot, then those of all the
// others, during which etcd is founded, and then one start of k3s.
func criticalPath(d lab.Delays) time.Duration {
	server := d.Create + d.Boot
	return server + max(server, d.K3sStart) + d.K3sStart
}

// BenchmarkModel runs in real time, since virtual time would make computing free.
func BenchmarkModel(b *testing.B) {
	for range b.N {
		l := labtest.Start(b, lab.Options{Delays: modelDelays})
		began := time.Now()
		l.Apply(largeClusterFile(500))
		took, path := time.Since(began).Seconds(), criticalPath(modelDelays).Seconds()
		applyOverModel.record(took/path, "%.1f s over %.0f s", took, path)
		must(b, l.Close())
	}
}
