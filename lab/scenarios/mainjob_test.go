package scenarios

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hkctl/hkctl/lab"
	"github.com/hkctl/hkctl/proto/layout"
)

func (w *World) on(server string, args ...string) string {
	w.T.Helper()
	out, err := w.Output(w.T.Context(), server, args...)
	if err != nil {
		w.T.Fatal(err)
	}
	return strings.TrimSpace(out)
}

// step runs part of a scenario as a subtest, and ends the scenario if it fails.
func (w *World) step(t *testing.T, name string, run func(w *World, t *testing.T)) {
	t.Helper()
	if !t.Run(name, func(t *testing.T) {
		part := *w
		part.T = t
		run(&part, t)
	}) {
		t.FailNow()
	}
}

// runs identifies the current run of every unit that hkctl manages, and of every container.
func (w *World) runs(controlPlane string) []string {
	w.T.Helper()
	all := w.kubectlOn(controlPlane, "get", "pods", "-A", "-o", "jsonpath={.items[*].status.containerStatuses[*].containerID}")
	for _, server := range w.ServerNames() {
		all += " " + w.on(server, "systemctl", "show", "--value", "--property=InvocationID", "hk-agent", "hk-controller", "k3s", "k3s-agent")
	}
	return strings.Fields(all)
}

// expectNoEffect fails the test if work writes at Hetzner or ends a run. One of k3s's own pods may still start.
func (w *World) expectNoEffect(controlPlane string, work func()) {
	w.T.Helper()
	writes, before := w.API.Stats().Writes, w.runs(controlPlane)
	work()
	after := w.runs(controlPlane)
	ended := slices.DeleteFunc(before, func(id string) bool { return slices.Contains(after, id) })
	if made := w.API.Stats().Writes - writes; made > 0 || len(ended) > 0 {
		w.T.Errorf("it made %d writes, and ended the runs %v\n%s", made, ended, w.Hkctl("events"))
	}
}

func TestMainJobOnSystemdMachines(t *testing.T) {
	w := Start(t, lab.Options{Machines: lab.Systemd})
	w.Apply(clusterFile("prod", 3, 3))

	w.step(t, "the kubeconfig shows six nodes and a pod runs", func(w *World, t *testing.T) {
		w.Write("kubeconfig", w.Hkctl("kubeconfig").Expect(0).Stdout)
		user := w.With("KUBECONFIG="+filepath.Join(w.Dir, "kubeconfig"), "KUBECACHEDIR="+filepath.Join(w.Dir, "cache"))
		kubectl := func(args ...string) string { return user.Spawn(nil, "kubectl", args...).Wait().Expect(0).Stdout }
		nodes := kubectl("get", "nodes", "-o", `jsonpath={range .items[*]}{.status.conditions[?(@.type=="Ready")].status} {.spec.providerID}{"\n"}{end}`)
		if strings.Count(nodes, "True hcloud://") != 6 {
			t.Errorf("nodes:\n%s", nodes)
		}
		kubectl("run", "hello", "--image=localhost/busybox:lab", "--restart=Never", "--", "true")
		kubectl("wait", "--for=jsonpath={.status.phase}=Succeeded", "pod/hello", "--timeout=5m")
	})

	w.step(t, "a second apply writes and restarts nothing", func(w *World, _ *testing.T) {
		w.expectNoEffect("prod-cp-1", func() { w.Hkctl("apply", "--yes").Expect(0) })
	})

	w.step(t, "a rebooted node returns by itself", func(w *World, _ *testing.T) {
		bootID := func() string {
			return w.kubectlOn("prod-cp-1", "get", "node", "prod-general-1", "-o", "jsonpath={.status.nodeInfo.bootID}")
		}
		before := bootID()
		w.Fault("reset", "prod-general-1")
		w.Eventually("its kubelet to report a new boot", func() bool { return bootID() != before })
		w.AwaitReady()
	})

	w.step(t, "an agent restores k3s's config with no controller", func(w *World, _ *testing.T) {
		config := w.on("prod-general-2", "cat", layout.K3sConfig)
		for _, server := range []string{"prod-cp-1", "prod-cp-2", "prod-cp-3"} {
			w.Fault("stop-controller", server)
		}
		w.Hkctl("status").Expect(1)
		w.Fault("delete-config", "prod-general-2")
		w.Eventually("the config to be back", func() bool {
			now, _ := w.Output(w.T.Context(), "prod-general-2", "cat", layout.K3sConfig)
			return strings.TrimSpace(now) == config
		})
	})

	w.step(t, "destroy leaves nothing", func(w *World, t *testing.T) {
		w.Hkctl("destroy", "--yes").Expect(0)
		if left := w.API.Resources(); len(left) > 0 {
			t.Errorf("left: %v", left)
		}
	})
}
