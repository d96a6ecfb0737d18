package sim_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hkctl/hkctl/controller/kube"
	"github.com/hkctl/hkctl/lab"
	"github.com/hkctl/hkctl/lab/labtest"
)

func clusterFile(controlPlanes, workers int, more string) string {
	return fmt.Sprintf(`version: 1
name: t
control_planes: [{name: cp, type: cx23, location: fsn1, count: %d}]
workers: [{name: w, type: cax21, location: fsn1, count: %d}]
%s`, controlPlanes, workers, more)
}

func inBubble(t *testing.T, options lab.Options, test func(*testing.T, *labtest.Lab)) {
	synctest.Test(t, func(t *testing.T) { test(t, labtest.Start(t, options)) })
}

func readyNodes(l *labtest.Lab) int {
	nodes := l.Sim().Datastores()[0].Kubernetes.AllNodes()
	return len(slices.DeleteFunc(nodes, func(n kube.Node) bool { return !n.Ready || !n.Initialised() }))
}

func TestClustersOfEveryShapeComeUpAndGo(t *testing.T) {
	for name, c := range map[string]struct {
		file  string
		nodes int
	}{
		"three control planes": {clusterFile(3, 2, ""), 5},
		"a single node":        {clusterFile(1, 0, ""), 1},
		"a stock image":        {clusterFile(3, 1, "os: debian-12"), 4},
		"no private network":   {clusterFile(3, 1, "network: {private: false}"), 4},
		"cilium":               {clusterFile(1, 1, "network: {cni: cilium}"), 2},
		"calico":               {clusterFile(1, 1, "network: {cni: calico}"), 2},
		"an API load balancer": {clusterFile(3, 1, "api: {load_balancer: {enabled: true}}"), 4},
		"a NAT server":         {strings.Replace(clusterFile(1, 1, "network: {nat: {type: cx23}}"), "cax21,", "cax21, public_ipv4: false, public_ipv6: false,", 1), 2},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, lab.Options{}, func(t *testing.T, l *labtest.Lab) {
				l.Apply(c.file)
				if stores := l.Sim().Datastores(); len(stores) != 1 || readyNodes(l) != c.nodes {
					t.Errorf("%d datastores with %d ready nodes, want 1 with %d", len(stores), readyNodes(l), c.nodes)
				}
				l.Must("destroy", "--yes")
				if left := l.API.Resources(); len(left) > 0 {
					t.Errorf("destroy left %v", left)
				}
			})
		})
	}
}

func TestDelaysAddUp(t *testing.T) {
	delays := lab.Delays{Create: 10 * time.Second, Boot: 20 * time.Second, K3sStart: 10 * time.Second}
	inBubble(t, lab.Options{Delays: delays}, func(t *testing.T, l *labtest.Lab) {
		started := time.Now()
		l.Apply(clusterFile(1, 1, ""))
		// Both servers boot at once, and the second's k3s waits for the first's.
		if took, floor := time.Since(started), delays.Create+delays.Boot+2*delays.K3sStart; took < floor {
			t.Errorf("the apply took %v, less than its critical path of %v", took, floor)
		}
	})
}

func TestAutoscaledServersJoinAndLeave(t *testing.T) {
	file := strings.Replace(clusterFile(1, 1, ""), "workers: [", "workers: [{name: burst, type: cx33, location: nbg1, autoscale: {min: 1, max: 4}}, ", 1)
	inBubble(t, lab.Options{}, func(t *testing.T, l *labtest.Lab) {
		l.Apply(file)
		l.Eventually("the autoscaler fills the minimum", func() bool { return readyNodes(l) == 3 })
		resize := func(size, changed int) {
			t.Helper()
			if names, err := l.Autoscale(t.Context(), "burst", size); err != nil || len(names) != changed {
				t.Fatalf("resizing to %d changed %v: %v", size, names, err)
			}
			l.Eventually("Kubernetes has the group's nodes and no others", func() bool {
				return readyNodes(l) == 2+size && len(l.Sim().Datastores()[0].Kubernetes.AllNodes()) == 2+size
			})
		}
		resize(4, 3)
		resize(2, 2)
		if _, err := l.Autoscale(t.Context(), "burst", 5); err == nil {
			t.Error("the group grew past its maximum")
		}
	})
}

func TestEveryFaultShowsAndHeals(t *testing.T) {
	for _, c := range []struct {
		fault []string
		// shows is text that status or events must come to have.
		shows string
	}{
		{[]string{"wrong-label", "t-w-1"}, "user_tmp_t"},
		{[]string{"wrong-mode", "t-w-1"}, "mode"},
		{[]string{"missing-binary", "t-w-1"}, "/usr/local/bin/k3s"},
		{[]string{"corrupt-binary", "t-w-1"}, "/usr/local/bin/k3s"},
		{[]string{"edit-config", "t-w-1"}, "config.yaml"},
		{[]string{"delete-config", "t-w-1"}, "config.yaml"},
		{[]string{"edit-unit", "t-w-1"}, "k3s-agent.service"},
		{[]string{"stop-unit", "t-w-1"}, "k3s-agent.service"},
		{[]string{"disable-unit", "t-w-1"}, "k3s-agent.service"},
		{[]string{"no-interface", "t-w-1"}, "interface"},
		{[]string{"full-disk", "t-w-1"}, "disk"},
		{[]string{"out-of-memory", "t-w-1"}, "memory"},
		{[]string{"clock-skew", "t-w-1"}, "clock"},
		{[]string{"partition", "t-w-1"}, `"ready":false`},
		{[]string{"k3s-failure", "t-w-1", "crash"}, "a failure that no rule knows"},
		{[]string{"ccm-crash", "t-w-1"}, "nil pointer"},
		{[]string{"bad-image", "t-w-1", "traefik"}, "not found"},
		{[]string{"unschedulable", "t-w-1", "metrics-server"}, "Insufficient memory"},
	} {
		t.Run(c.fault[0], func(t *testing.T) {
			inBubble(t, lab.Options{}, func(t *testing.T, l *labtest.Lab) {
				l.Apply(clusterFile(1, 1, ""))
				status := func() string {
					return strings.ReplaceAll(l.Hkctl(t.Context(), "status", "-o", "json").Stdout, `": `, `":`)
				}
				count := func() int { return strings.Count(status()+l.Must("events"), c.shows) }
				before := count()
				l.Fault(c.fault[0], c.fault[1:]...)
				t.Log("showed after", l.Eventually("hkctl shows "+c.shows, func() bool { return count() > before }))
				l.Fault("heal", "t-w-1")
				l.Eventually("the cluster is ready again", func() bool { return !strings.Contains(status(), `"ready":false`) })
			})
		})
	}
}

func TestFaultWaitsForItsServer(t *testing.T) {
	inBubble(t, lab.Options{}, func(t *testing.T, l *labtest.Lab) {
		l.Fault("late-interface", "t-w-1", "30s")
		started := time.Now()
		l.Apply(clusterFile(1, 1, ""))
		if took := time.Since(started); took < 30*time.Second {
			t.Errorf("the node joined after %v, before it had its interface", took)
		}
	})
}
