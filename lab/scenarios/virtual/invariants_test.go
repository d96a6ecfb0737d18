package virtual

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hkctl/hkctl/lab"
	"github.com/hkctl/hkctl/lab/labtest"
	"github.com/hkctl/hkctl/lab/sim"
)

func TestEmptyListingRevokesAndReplacesNothing(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1))
		w.Fault("empty-list", "always")
		time.Sleep(70 * time.Second) // Past the next listing.
		w.Fault("heal")
		w.expect("servers taken for gone", w.nodesWith("server-gone"))
		w.expectServers("prod-cp-1", "prod-general-1")
	})
}

func TestSecretInAJournalIsHidden(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 0))
		server, _ := w.API.Server("prod-cp-1")
		w.Sim().Host(server.ID).Log("k3s.service", "k3s", "careless about "+w.API.Token())
		if logs := w.Must("logs", "prod-cp-1"); !strings.Contains(logs, "careless about") || strings.Contains(logs, w.API.Token()) {
			w.t.Errorf("got %s", logs)
		}
	})
}

func TestApplyEndsAtItsTimeoutAndSaysWhatItWaitedFor(t *testing.T) {
	inWorld(t, func(w world) {
		w.Fault("never-dials", "prod-general-1")
		w.WriteFile("cluster.yaml", cluster(1, 1, "controller: {boot_timeout: 1m}"))
		if f := w.fails(1, "apply-timed-out", "apply", "--yes", "--timeout", "20s"); !strings.Contains(strings.Join(f.Evidence, " "), "prod-general-1") {
			w.t.Errorf("got %+v", f)
		}
	})
}

func TestCutOffControllerStopsBeforeAnotherStarts(t *testing.T) {
	inWorld(t, func(w world) {
		logged := func(server, text string) bool {
			journal, err := w.Output(w.t.Context(), server, "journalctl", "-u", "hk-controller")
			return err == nil && strings.Contains(journal, text)
		}
		w.Apply(cluster(3, 0))
		w.Fault("private-partition", "prod-cp-1")
		w.Eventually("another controller takes over", func() bool { return logged("prod-cp-2", "has taken over") || logged("prod-cp-3", "has taken over") })
		if !logged("prod-cp-1", "no longer active") {
			w.t.Error("two controllers are active")
		}
	})
}

// The file may turn draining off, which shows that the lab sees each kind of undrained disruption.
func TestLabSeesUndrainedDisruptions(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const undrained = "rollout: {drain: false}"
		w := world{labtest.Start(t, lab.Options{}), t}
		w.Apply(cluster(1, 2, undrained))
		expect := func(kind sim.DisruptionKind, work func()) {
			t.Helper()
			time.Sleep(time.Minute)
			before := len(w.Undrained())
			work()
			if got := w.Undrained()[before:]; !slices.ContainsFunc(got, func(d sim.Disruption) bool { return d.Kind == kind }) {
				t.Errorf("got %v, want a node of which %s", got, kind)
			}
		}
		expect(sim.Rebooted, func() { w.Must("node", "reboot", "prod-general-1", "--yes") })
		expect(sim.K3sStopped, func() { w.Apply(cluster(1, 2, undrained, morePods)) })
		expect(sim.ServerDeleted, func() { w.Apply(cluster(1, 1, undrained, morePods), "--allow-delete") })
	})
}
