package virtual

import (
	"os"
	"testing"
	"time"

	"github.com/hkctl/hkctl/lab"
	"github.com/hkctl/hkctl/lab/labtest"
)

func TestFirstApplyTakesOneBoot(t *testing.T) {
	clusters := labtest.FirstApplies()
	if os.Getenv("HKCTL_TEST_LONG") != "" {
		clusters = append(clusters, labtest.FirstApply{Name: "500", Limit: 1.1, File: cluster(3, 497, labtest.OnlyCCM, "network: {private: false, pod_cidr: 10.128.0.0/14}")})
	}
	for _, c := range clusters {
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
