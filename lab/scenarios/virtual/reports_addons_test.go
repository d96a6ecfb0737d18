package virtual

import (
	"slices"
	"strings"
	"testing"
	"time"
)

// Reported in kube-hetzner #1886, hetzner-k3s #237, kube-hetzner #1335, kube-hetzner #411.
func TestAddingANodeFetchesNoAddon(t *testing.T) {
	inWorld(t, func(w world) {
		w.mentions(w.refusesFile(cluster(1, 1, "addons: {traefik: {version: latest}}"), "version-invalid"), "exact")
		// The lab has no GitHub API. Up to three workers, add-ons would gain replicas.
		w.Apply(cluster(1, 3))
		before := w.status()
		// What "stable" means changes under an unchanged file.
		w.Releases.SetChannel("stable", "v1.33.4+k3s1")
		installs := len(w.nodesWith("addon-installed"))
		w.Apply(cluster(1, 4))
		after := w.status()
		if installs == 0 || len(w.nodesWith("addon-installed")) != installs || !slices.Equal(before.Addons, after.Addons) || after.Nodes[4].K3sVersion != before.Nodes[0].K3sVersion {
			w.t.Errorf("%d installs; before: %+v; after: %+v", installs, before, after)
		}
	})
}

// Reported in kube-hetzner #1880.
func TestAddonsWaitForALateWorker(t *testing.T) {
	inWorld(t, func(w world) {
		w.Fault("late-interface", "prod-general-1", "55s")
		w.Apply(cluster(1, 1, "network: {cni: cilium}"))
		w.expectNoErrorEver()
	})
}

// Reported in hcloud-cloud-controller-manager #147, hcloud-cloud-controller-manager #50.
func TestNodesThatTheCCMIgnoresAreNamed(t *testing.T) {
	inWorld(t, func(w world) {
		// The CCM runs, and does not know the nodes' private addresses.
		w.mentions(w.stops(cluster(1, 1, "addons: {hcloud-ccm: {values: {networking: {enabled: false}}}}"), "node-uninitialized", 150*time.Second), "provider ID")
		w.Apply(cluster(1, 1))
		for _, name := range []string{"prod-cp-1", "prod-general-1"} {
			if id := w.kubeNode(name).ProviderID; !strings.HasPrefix(id, "hcloud://") {
				w.t.Errorf("%s has the provider ID %q", name, id)
			}
		}
	})
}

// Reported in hcloud-cloud-controller-manager #167.
func TestServiceWithNoLoadBalancerShowsItsEvents(t *testing.T) {
	inWorld(t, func(w world) {
		w.Fault("quota", "0", "load_balancer")
		w.mentions(w.stops(cluster(1, 1), "service-no-load-balancer", 90*time.Second), "SyncLoadBalancerFailed")
		w.Fault("quota", "5", "load_balancer")
		w.Apply(cluster(1, 1))
	})
}
