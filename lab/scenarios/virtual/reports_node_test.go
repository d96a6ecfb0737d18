package virtual

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hkctl/hkctl/proto/layout"
)

func (w world) fileOn(node, path string) string {
	w.t.Helper()
	text, err := w.Output(w.t.Context(), node, "cat", path)
	if err != nil {
		w.t.Fatal(err)
	}
	return text
}

// Reported in kube-hetzner #2023, kube-hetzner #99.
func TestPrivateInterfaceIsFoundAwaitedOrReported(t *testing.T) {
	inWorld(t, func(w world) {
		w.Fault("late-interface", "prod-general-1", "40s")
		w.Fault("no-lease", "prod-general-2")
		w.Apply(cluster(1, 2))
		if repairs := w.repairs("prod-general-1"); len(repairs) != 1 || !strings.Contains(repairs[0].Message, "late") {
			w.t.Errorf("repairs: %+v", repairs)
		}
		if text := w.fileOn("prod-general-1", layout.K3sFlannelDropIn); !strings.Contains(text, "enp7s0") {
			w.t.Errorf("got %q", text)
		}
		w.Fault("no-interface", "prod-general-3")
		w.mentions(w.stops(cluster(1, 3), "private-interface-missing", 130*time.Second), "prod-general-3", "MAC")
	})
}

// Reported in k3s #3551.
func TestServersAdvertisePrivateAddresses(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 0))
		config, private := w.fileOn("prod-cp-1", layout.K3sConfig), w.server("prod-cp-1").Private[0].IP.String()
		for _, key := range []string{"node-ip", "advertise-address"} {
			if _, rest, _ := strings.Cut(config, key); !strings.HasPrefix(strings.TrimLeft(rest, "\": \n-["), private) {
				w.t.Errorf("%s is not %s in:\n%s", key, private, config)
			}
		}
	})
}

// Reported in kube-hetzner #1652.
func TestBusySELinuxLockIsRetriedThenNamed(t *testing.T) {
	inWorld(t, func(w world) {
		file := cluster(1, 1, `node: {selinux: {modules: [{name: own, content: "(type own_t)"}]}}`)
		w.Fault("selinux-busy", "prod-general-1")
		w.mentions(w.stops(file, "selinux-busy", 2*time.Minute), "prod-general-1", "semanage.trans.LOCK")
		w.Fault("heal", "prod-general-1")
		w.awaitReady()
	})
}

// Reported in kube-hetzner #528.
func TestBadOSUpdateIsRolledBackOnTheCanary(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 3))
		workers := []string{"prod-general-1", "prod-general-2", "prod-general-3"}
		for _, name := range workers {
			w.Fault("bad-os-update", name)
		}
		f := w.fails(1, "rollout-failed", slices.Concat([]string{"node", "update", "--yes"}, workers)...)
		w.mentions(f, "SELinux policy", "the node was put back")
		time.Sleep(2 * time.Minute)
		w.expect("nodes that were touched", w.nodesWith("node-draining"), f.Node)
		status := w.status()
		if _, stays := status.Find("selinux-policy-missing"); stays || !status.Node(f.Node).Ready || w.kubeNode(f.Node).Unschedulable {
			w.t.Errorf("the canary is not back: %+v", status)
		}
	})
}

// Reported in KubeOne #2399.
func TestUnregisteredNodeIsRestartedOnceThenNamed(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1))
		// A kubelet registers only as it starts.
		if _, err := w.Output(w.t.Context(), "prod-cp-1", "kubectl", "delete", "node", "prod-general-1"); err != nil {
			w.t.Fatal(err)
		}
		w.Eventually("it is restarted", func() bool { return len(w.repairs("prod-general-1")) == 1 })
		w.awaitReady()

		w.Fault("k3s-failure", "prod-general-2", "hangs")
		w.mentions(w.stops(cluster(1, 2), "node-unregistered", 200*time.Second), "prod-general-2", "Waiting for containerd")
		if repairs := w.repairs("prod-general-2"); len(repairs) != 1 {
			w.t.Errorf("repairs: %+v", repairs)
		}
		w.Fault("power-off", "prod-general-2")
		time.Sleep(30 * time.Second)
		if logs := w.Must("logs", "prod-general-2", "-u", "k3s"); !strings.Contains(logs, "Waiting for containerd") {
			w.t.Errorf("the last logs of the dead node:\n%s", logs)
		}
	})
}

// Reported in kube-hetzner #469.
func TestBlockedRegistryNamesTheNode(t *testing.T) {
	inWorld(t, func(w world) {
		w.Fault("unreachable-registry", "prod-general-1")
		w.mentions(w.stops(cluster(1, 1), "addon-registry-unreachable", time.Minute), "node prod-general-1", "registry-1.docker.io", "node.registries")
	})
}

// Reported in kube-hetzner #1459.
func TestOutboundTrafficIsOpenByDefault(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1, `firewall: {rules: [{direction: in, protocol: tcp, port: "443", cidrs: [0.0.0.0/0]}]}`))
		for _, server := range w.API.Servers() {
			if !server.Firewall.Applied || len(server.Firewall.Out) > 0 {
				w.t.Errorf("%s: %+v", server.Name, server.Firewall)
			}
		}
	})
}
