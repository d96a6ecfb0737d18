package virtual

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hkctl/hkctl/lab"
	"github.com/hkctl/hkctl/proto/layout"
)

// expectNoErrorEver goes by the events, which have every finding however brief.
func (w world) expectNoErrorEver() {
	w.t.Helper()
	for _, event := range w.events() {
		if event.Severity == "error" {
			w.t.Errorf("%+v", event)
		}
	}
}

// asSlowAsHetzner runs a scenario with the delays of real servers.
func asSlowAsHetzner(t *testing.T, scenario func(w world)) {
	inLab(t, lab.Options{Delays: lab.Delays{
		Request: 200 * time.Millisecond, Action: 3 * time.Second, Create: 25 * time.Second,
		Boot: 30 * time.Second, K3sStart: 25 * time.Second, NodeGrace: 50 * time.Second,
	}}, scenario)
}

func TestHealthyClusterRaisesNoError(t *testing.T) {
	for controlPlanes, network := range map[int]string{1: "network: {cni: flannel}", 3: "network: {cni: cilium}"} {
		t.Run(fmt.Sprint(controlPlanes), func(t *testing.T) {
			asSlowAsHetzner(t, func(w world) {
				step := func(args ...string) {
					w.t.Helper()
					w.Must(args...)
					w.awaitReady()
					if w.expectNoErrorEver(); w.t.Failed() {
						w.t.Fatalf("after %v", args)
					}
				}
				apply := func(workers int, k3s string) {
					w.t.Helper()
					w.WriteFile("cluster.yaml", cluster(controlPlanes, workers, network, "k3s: {version: "+k3s+"}"))
					step("apply", "--yes", "--allow-delete")
				}
				apply(2, "v1.33")
				time.Sleep(2 * time.Minute)
				apply(1, "v1.34")
				step("node", "reboot", "--all", "--yes")
				step("node", "replace", "prod-general-1", "--yes")
			})
		})
	}
}

func TestOneRefusalByAStartingServerStopsNoApply(t *testing.T) {
	asSlowAsHetzner(t, func(w world) {
		w.Apply(cluster(1, 1))
		w.WriteFile("cluster.yaml", cluster(1, 2))
		told := false
		w.throughout("the worker is watched", func() bool {
			server, exists := w.API.Server("prod-general-2")
			if exists && !told && w.Sim().Host(server.ID) != nil && w.Sim().Host(server.ID).Starts(layout.K3sAgentUnit) > 0 {
				told = true
				for _, line := range []string{"Node password rejected", "failed to retrieve configuration from server: not authorized", "failed to get CA certs: EOF"} {
					w.Sim().Host(server.ID).Log(layout.K3sAgentUnit, "k3s", "Waiting to retrieve agent configuration; server is not ready: "+line)
				}
			}
			return true
		}, func() { w.Must("apply", "--yes") })
		if w.expectNoErrorEver(); !strings.Contains(w.Must("logs", "prod-general-2"), "Node password rejected") {
			w.t.Error("the lines were not logged")
		}
	})
}

func TestFirstApplyStopsOnAFaultFromBeforeTheFirstBoot(t *testing.T) {
	// Within counts from the start of apply, and machines take 2 seconds to boot.
	for _, c := range []struct {
		fault, code string
		within      time.Duration
	}{
		{"no-policy prod-cp-1", "selinux-policy-missing", 10 * time.Second},
		{"no-policy prod-general-1", "selinux-policy-missing", 15 * time.Second},
		{"k3s-failure prod-cp-1 kubelet-flag", "k3s-bad-argument", 10 * time.Second},
		{"k3s-failure prod-general-1 reserved-label", "k3s-bad-label", 15 * time.Second},
		{"k3s-failure prod-general-1 not-authorized", "k3s-bad-token", 30 * time.Second},
		// These might pass, so they are named at once and given a minute.
		{"k3s-failure prod-cp-1 crash", "k3s-restarting", 75 * time.Second},
		{"dns prod-general-1", "dns-failing", 75 * time.Second},
		{"unreachable-download prod-general-1", "download-unreachable", 75 * time.Second},
	} {
		t.Run(c.fault, func(t *testing.T) {
			inWorld(t, func(w world) {
				args := strings.Fields(c.fault)
				w.Fault(args[0], args[1:]...)
				w.mentions(w.stops(cluster(1, 1), c.code, c.within), args[1])
			})
		})
	}
}

func TestExecSwitchedOffIsRefusedAndRecorded(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1, "controller: {exec: false}"))
		result := w.Hkctl(w.t.Context(), "exec", "prod-general-1", "--", "rm", "/etc/hostname")
		if result.Status == 0 || !strings.Contains(result.Stderr, "controller.exec") || w.fileOn("prod-general-1", "/etc/hostname") == "" {
			w.t.Errorf("got %+v", result)
		}
		if events := w.Must("events"); !strings.Contains(events, `was refused "rm"`) {
			w.t.Errorf("the attempt is not recorded:\n%s", events)
		}
		w.Apply(cluster(1, 1))
		w.Must("exec", "prod-general-1", "--", "true")
	})
}

func TestControlCharactersInAK3sLineReachNoOutput(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1))
		w.Fault("k3s-failure", "prod-general-1", "hangs")
		time.Sleep(8 * time.Second)
		w.Sim().Host(w.server("prod-general-1").ID).Log(layout.K3sAgentUnit, "k3s\x1b[2J", "invalid node labels: \x1b]0;title\x07\r\u009b2J\xff end")
		w.onlyError("k3s-bad-label")
		for _, args := range [][]string{{"doctor"}, {"events"}, {"logs", "prod-general-1"}, {"doctor", "-o", "json"}} {
			if out := w.Hkctl(w.t.Context(), args...).Stdout; !strings.Contains(out, "0;title") || strings.ContainsAny(out, "\x1b\x07\r\u009b") {
				w.t.Errorf("%v printed %q", args, out)
			}
		}
	})
}
