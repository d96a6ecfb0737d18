package bench

import (
	"os"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hkctl/hkctl/lab"
	"github.com/hkctl/hkctl/lab/labtest"
)

// TestRequests counts in virtual time, so its figures do not depend on the machine, and a miss is a failure.
func TestRequests(t *testing.T) {
	if os.Getenv("HKCTL_BENCH") == "" {
		t.Skip("takes many minutes; run it with make bench BENCH=Requests")
	}
	for _, size := range []struct {
		nodes       int
		apply, idle target
	}{{100, applyRequests100, idleRequests100}, {1000, applyRequests1k, idleRequests1k}} {
		t.Run(strconv.Itoa(size.nodes), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l := labtest.Start(t, lab.Options{Delays: modelDelays})
				began := time.Now()
				l.Apply(largeClusterFile(size.nodes))
				made, byCCM := l.API.Stats(), l.API.CCMRequests()
				if all := made.Requests + byCCM; !size.apply.record(float64(all), "%d are the CCM's, and %d hkctl's writes; %.0f s of virtual time", byCCM, made.Writes, time.Since(began).Seconds()) {
					t.Errorf("the apply took %d requests", all)
				}
				t.Logf("the apply: %d requests by hkctl, %d of them writes, and %d by the CCM", made.Requests, made.Writes, byCCM)
				time.Sleep(time.Hour)
				// The CCM's rounds are hours apart, so TestCCMLeavesMostOfTheRateLimit watches it for longer.
				if idle := l.API.Stats().Requests - made.Requests; !size.idle.record(float64(idle), "the hour after the apply, in virtual time") {
					t.Errorf("an idle hour took %d requests", idle)
				}
				l.Must("status")
			})
		})
	}
}
