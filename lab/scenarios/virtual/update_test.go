package virtual

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hkctl/hkctl/controller/kube"
	"github.com/hkctl/hkctl/lab/sim"
	"github.com/hkctl/hkctl/proto/layout"
	"github.com/hkctl/hkctl/proto/version"
)

// install makes hkctl, and the node programs beside it, those of a version.
func (w world) install(version string) {
	w.t.Helper()
	if err := w.Sim().WritePrograms(version); err != nil {
		w.t.Fatal(err)
	}
	w.Version = version
}

func (w world) installCrashing(version string) {
	w.t.Helper()
	w.install(version)
	if err := w.Sim().WriteCrashingController(version); err != nil {
		w.t.Fatal(err)
	}
}

type change struct{ Disruption, Kind, Name, Detail string }

func (w world) planned() []change {
	w.t.Helper()
	return decode[struct{ Changes []change }](w, w.Must("plan", "-o", "json")).Changes
}

func (w world) expectPlanned(name string, texts ...string) {
	w.t.Helper()
	changes := w.planned()
	if !slices.ContainsFunc(changes, func(c change) bool {
		return c.Name == name && !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(c.Detail, text) })
	}) {
		w.t.Errorf("want %s with %q in %+v", name, texts, changes)
	}
}

// controllers returns the version in each control plane's binary.
func (w world) controllers(names ...string) (versions []string) {
	w.t.Helper()
	for _, name := range names {
		versions = append(versions, strings.Fields(w.fileOn(name, layout.ControllerBinary))[2])
	}
	return versions
}

// controllersDown counts those whose unit is not running.
func (w world) controllersDown(names ...string) (down int) {
	for _, name := range names {
		if unit, _ := w.Sim().Host(w.server(name).ID).Host().Systemd.Unit(context.Background(), layout.ControllerUnit); unit.ActiveState != "active" {
			down++
		}
	}
	return down
}

func TestFirstPlanShowsEveryVersion(t *testing.T) {
	inWorld(t, func(w world) {
		w.WriteFile("cluster.yaml", cluster(1, 1, "k3s: {version: v1.34}"))
		w.expectPlanned("hk-controller", version.Current())
		w.expectPlanned("hcloud-ccm", "install 1.")
		if !slices.ContainsFunc(w.planned(), func(c change) bool { return c.Kind == "k3s" && strings.HasPrefix(c.Name, "v1.34.") }) {
			w.t.Errorf("the release is not in %+v", w.planned())
		}
	})
}

func TestUpdateIsPlannedConfirmedAndTakesStandbysFirst(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(3, 1))
		w.Fault("stop-controller", "prod-cp-1")
		w.Eventually("another controller is active", func() bool { return w.Hkctl(w.t.Context(), "rollout", "resume").Status == 0 })
		w.Fault("heal", "prod-cp-1")
		w.awaitReady()
		active := w.status().Controller

		w.install("v9.0.0")
		w.expectPlanned("hk-controller", version.Current(), "v9.0.0")
		w.expectPlanned("hcloud-ccm", "chart 1.")
		if result := w.Hkctl(w.t.Context(), "apply"); result.Status != 2 || w.status().ControllerVersion == "v9.0.0" {
			w.t.Fatalf("an update went ahead unconfirmed: %+v", result)
		}
		w.throughout("one controller at most is down", func() bool { return w.controllersDown(firstThree()...) <= 1 }, func() {
			w.Apply(cluster(3, 1, "rollout: {soak: 20s}"))
		})
		var steps []string
		for _, event := range w.events() {
			if event.Kind == layout.ControllerOnTrial || event.Kind == layout.ControllerUpdated {
				steps = append(steps, event.Node)
			}
		}
		var want []string
		for _, name := range append(slices.DeleteFunc(firstThree(), func(name string) bool { return name == active }), active) {
			want = append(want, name, name)
		}
		w.expect("the trials' starts and ends", steps, want...)
		for _, node := range w.status().Nodes {
			if host := w.Sim().Host(node.ServerID); node.AgentVersion != "v9.0.0" || host.Starts(layout.K3sServerUnit)+host.Starts(layout.K3sAgentUnit) != 1 {
				w.t.Errorf("k3s was restarted, or the agent is old, on %+v", node)
			}
		}
		w.Must("plan", "--exit-code")
	})
}

