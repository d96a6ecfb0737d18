package scenarios

import (
	"strings"
	"testing"

	"github.com/hkctl/hkctl/lab"
)

// kubernetes starts systemd machines, which run the real thing, for a long test.
func kubernetes(t *testing.T) *World {
	t.Helper()
	Long(t)
	return Start(t, lab.Options{Machines: lab.Systemd})
}

func (w *World) kubectlOn(server string, args ...string) string {
	w.T.Helper()
	out, err := w.Kubectl(w.T.Context(), server, args...)
	if err != nil {
		w.T.Fatal(err)
	}
	return strings.TrimSpace(out)
}

// expectPodTraffic has a pod on one node fetch a page from a pod on another, through a Service.
func (w *World) expectPodTraffic(controlPlane, worker string) {
	w.T.Helper()
	run := func(node, script string) {
		w.kubectlOn(controlPlane, "run", node, "--image=localhost/busybox:lab", `--overrides={"spec":{"nodeName":"`+node+`"}}`, "--", "sh", "-c", script)
	}
	run(worker, "mkdir /www; echo hello >/www/index.html; exec httpd -f -h /www")
	w.kubectlOn(controlPlane, "expose", "pod", worker, "--name=web", "--port=80")
	run(controlPlane, "until timeout 2 wget -qO- $WEB_SERVICE_HOST; do sleep 1; done; sleep inf")
	w.Eventually("a pod to reach another node's", func() bool {
		out, _ := w.Kubectl(w.T.Context(), controlPlane, "logs", controlPlane)
		return strings.Contains(out, "hello")
	})
}

func TestEachNetworkCarriesPodTraffic(t *testing.T) {
	for name, network := range map[string]string{
		"cilium": "{cni: cilium, kube_proxy: false}",
		"calico": "{cni: calico}",
		"public": "{private: false}",
	} {
		t.Run(name, func(t *testing.T) {
			w := kubernetes(t)
			if strings.Contains(network, "cni") {
				w.NeedsStandIn("the lab's charts hold no real CNI")
			}
			w.Apply(clusterFile("net", 1, 1) + "network: " + network + "\n")
			w.expectPodTraffic("net-cp-1", "net-general-1")
		})
	}
}

func TestSingleStockServerRunsEveryAddon(t *testing.T) {
	w := kubernetes(t)
	w.Apply(`version: 1
name: solo
os: debian-13
control_planes:
  - {name: cp, type: cx43, location: fsn1}
addons:
  cert-manager: {enabled: true}
  csi-driver-smb: {enabled: true}
  local-storage: {enabled: true}
  longhorn: {enabled: true}
  rancher: {enabled: true, values: {hostname: rancher.example.test}}
`)
	address := w.kubectlOn("solo-cp-1", "-n", "traefik", "get", "service", "traefik", "-o", "jsonpath={.status.loadBalancer.ingress[0].ip}")
	if want := w.Status().Node("solo-cp-1").PublicIP; address != want {
		t.Errorf("the ingress is at %q, want the node's own %s", address, want)
	}
}

func TestKubernetesReturnsAfterPowerLoss(t *testing.T) {
	w := kubernetes(t)
	w.Apply(clusterFile("dark", 1, 1))
	bootIDs := func() []string {
		out, _ := w.Kubectl(t.Context(), "dark-cp-1", "get", "nodes", "-o", "jsonpath={.items[*].status.nodeInfo.bootID}")
		return strings.Fields(out)
	}
	before := bootIDs()
	w.Fault("reset", "dark-cp-1")
	w.Fault("reset", "dark-general-1")
	w.Eventually("both kubelets to report a new boot", func() bool {
		now := bootIDs()
		return len(now) == 2 && now[0] != before[0] && now[1] != before[1]
	})
	w.AwaitReady()
	w.expectPodTraffic("dark-cp-1", "dark-general-1")
}
