package bench

import (
	"testing"
	"time"

	"github.com/hkctl/hkctl/lab"
	"github.com/hkctl/hkctl/lab/labtest"
)

var modelDelays = labtest.HetznerLike()

// BenchmarkModel runs in real time, since virtual time would make computing free.
func BenchmarkModel(b *testing.B) {
	measure := func(row target, file string) {
		l := labtest.Start(b, lab.Options{Delays: modelDelays})
		began := time.Now()
		l.Apply(file)
		took, path := time.Since(began).Seconds(), labtest.ShortestPath(modelDelays).Seconds()
		row.record(took/path, "%.1f s over %.0f s", took, path)
		must(b, l.Close())
	}
	for range b.N {
		for _, c := range labtest.FirstApplies() {
			measure(target{applyOverModel.place, "first apply of 3 + 3, over the shortest path: " + c.Name, c.Limit, applyOverModel.format}, c.File)
		}
		measure(applyOverModel, largeClusterFile(500))
	}
}
