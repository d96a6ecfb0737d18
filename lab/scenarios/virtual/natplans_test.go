package virtual

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func (w world) madeTemporaryNAT() bool {
	return slices.Contains(w.nodesWith("server-created"), "prod-nat-temp-1")
}

func TestTwoNATServersBecomeOneAndKeepTheFirstAddress(t *testing.T) {
	for name, c := range map[string]struct{ fault, to string }{
		"off": {"power-off", "cx23"}, "deleted": {"delete-server", "cx23"}, "resized": {"", "cx33"}, "replaced": {"", "cax11"},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w world) {
				w.Apply(behindNAT(1, "{type: cx23, count: 2}"))
				first := w.cloudServer("prod-nat-1").PublicNet.IPv4
				if c.fault != "" {
					w.Fault(c.fault, "prod-nat-1")
					w.expectFailover("prod-nat-1")
				}
				plan := w.planOf(behindNAT(1, "{type: "+c.to+"}"))
				w.keepingAWayOut(func() { w.Must("apply", "--yes", "--allow-delete") })
				// By ID, since Hetzner hands a released address out again.
				if left := w.natServers(); len(left) != 1 || w.cloudServer(w.activeNAT()).PublicNet.IPv4.ID != first.ID {
					w.t.Errorf("%s was not kept by the plan\n%s", first.IP, plan)
				}
				if made := w.madeTemporaryNAT(); made || strings.Contains(plan, "nat-temp") {
					w.t.Errorf("no temporary server is needed; made: %t, by the plan\n%s", made, plan)
				}
				w.expectNoChanges()
			})
		})
	}
}

func TestHungSoleNATIsReplaced(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(behindNAT(1, "{type: cx23}"))
		addresses := w.egress()
		w.Fault("partition", "prod-nat-1")
		time.Sleep(15 * time.Second)
		w.Must("node", "reset", "prod-nat-1", "--yes")
		time.Sleep(20 * time.Second)
		began := time.Now()
		result := w.Hkctl(w.t.Context(), "node", "replace", "prod-nat-1", "--yes")
		if result.Status != 0 || w.madeTemporaryNAT() || time.Since(began) > 2*time.Minute {
			w.t.Fatalf("after %s, got %+v", time.Since(began), result)
		}
		w.expectText(result.Stdout+result.Stderr, []string{"not made if prod-nat-1 stays down"}, []string{"another NAT server"})
		w.expect("the way out", []string{w.leavesFrom()}, addresses...)
	})
}

func TestPlanNamesTheLocationOfANewServer(t *testing.T) {
	inWorld(t, func(w world) {
		file := func(nat, workers string) string {
			return strings.Replace(behindNAT(1, nat), "location: nbg1, count: 1", workers, 1)
		}
		w.Apply(file("{type: cx23}", "location: nbg1, count: 1"))
		w.WriteFile("cluster.yaml", file("{type: cx23, count: 2, location: hel1}", "locations: [fsn1, nbg1], count: 2"))
		w.expectPlanned("prod-nat-2", "in hel1")
		w.expectPlanned("prod-general-2", "in fsn1")
		w.Must("apply", "--yes")
		w.expect("locations", []string{w.cloudServer("prod-nat-2").Location.Name, w.cloudServer("prod-general-2").Location.Name}, "hel1", "fsn1")
	})
}
