package scenarios

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hkctl/hkctl/lab"
)

func TestInitThenApplyInAnEmptyFolder(t *testing.T) {
	w := sim(t)
	w.Hkctl("init").Expect(0)
	w.Hkctl("init").Expect(2, "exists already")
	w.Hkctl("validate").Expect(0, "is valid")
	w.Spawn(nil, "hk-lab", "run", "--machines", "sim", "--", "hkctl", "apply", "--yes").Wait().Expect(0, "Monthly cost", "Where the time went", "Cluster demo is ready")
}

func TestApplyBuildsTheClusterAndASecondApplyChangesNothing(t *testing.T) {
	w := sim(t).With("HKCTL_LIBEXEC=" + t.TempDir()) // Snapshots need no node programs.
	file := clusterFile("prod", 3, 3)
	w.Write("cluster.yaml", file)
	w.Hkctl("plan", "--exit-code").Expect(3, "prod-general-3")
	if writes := w.API.Stats().Writes; writes != 0 {
		t.Errorf("plan made %d writes", writes)
	}

	status := Decode[Status](w.Apply(file, "-o", "json"))
	w.ExpectServers("prod-cp-1", "prod-cp-2", "prod-cp-3", "prod-general-1", "prod-general-2", "prod-general-3")
	for _, server := range w.API.Servers() {
		if node := status.Node(server.Name); !node.Ready || !node.Connected || node.ServerID != server.ID || !strings.Contains(node.K3sVersion, "+k3s") {
			t.Errorf("server %s (%d) is the node %+v", server.Name, server.ID, node)
		}
	}
	w.Hkctl("doctor").Expect(0, "No errors")
	w.Hkctl("kubeconfig").Expect(0, "server: https://")
	w.Hkctl("plan", "--exit-code").Expect(0, "No changes")

	starts := func() (n int) {
		for _, node := range status.Nodes {
			n += strings.Count(w.Hkctl("logs", node.Name, "-u", "k3s", "-u", "k3s-agent").Expect(0).Stdout, "Starting k3s")
		}
		return n
	}
	writes, started := w.API.Stats().Writes, starts()
	again := Decode[Status](w.Apply(file, "-o", "json"))
	if now := w.API.Stats().Writes; now != writes || again.Revision != status.Revision {
		t.Errorf("the second apply made %d writes, and revision %d of %d", now-writes, again.Revision, status.Revision)
	}
	if now := starts(); now != started || started < len(status.Nodes) {
		t.Errorf("k3s had started %d times, and now has %d times", started, now)
	}
}

func TestRaisingACountAddsNodes(t *testing.T) {
	w := sim(t)
	w.Apply(clusterFile("prod", 1, 1))
	status := Decode[Status](w.Apply(clusterFile("prod", 1, 3), "-o", "json"))
	w.ExpectServers("prod-cp-1", "prod-general-1", "prod-general-2", "prod-general-3")
	if !status.Node("prod-general-3").Ready || w.API.Stats().ServersCreated != 4 {
		t.Errorf("after %d creates the nodes are %+v", w.API.Stats().ServersCreated, status.Nodes)
	}
	w.Write("cluster.yaml", clusterFile("prod", 1, 2))
	w.Hkctl("apply", "--yes").Expect(2, "--allow-delete", "prod-general-3")
}

func TestMixesX86AndArm(t *testing.T) {
	t.Parallel()
	for _, system := range []string{"microos", "ubuntu-24.04"} {
		t.Run(system, func(t *testing.T) {
			w := sim(t)
			w.Apply(clusterFile("prod", 1, 1) + "  - {name: arm, type: cax11, location: fsn1, count: 1}\nos: " + system + "\n")
			x86, _ := w.API.Server("prod-general-1")
			arm, _ := w.API.Server("prod-arm-1")
			if x86.Arch == arm.Arch || !w.Status().Node(arm.Name).Ready {
				t.Errorf("got %s and %s, and the nodes %+v", x86.Arch, arm.Arch, w.Status().Nodes)
			}
		})
	}
}