func TestCrashingControllerIsPutBackAndStopsTheUpdate(t *testing.T) {
	for name, controlPlanes := range map[string][]string{"one": {"prod-cp-1"}, "three": firstThree()} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w world) {
				old, file := version.Current(), cluster(len(controlPlanes), 1)
				w.Apply(file)
				w.installCrashing("v9.0.0")
				w.WriteFile("cluster.yaml", cluster(len(controlPlanes), 2))
				w.throughout("one controller at most is down", func() bool { return w.controllersDown(controlPlanes...) <= 1 }, func() {
					for range 2 {
						w.mentions(w.fails(1, "controller-put-back", "apply", "--yes"), "v9.0.0", "panic: this build cannot start")
					}
					time.Sleep(3 * time.Minute)
				})
				w.expect("the controllers", w.controllers(controlPlanes...), slices.Repeat([]string{old}, len(controlPlanes))...)
				w.expectServers(append(slices.Clone(controlPlanes), "prod-general-1")...)
				if _, warned := w.status().Find("controller-put-back"); !warned || !w.status().Ready {
					w.t.Errorf("got %+v", w.status())
				}

				// The hkctl of before takes the update back, and a sound one then goes through.
				w.install(old)
				w.WriteFile("cluster.yaml", file)
				w.expectPlanned("hk-agent", "v9.0.0 to "+old)
				w.Apply(file)
				if f, warned := w.status().Find("controller-put-back"); warned {
					w.t.Errorf("left: %+v", f)
				}
				w.installCrashing("v9.0.1")
				w.fails(1, "controller-put-back", "apply", "--yes")
				w.install("v9.0.1") // The same version, with its files mended.
				w.Apply(file)
				w.expect("the controllers", w.controllers(controlPlanes...), slices.Repeat([]string{"v9.0.1"}, len(controlPlanes))...)
			})
		})
	}
}

func TestUpdateThatCannotReachEveryNodeIsRefusedOrSaysSo(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(3, 0))
		w.install("v9.0.0")
		agent := filepath.Join(w.Getenv("HKCTL_LIBEXEC"), "linux-amd64", layout.AgentProgram)
		if err := os.Remove(agent); err != nil {
			w.t.Fatal(err)
		}
		w.mentions(w.fails(2, "programs-missing", "apply", "--yes"), agent)

		w.Overrides["HKCTL_LIBEXEC"] = w.t.TempDir()
		w.mentions(w.fails(0, "update-skipped", "plan", "--exit-code"), version.Current())
		delete(w.Overrides, "HKCTL_LIBEXEC")

		w.install("v9.0.0")
		w.Fault("stop-agent", "prod-cp-2")
		if late := w.Hkctl(w.t.Context(), "apply", "--yes", "--timeout", "50s"); late.Status != 1 || !strings.Contains(late.Stderr, "the agent on prod-cp-2") {
			w.t.Errorf("got %+v", late)
		}
	})
}

func TestDeadControlPlaneHoldsNoUpdateUpAndCatchesUp(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(3, 0))
		w.Fault("power-off", "prod-cp-2")
		w.install("v9.0.0")
		w.Apply(cluster(3, 0)) // It powers the server on, too.
		w.expect("the controllers", w.controllers(firstThree()...), "v9.0.0", "v9.0.0", "v9.0.0")
	})
}

