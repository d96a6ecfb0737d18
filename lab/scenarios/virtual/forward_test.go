package virtual

import (
	"strings"
	"testing"
	"time"
)

// behindBalancer is a cluster whose controllers can be reached only through a load balancer, which takes each in turn.
const behindBalancer = `version: 1
name: p
control_planes:
  - {name: cp, type: cx23, location: fsn1, count: 3, public_ipv4: false, public_ipv6: false}
api: {load_balancer: {enabled: true}}
network: {nat: {type: cx23}}
`

// turns is enough runs of a command for each controller to get two.
const turns = 6

func TestAnyControllerServesAnyCall(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(behindBalancer)
		for _, args := range [][]string{
			{"status"}, {"doctor"}, {"events"}, {"logs", "p-cp-2"}, {"exec", "p-cp-3", "--", "systemctl", "is-active", "k3s"},
			{"plan", "--exit-code"}, {"history"}, {"kubeconfig"}, {"backup", "create"},
		} {
			for range turns {
				w.Must(args...)
			}
		}
		for _, size := range []string{"1", "2", "3"} {
			w.Apply(behindBalancer + "rollout: {max_unavailable: " + size + "}\n")
		}
	})
}

func TestForwardedCallsKeepTheirCaller(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(behindBalancer)
		// Each credential is used at once, before a standby has heard of it.
		viewer := w.elsewhere(w.grant("ci"))
		for range turns {
			viewer.Must("status")
			viewer.fails(2, "admin-needed", "backup", "create")
		}
		dana := w.elsewhere(w.grant("dana", "--role", "admin"))
		for range turns {
			dana.Must("exec", "p-cp-1", "--", "systemctl", "is-active", "k3s")
		}
		if audit := w.Must("events", "--audit"); strings.Count(audit, "dana ran ") != turns {
			w.t.Errorf("want %d commands of dana's in:\n%s", turns, audit)
		}
		first, second, third := dana.watch(), dana.watch(), dana.watch()
		w.Must("access", "revoke", "dana", "--yes")
		dana.expectCutOff(first, 2*time.Second, "revoked")
		dana.expectCutOff(second, 2*time.Second, "revoked")
		dana.expectCutOff(third, 2*time.Second, "revoked")
	})
}

func TestBalancerLeadsToTheNextActiveController(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(behindBalancer)
		time.Sleep(5 * time.Second)
		lost := w.status().Controller
		w.Fault("power-off", lost)
		time.Sleep(time.Minute)
		for range turns {
			if now := w.status().Controller; now == lost || now == "" {
				w.t.Fatalf("the status is that of %q", now)
			}
		}
	})
}

// A recovery keeps the data of the node that serves the call, so that call must not be forwarded.
func TestRecoverReachesItsNodeThroughTheBalancer(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(behindBalancer)
		time.Sleep(5 * time.Second)
		for range turns {
			if f := w.fails(2, "recovery-refused", "recover", "--node", "p-cp-9", "--yes"); len(f.Evidence) != 3 {
				w.t.Fatalf("not every controller was found: %+v", f)
			}
		}
		w.faultOn("power-off", "p-cp-1", "p-cp-2")
		time.Sleep(time.Minute)
		w.Must("recover", "--node", "p-cp-3", "--yes")
		w.awaitReady()
	})
}
