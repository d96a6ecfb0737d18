package virtual

import (
	"testing"
	"time"

	"github.com/hkctl/hkctl/lab"
	"github.com/hkctl/hkctl/lab/labtest"
)

func TestFirstApplyTakesOneBoot(t *testing.T) {
	for _, c := range labtest.FirstApplies() {
		t.Run(c.Name, func(t *testing.T) {
			inExactLab(t, lab.Options{Delays: labtest.HetznerLike()}, func(w world) {
				began := time.Now()
				w.Apply(c.File)
				took, floor := time.Since(began), labtest.ShortestPath(labtest.HetznerLike())
				ratio := took.Seconds() / floor.Seconds()
				if w.t.Logf("%s over %s: %.2f times", took, floor, ratio); ratio > c.Limit {
					w.t.Errorf("want at most %.1f times\n%s", c.Limit, w.Must("events"))
				}
				w.expectNoChanges()
			})
		})
	}
}
