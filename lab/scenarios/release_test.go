package scenarios

import (
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/hkctl/hkctl/lab/watch"
)

func TestApplyFromANewerHkctlUpdatesTheCluster(t *testing.T) {
	w := kubernetes(t)
	w.Apply(clusterFile("prod", 1, 1) + lean)
	before := w.on("prod-general-1", "systemctl", "show", "--value", "--property=InvocationID", "k3s-agent")
	release := func(version string) (hkctl, libexec string) {
		dir := t.TempDir()
		if err := inRepository("env", "VERSION="+version, "scripts/build.sh", "--quick", dir); err != nil {
			t.Fatal(err)
		}
		return filepath.Join(dir, "bin", "hkctl"), filepath.Join(dir, "libexec", "hkctl")
	}
	type versions struct {
		Controller string `json:"controller_version"`
		Nodes      []struct {
			Agent string `json:"agent_version"`
		}
	}
	running := func() []string {
		got := Decode[versions](w.Hkctl("status", "-o", "json"))
		return []string{got.Controller, got.Nodes[0].Agent, got.Nodes[1].Agent}
	}

	w.step(t, "a broken agent is rolled back", func(w *World, t *testing.T) {
		old := running()[1]
		hkctl, libexec := release("v99.0.0")
		agent := filepath.Join(libexec, "linux-"+runtime.GOARCH, "hk-agent")
		if err := os.WriteFile(agent, []byte("#!/bin/sh\nexit 1\n"), 0o700); err != nil {
			t.Fatal(err)
		}
		w.With("HKCTL_LIBEXEC="+libexec).Spawn(nil, hkctl, "apply", "--yes").Wait().Expect(0, "agent-update-rolled-back")
		w.Spawn(nil, hkctl, "exec", "prod-general-1", "--", "true").Wait().Expect(0)
		if got := running(); !slices.Equal(got, []string{"v99.0.0", old, old}) {
			t.Errorf("the controller and the agents run %v", got)
		}
	})

	w.step(t, "a sound one is kept", func(w *World, t *testing.T) {
		hkctl, libexec := release("v99.0.1")
		w.With("HKCTL_LIBEXEC="+libexec).Spawn(nil, hkctl, "apply", "--yes").Wait().Expect(0)
		if got := running(); !slices.Equal(got, []string{"v99.0.1", "v99.0.1", "v99.0.1"}) {
			t.Errorf("the controller and the agents run %v", got)
		}
		if w.on("prod-general-1", "systemctl", "show", "--value", "--property=InvocationID", "k3s-agent") != before {
			t.Error("k3s was restarted")
		}
	})
}

func TestLiveCheckPassesInTheLab(t *testing.T) {
	w := kubernetes(t)
	w.Patience = 40 * time.Minute
	script, err := filepath.Abs("../../scripts/test-live.sh")
	if err != nil {
		t.Fatal(err)
	}
	w.Spawn(nil, script).Wait().Expect(0)
	report, err := os.ReadFile(filepath.Join(w.Dir, "live-report.md"))
	if left := w.API.Resources(); err != nil || len(left) > 0 {
		t.Errorf("left: %v; report: %v", left, err)
	}
	t.Logf("%s", report)
	// The script runs hkctl itself, so the watch reads none of its plans. It replaces one server, and destroys six, the ingress and the control planes' addresses.
	lost := map[watch.Kind]int{}
	for _, loss := range w.TakeLosses() {
		lost[loss.Kind]++
	}
	if want := (map[watch.Kind]int{watch.Server: 7, watch.LoadBalancer: 1, watch.PrimaryIP: 6}); !maps.Equal(lost, want) {
		t.Errorf("lost %v, want %v", lost, want)
	}
}
