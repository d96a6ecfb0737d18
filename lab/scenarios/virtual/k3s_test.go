package virtual

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hkctl/hkctl/lab/scenarios"
	"github.com/hkctl/hkctl/lab/sim/kubemodel"
	"github.com/hkctl/hkctl/proto/layout"
)

// refusedValues end a server's kubelet after k3s has told systemd that it is ready.
func refusedValues() []struct{ argument, code, cause string } {
	return []struct{ argument, code, cause string }{
		{"feature-gates=Nope=true", "k3s-bad-argument", "unrecognized feature gate: Nope"},
		{"cpu-manager-policy=nope", "k3s-restarting", "unknown policy"}, // No signature knows this one.
	}
}

func TestFirstApplyStopsWithTheCauseOfAnExitAfterReady(t *testing.T) {
	for _, c := range refusedValues() {
		for name, more := range map[string]string{"journal": "", "log file": ", server_config: {log: /var/log/k3s.log}"} {
			t.Run(c.argument+" "+name, func(t *testing.T) {
				inWorld(t, func(w world) {
					f := w.stops(cluster(3, 1, "k3s: {kubelet_args: ["+c.argument+"]"+more+"}"), c.code, 80*time.Second)
					w.mentions(f, c.cause)
					for _, event := range w.events() {
						if strings.Contains(event.Message, "etcd-no-quorum") || strings.Contains(event.Message, "no-active-controller") {
							w.t.Errorf("the user is sent to hkctl recover: %+v", event)
						}
					}
					w.Apply(cluster(3, 1))
				})
			})
		}
	}
}

func TestExitAfterReadyIsNamedAtOnceAndPutBack(t *testing.T) {
	for _, c := range refusedValues() {
		t.Run(c.argument, func(t *testing.T) {
			inWorld(t, func(w world) {
				w.Apply(cluster(3, 1))
				w.WriteFile("cluster.yaml", cluster(3, 1, "k3s: {kubelet_args: ["+c.argument+"]}"))
				began := time.Now()
				var named time.Duration
				w.throughout("doctor is asked", func() bool {
					if named == 0 && strings.Contains(w.Hkctl(w.t.Context(), "doctor").Stdout, c.cause) {
						named = time.Since(began)
					}
					return true
				}, func() { w.mentions(w.fails(1, "rollout-failed", "apply", "--yes"), c.cause, "was put back") })
				if named == 0 || named > 10*time.Second {
					w.t.Errorf("doctor named the cause after %s", named)
				}
				if took := time.Since(began); took > time.Minute {
					w.t.Errorf("the put-back took %s", took)
				}
			})
		})
	}
}

func TestDoctorNamesAnExitAfterReadyForAsLongAsItGoesOn(t *testing.T) {
	for _, c := range refusedValues() {
		t.Run(c.argument, func(t *testing.T) {
			inWorld(t, func(w world) {
				const dropIn = layout.K3sConfig + ".d/90-own.yaml"
				w.Apply(cluster(3, 1))
				host := w.Sim().Host(w.server("prod-cp-2").ID)
				host.WriteFile(dropIn, []byte("kubelet-arg+: ["+c.argument+"]\n"), 0o600)
				w.Fault("kill-unit", "prod-cp-2")
				time.Sleep(10 * time.Second)
				for range 200 {
					found := errorsIn(decode[scenarios.Report](w, w.Hkctl(w.t.Context(), "doctor", "-o", "json").Stdout))
					if len(found) != 1 || found[0].Code != c.code || w.status().Node("prod-cp-2").Ready {
						w.t.Fatalf("doctor found %+v", found)
					}
					w.mentions(found[0], "prod-cp-2", c.cause)
					time.Sleep(time.Second)
				}
				host.RemoveAll(dropIn)
				if took := w.awaitReady(); took > time.Minute {
					w.t.Errorf("the finding outlasted its cause by %s", took)
				}
			})
		})
	}
}

func TestRepeatedKillsAreNamedAndASingleOneIsNot(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(3, 1))
		w.Fault("kill-unit", "prod-cp-2")
		time.Sleep(30 * time.Second)
		w.expectNoErrorEver()
		w.Fault("kill-unit", "prod-cp-2")
		time.Sleep(20 * time.Second)
		w.mentions(w.onlyError("k3s-restarting"), "prod-cp-2")
		w.awaitReady()
	})
}

