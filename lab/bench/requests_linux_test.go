package bench

import (
	"os"
	"strings"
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
	t.Run("100", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			l := countApply(t, 100, applyRequests100)
			before := l.API.Stats().Requests
			time.Sleep(time.Hour)
			if idle := l.API.Stats().Requests - before; !idleRequests100.record(float64(idle), "the hour after the apply, in virtual time") {
				t.Errorf("an idle hour took %d requests", idle)
			}
			l.Must("status")
		})
	})
	t.Run("1000", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			own, byCCM := countWorstHour(t, countApply(t, 1000, applyRequests1k))
			if !notReadyRequests.record(float64(own+byCCM), "%d are hkctl's and %d the CCM's, in the hour of the power cut and of all the CCM's rounds", own, byCCM) {
				t.Errorf("the hour took %d requests", own+byCCM)
			}
		})
	})
}

func countApply(t *testing.T, nodes int, row target) *labtest.Lab {
	l := labtest.Start(t, lab.Options{Delays: modelDelays})
	began := time.Now()
	l.Apply(largeClusterFile(nodes))
	made, byCCM := l.API.Stats(), l.API.CCMRequests()
	if all := made.Requests + byCCM; !row.record(float64(all), "%d are the CCM's, and %d hkctl's writes; %.0f s of virtual time", byCCM, made.Writes, time.Since(began).Seconds()) {
		t.Errorf("the apply took %d requests", all)
	}
	return l
}

// countWorstHour cuts a worker's power, which makes the controller list the servers more often at first.
// The CCM's rounds are hours apart, and each begins at its start, so a restart brings them all into this hour.
func countWorstHour(t *testing.T, l *labtest.Lab) (own, byCCM int) {
	const worker, noticedWithin = "bench-general-1", time.Minute
	notReady := func() int {
		nodes, err := l.Output(t.Context(), firstServer, "kubectl", "get", "nodes")
		must(t, err)
		return strings.Count(nodes, "NotReady")
	}
	own, byCCM = l.API.Stats().Requests, l.API.CCMRequests()
	l.Fault("power-off", worker)
	l.Fault("ccm-crash", firstServer)
	time.Sleep(noticedWithin)
	l.Fault("heal", firstServer)
	atFirst := notReady()
	time.Sleep(time.Hour - noticedWithin)
	own, byCCM = l.API.Stats().Requests-own, l.API.CCMRequests()-byCCM
	if atLast := notReady(); atFirst != 1 || atLast != 1 {
		t.Errorf("%d nodes were NotReady at first and %d at last, want one", atFirst, atLast)
	}
	if nodes := len(l.API.Servers()); byCCM < nodes {
		t.Errorf("the CCM made %d requests, so the hour had no round of all %d nodes", byCCM, nodes)
	}
	return own, byCCM
}