func TestKilledAtAnyPointOfTheFirstApplyThenRunAgain(t *testing.T) {
	t.Parallel()
	points := map[string]func(*World, *Process) bool{
		"credentials saved": func(w *World, _ *Process) bool {
			saved, _ := filepath.Glob(filepath.Join(w.Home(), "clusters", "*.json"))
			return len(saved) > 0
		},
	}
	points["after the claim"] = func(_ *World, p *Process) bool { return strings.Contains(p.Output(), "prod-cp-1: ") }
	for writes := 1; writes <= 7; writes++ {
		points[fmt.Sprint("write ", writes)] = func(w *World, _ *Process) bool { return w.API.Stats().Writes >= writes }
	}
	for _, text := range []string{"to boot", "uploading hk-controller", "uploading hk-agent", "to start"} {
		points[text] = func(_ *World, p *Process) bool { return strings.Contains(p.Output(), text) }
	}
	file := clusterFile("prod", 1, 2) + "os: debian-13\n"
	for name, reached := range points {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// Slow replies let the kill land between a write and its answer.
			w := Start(t, lab.Options{Delays: lab.Delays{Request: 10 * time.Millisecond}})
			w.Write("cluster.yaml", file)
			first := w.Spawn(nil, "hkctl", "apply", "--yes")
			for !reached(w, first) && !first.Ended() {
				time.Sleep(time.Millisecond)
			}
			// On a loaded machine it may finish before the kill lands.
			if killed := first.Kill(); killed.Exit > 0 || !reached(w, first) {
				t.Fatalf("it never got there: %s", killed)
			}

			w.Apply(file)
			w.ExpectServers("prod-cp-1", "prod-general-1", "prod-general-2")
			if created := w.API.Stats().ServersCreated; created != 3 {
				t.Errorf("%d servers were created", created)
			}
			w.Hkctl("destroy", "--yes").Expect(0)
			saved, _ := filepath.Glob(filepath.Join(w.Home(), "clusters", "*.json"))
			if left := append(w.API.Resources(), saved...); len(left) > 0 {
				t.Errorf("orphans: %v", left)
			}
		})
	}
}

func TestBadFileTokenOrUsageExits2WithNoWrite(t *testing.T) {
	w := sim(t)
	good := clusterFile("prod", 1, 1)
	for _, c := range []struct{ file, variable, flag, code string }{
		{strings.Replace(good, "cx23", "cx999", 1), "A=", "--yes", "type-unknown"},
		{good + "wrokers: []\n", "A=", "--yes", "key-unknown"},
		{good, "HCLOUD_TOKEN=" + w.API.Token() + `"`, "--yes", "token-malformed"},
		{good, "HCLOUD_TOKEN=" + strings.Repeat("x", 64), "--yes", "token-rejected"},
		{good, "HCLOUD_TOKEN=", "--yes", "token-missing"},
		{good + "os: debian-13\n", "HKCTL_LIBEXEC=" + t.TempDir(), "--yes", "programs-missing"},
		{good, "HKCTL_HOME=" + os.DevNull, "--yes", "credentials-unusable"},
		{good, "A=", "--yse", "usage"},
		{good, "A=", "--allow-delete", "not-confirmed"},
	} {
		w.Write("cluster.yaml", c.file)
		result := w.With(c.variable).Hkctl("apply", c.flag, "-o", "json").Expect(2)
		if found := result.Finding(c.code); found.Fix == "" || strings.Contains(result.String(), w.API.Token()) || w.API.Stats().Writes > 0 {
			t.Errorf("after %d writes, %s", w.API.Stats().Writes, result)
		}
	}
	w.With("HCLOUD_TOKEN="+w.API.NewReadOnlyToken()).Hkctl("apply", "--yes", "-o", "json").Expect(2).Finding("token-read-only")
	if left := w.API.Resources(); len(left) > 0 {
		t.Errorf("refused applies made %v", left)
	}
}

func TestKeepsNoCAKeyOrTokenOnTheOperatorsMachine(t *testing.T) {
	w := sim(t)
	w.Apply(clusterFile("prod", 1, 0))
	saved, _ := filepath.Glob(filepath.Join(w.Home(), "clusters", "*"))
	if len(saved) != 1 {
		t.Fatalf("saved %v", saved)
	}
	content, _ := os.ReadFile(saved[0])
	if text := string(content); strings.Count(text, "BEGIN PRIVATE KEY") != 1 || strings.Contains(text, "password") || strings.Contains(text, w.API.Token()) {
		t.Errorf("%s holds more than the operator's own key", saved[0])
	}
}

func TestOfTwoFirstAppliesAtOnceOneMakesTheCluster(t *testing.T) {
	t.Parallel()
	for name, secondHome := range map[string]func(*World) string{"one machine": (*World).Home, "two machines": func(w *World) string { return w.T.TempDir() }} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := Start(t, lab.Options{Delays: lab.Delays{Request: 20 * time.Millisecond}})
			w.Write("cluster.yaml", clusterFile("prod", 1, 1))
			first, second := w.Spawn(nil, "hkctl", "apply", "--yes"), w.With("HKCTL_HOME="+secondHome(w)).Spawn(nil, "hkctl", "apply", "--yes")
			// On one machine, a second apply that comes late enough is an ordinary one.
			if exits := []int{first.Wait().Exit, second.Wait().Exit}; slices.Min(exits) != 0 || slices.Max(exits) == 1 {
				t.Errorf("%s\n%s", first.Wait(), second.Wait())
			}
			w.ExpectServers("prod-cp-1", "prod-general-1")
		})
	}
}
