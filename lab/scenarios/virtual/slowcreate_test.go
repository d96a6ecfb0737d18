package virtual

import (
	"strings"
	"testing"
	"time"

	"github.com/hkctl/hkctl/lab"
	"github.com/hkctl/hkctl/lab/hetzner"
)

// inSlowWorld runs a scenario in a lab where Hetzner takes this long to create a server.
func inSlowWorld(t *testing.T, create time.Duration, scenario func(w world)) {
	inLab(t, lab.Options{Delays: lab.Delays{Create: create, Boot: 90 * time.Second}}, scenario)
}

func TestCopyingASnapshotIsNoPartOfTheBoot(t *testing.T) {
	inSlowWorld(t, 6*time.Minute, func(w world) {
		w.Apply(cluster(1, 1))
		w.expectServers("prod-cp-1", "prod-general-1")
	})
}

func TestAServerThatIsNeverCreatedIsNamed(t *testing.T) {
	inSlowWorld(t, 2*time.Hour, func(w world) {
		w.WriteFile("cluster.yaml", cluster(1, 0))
		w.mentions(w.fails(1, "first-server-silent", "apply", "--yes"), "in 30m", "initializing")
	})
}

func TestAnOrderThatIsHeldUpFollowsANewType(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 0))
		w.API.Fail(hetzner.Failure{Method: "POST", PathPrefix: "/servers", Code: "locked", Count: -1})
		w.start(cluster(1, 1))
		w.start(strings.Replace(cluster(1, 1), "cx33", "cx23", 1))
		w.API.Heal()
		w.awaitReady()
		w.expectServers("prod-cp-1", "prod-general-1")
		if plan := w.Hkctl(w.t.Context(), "plan"); !strings.Contains(plan.Stdout, "No changes") {
			w.t.Errorf("the server is not the one that the file asks for:\n%s", plan.Stdout)
		}
	})
}