func TestInterruptedUpdateLeavesAddonsUntilTheNextApply(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1))
		// The release is as an hkctl with another pin would have left it.
		client := w.etcd().Kubernetes
		chart := func() string { return client.ReleaseVersion(kube.SystemNamespace, "metrics-server") }
		pinned := chart()
		w.install("v9.0.0")
		laptop, shut := context.WithCancel(w.t.Context())
		w.throughout("the update is watched", func() bool {
			if w.controllers("prod-cp-1")[0] != "v9.0.0" && w.status().Node("prod-cp-1").AgentVersion == "v9.0.0" {
				client.Backdate(kube.SystemNamespace, "metrics-server", "3.0.0")
				shut()
			}
			return true
		}, func() { w.Hkctl(laptop, "apply", "--yes") })
		shut()
		w.Eventually("the controller is new", func() bool { return w.controllers("prod-cp-1")[0] == "v9.0.0" })
		if time.Sleep(5 * time.Minute); chart() != "3.0.0" || !w.status().Ready {
			w.t.Fatalf("the chart is at %s, and the status is %+v", chart(), w.status())
		}
		w.expectPlanned("metrics-server", "3.0.0 to "+pinned)
		if w.Must("apply", "--yes"); chart() != pinned {
			w.t.Errorf("the chart is at %s", chart())
		}
	})
}

func TestOlderHkctlOnlyLooks(t *testing.T) {
	inWorld(t, func(w world) {
		w.install("v9.0.0") // The snapshots are older, so the first server takes its programs from hkctl.
		w.Apply(cluster(1, 1))
		if slices.Contains(w.nodesWith(layout.ControllerOnTrial), "prod-cp-1") || w.status().ControllerVersion != "v9.0.0" {
			w.t.Errorf("the snapshot's controller took the cluster: %s", w.Must("events"))
		}
		backup := w.backUp()
		w.install("v8.0.0")
		for _, args := range [][]string{{"status"}, {"doctor"}, {"events"}, {"logs", "prod-cp-1"}, {"kubeconfig"}, {"config", "export"}, {"backup", "list"}} {
			w.Must(args...)
		}
		writes := w.API.Stats().Writes
		for _, args := range [][]string{
			{"plan"}, {"apply", "--yes"}, {"node", "reboot", "prod-cp-1", "--yes"}, {"rollout", "pause"}, {"access", "grant", "dana", "--yes"},
			{"rotate", "k3s-tokens", "--yes"}, {"restore", backup, "--yes"}, {"backup", "delete", backup, "--yes"}, {"destroy", "--yes"},
		} {
			if result := w.Hkctl(w.t.Context(), args...); result.Status != 2 || !strings.Contains(result.Stderr, "get v9.0.0") {
				w.t.Errorf("%v: %+v", args, result)
			}
		}
		w.Fault("delete-server", "prod-cp-1")
		if w.mentions(w.fails(2, "hkctl-too-old", "restore", backup, "--yes"), "v9.0.0"); w.API.Stats().Writes > writes+1 {
			w.t.Errorf("%d writes at Hetzner", w.API.Stats().Writes-writes)
		}
	})
}

func TestApplyWhoseReplyIsLostSucceeds(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1))
		var killed atomic.Bool
		w.Sim().SetTap(func(write sim.Write, do func() error) error {
			err := do()
			if len(write.Record.GetApplied()) > 0 && !killed.Swap(true) {
				write.Kill()
				time.Sleep(time.Second)
			}
			return err
		})
		w.Apply(cluster(1, 2))
		if status := w.status(); !killed.Load() || status.Revision != 2 {
			w.t.Errorf("killed: %t; %+v", killed.Load(), status)
		}
	})
}

func TestSoakKeepsEachNodeUnderWatch(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 2, "rollout: {soak: 12m}"))
		began := time.Now()
		if w.Must("node", "restart", "prod-general-1", "prod-general-2", "--yes"); time.Since(began) < 24*time.Minute {
			w.t.Errorf("two nodes took %s", time.Since(began))
		}
	})
}