func TestApplyDoesNotWaitForAWorkersNextReport(t *testing.T) {
	inWorld(t, func(w world) {
		w.Fault("late-policy", "prod-general-1")
		apply := func(within time.Duration, more ...string) {
			w.t.Helper()
			began := time.Now()
			if w.Apply(cluster(1, 1, more...)); time.Since(began) > within {
				w.t.Errorf("apply of %v took %s", more, time.Since(began))
			}
		}
		state := func() string {
			unit, err := w.Sim().Host(w.server("prod-general-1").ID).Host().Systemd.Unit(w.t.Context(), layout.K3sAgentUnit)
			if err != nil {
				w.t.Fatal(err)
			}
			return unit.ActiveState
		}
		if apply(30 * time.Second); state() != "activating" {
			w.t.Errorf("apply waited until the unit was %s", state())
		}
		// Network policies are enforced only from then on.
		if took := w.Eventually("the unit is active", func() bool { return state() == "active" }); took > 15*time.Second {
			w.t.Errorf("the unit stayed activating for %s", took)
		}
		apply(time.Minute, "k3s: {agent_config: {debug: true}}", "node: {hooks: {after_k3s: ['true']}}")
		w.expectNoErrorEver()
	})
}

func TestFirstStartThatIsCutShortIsFoundedAgain(t *testing.T) {
	for _, cut := range []string{"kill-unit", "reset"} {
		t.Run(cut, func(t *testing.T) {
			inWorld(t, func(w world) {
				cuts := 0
				w.throughout("the founder is watched", func() bool {
					server, exists := w.API.Server("prod-cp-1")
					if !exists || cuts == 2 || w.Sim().Host(server.ID) == nil {
						return true
					}
					host := w.Sim().Host(server.ID)
					// Each cut waits for a start that began with no files of etcd's.
					if host.Exists(layout.K3sEtcdData) && host.Exists(layout.K3sDataDir+"/server/db-set-aside") == (cuts == 1) {
						cuts++
						w.Fault(cut, "prod-cp-1")
					}
					return true
				}, func() { w.Apply(cluster(3, 1)) })
				w.expectMembers(firstThree()...)
				again := slices.DeleteFunc(w.repairs("prod-cp-1"), func(e scenarios.Event) bool { return !strings.Contains(e.Message, "founded again") })
				if len(again) != 2 {
					w.t.Errorf("after %d cuts, the repairs are %+v", cuts, w.repairs("prod-cp-1"))
				}
			})
		})
	}
}

func TestFoundingAgainIsGivenUp(t *testing.T) {
	inWorld(t, func(w world) {
		w.Fault("k3s-failure", "prod-cp-1", "unfinished-etcd")
		w.mentions(w.stops(cluster(1, 1), "etcd-no-bootstrap-data", time.Minute), "consistent index")
	})
}

func TestDataOfAFoundedClusterIsNeverSetAside(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1))
		w.Fault("k3s-failure", "prod-cp-1", "unfinished-etcd")
		w.onlyError("etcd-no-bootstrap-data")
		time.Sleep(time.Minute)
		w.Fault("heal", "prod-cp-1")
		w.awaitReady()
		w.expectMembers("prod-cp-1")
	})
}

func TestBackupAndRestoreWorkWithALogFile(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1, "k3s: {server_config: {log: /var/log/k3s.log}}"))
		// A drop-in of the user's can still silence k3s.
		w.Sim().Host(w.server("prod-cp-1").ID).WriteFile(layout.K3sConfig+".d/90-own.yaml", []byte("alsologtostderr: false\n"), 0o600)
		w.Must("restore", w.backUpAndMoveOn(), "--yes")
		w.expectRecovered("then", "prod-cp-1")
	})
}

func TestClusterWithoutDNSIsNotReady(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1))
		w.Fault("bad-image", "prod-cp-1", "coredns")
		w.mentions(w.onlyError("addon-image-invalid"), "coredns")
		w.Fault("heal", "prod-cp-1")
		w.awaitReady()

		w.etcd().Kubernetes.SetPackaged(kubemodel.Packaged{})
		w.mentions(w.onlyError("addon-not-deployed"), "coredns")
		w.Must("node", "restart", "prod-cp-1", "--yes")
		w.awaitReady()

		w.Apply(cluster(1, 1, `k3s: {server_config: {disable: "coredns,runtimes"}}`))
	})
}

func TestSettingsThatK3sRefusesAreNamedByTheirKind(t *testing.T) {
	for setting, want := range map[string]struct{ code, text string }{
		"k3s: {server_config: {kube-proxy-arg: [nope=1]}}":                                         {"k3s-bad-argument", "--nope"},
		"k3s: {server_config: {etcd-arg: [quota-backend-bytes=8GB]}}":                              {"k3s-bad-argument", "quota-backend-bytes"},
		"node: {files: [{path: " + layout.K3sConfig + ".d/90-own.yaml, content: 'debug: maybe'}]}": {"k3s-bad-key", "invalid boolean value"},
	} {
		t.Run(want.text, func(t *testing.T) {
			inWorld(t, func(w world) { w.mentions(w.stops(cluster(1, 0, setting), want.code, 20*time.Second), want.text) })
		})
	}
	t.Run("token", func(t *testing.T) {
		inWorld(t, func(w world) {
			w.Fault("k3s-failure", "prod-cp-2", "join-token")
			w.mentions(w.stops(cluster(3, 0), "k3s-bad-token", 40*time.Second), "prod-cp-2", "not authorized")
		})
	})
}
