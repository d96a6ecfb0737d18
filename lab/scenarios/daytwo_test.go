package scenarios

import (
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/semver"

	"github.com/hkctl/hkctl/lab"
)

const guardedDeployment = `apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: default}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 1
      containers: [{name: web, image: "localhost/busybox:lab", command: [sleep, inf]}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web, namespace: default}
spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}
`

// lean leaves out the add-ons that a scenario does not need, since six machines share the host.
const lean = "addons: {hcloud-csi: {enabled: false}, metrics-server: {enabled: false}, traefik: {enabled: false}}\n"

// readyWebPods asks whichever control plane answers; it is -1 if none does.
func (w *World) readyWebPods() int {
	const states = `jsonpath={range .items[*]}[{.metadata.deletionTimestamp}{.status.conditions[?(@.type=="Ready")].status}]{end}`
	for _, server := range []string{"prod-cp-1", "prod-cp-2", "prod-cp-3"} {
		if out, err := w.Kubectl(w.T.Context(), server, "get", "pods", "-l", "app=web", "--request-timeout=5s", "-o", states); err == nil {
			return strings.Count(out, "[True]")
		}
	}
	return -1
}

func TestUpgradeKeepsAGuardedDeploymentUp(t *testing.T) {
	w := kubernetes(t)
	w.Patience = 20 * time.Minute
	// With one release there is no upgrade, but the canary is still tested.
	from, to := w.Releases.Versions[max(len(w.Releases.Versions)-2, 0)], w.Releases.Versions[len(w.Releases.Versions)-1]
	w.Write("web.yaml", guardedDeployment)
	file := func(k3s string) string {
		return clusterFile("prod", 3, 3) + lean + "manifests: [web.yaml]\nk3s: " + k3s + "\n"
	}
	w.Apply(file("{version: " + semver.MajorMinor(from) + "}"))
	w.Eventually("both pods to be ready", func() bool { return w.readyWebPods() == 2 })

	w.step(t, "to the next release", func(w *World, t *testing.T) {
		if semver.MajorMinor(from) == semver.MajorMinor(to) {
			t.Skipf("an upgrade needs binaries of two minors in %s", lab.K3sVariable)
		}
		w.Write("cluster.yaml", file("{version: "+semver.MajorMinor(to)+"}"))
		apply := w.Spawn(nil, "hkctl", "apply", "--yes")
		seen := map[int]int{}
		for ; !apply.Ended(); time.Sleep(500 * time.Millisecond) {
			seen[w.readyWebPods()]++
		}
		t.Logf("the upgrade took %s; looks by number of ready pods: %v", apply.Wait().Expect(0).Took, seen)
		if seen[0] > 0 || seen[2] == 0 {
			t.Error("the Deployment was without a ready pod")
		}
		for _, node := range w.Status().Nodes {
			if node.K3sVersion != to || !node.Ready {
				t.Errorf("%+v", node)
			}
		}
	})

	w.step(t, "a config that breaks k3s stops at the canary", func(w *World, t *testing.T) {
		untouched := func() []string {
			return []string{w.on("prod-general-2", "cat", "/etc/rancher/k3s/config.yaml"), w.on("prod-general-3", "cat", "/etc/rancher/k3s/config.yaml")}
		}
		before := untouched()
		w.Write("cluster.yaml", file("{version: "+semver.MajorMinor(to)+", agent_config: {kubelet-arg: [no-such-flag=1]}}"))
		f := w.Hkctl("apply", "--yes", "-o", "json").Expect(1).Finding("rollout-failed")
		if f.Node != "prod-general-1" || !strings.Contains(f.Message, "the node was put back") || !strings.Contains(strings.Join(f.Evidence, " "), "no-such-flag") {
			t.Errorf("%+v", f)
		}
		if !w.Status().Node("prod-general-1").Ready || !slices.Equal(before, untouched()) {
			t.Errorf("the canary is not back, or others were touched: %+v", w.Status())
		}
	})
}

// hetzner-k3s #311, hetzner-k3s #632.
func TestClusterOutlivesItsFirstControlPlane(t *testing.T) {
	w := kubernetes(t)
	file := clusterFile("prod", 3, 1) + "  - {name: burst, type: cx23, location: fsn1, autoscale: {min: 0, max: 1}}\n" + lean
	w.Apply(file)
	identity := func(server string) string {
		return w.kubectlOn(server, "get", "namespace/kube-system", "configmap/kept", "-o", "jsonpath={.items[*].metadata.uid}")
	}
	w.kubectlOn("prod-cp-1", "create", "configmap", "kept")
	before := identity("prod-cp-1")

	w.step(t, "another controller takes over", func(w *World, t *testing.T) {
		if active := w.Status().Controller; active != "prod-cp-1" {
			t.Fatalf("the active controller is on %s", active)
		}
		deleted := time.Now()
		w.Fault("delete-server", "prod-cp-1")
		var tookOver time.Time
		w.Eventually("a takeover", func() bool {
			for _, event := range Decode[struct{ Events []Event }](w.Hkctl("events", "-o", "json")).Events {
				if event.Kind == "controller-active" {
					tookOver = event.Time
					return true
				}
			}
			return false
		})
		t.Logf("the takeover took %s", tookOver.Sub(deleted))
		if tookOver.Sub(deleted) > 30*time.Second {
			t.Error("that is more than 30 seconds")
		}
	})

	w.step(t, "a new node joins", func(w *World, t *testing.T) {
		names, err := w.Autoscale(t.Context(), "burst", 1)
		if err != nil {
			t.Fatal(err)
		}
		w.Eventually("the new node to be ready", func() bool { return w.Status().Node(names[0]).Ready })
	})

	w.step(t, "apply restores three members", func(w *World, t *testing.T) {
		w.Apply(file)
		members := w.on("prod-cp-4", "curl", "--silent", "--insecure", "https://127.0.0.1:6443/db/info")
		if strings.Count(members, `"prod-cp-`) != 3 || strings.Contains(members, "prod-cp-1-") || identity("prod-cp-4") != before {
			t.Errorf("members: %s\nidentity: %s, was %s", members, identity("prod-cp-4"), before)
		}
	})

	w.step(t, "a controller that is cut off changes nothing", func(w *World, t *testing.T) {
		cutOff := w.Status().Controller
		w.Fault("private-partition", cutOff)
		writes := w.API.Stats().Writes
		w.Eventually("it to give way", func() bool {
			active := Decode[struct {
				Controller string
				Active     bool `json:"controller_active"`
			}](w.Hkctl("status", "-o", "json"))
			return active.Active && active.Controller != cutOff
		})
		if journal := w.on(cutOff, "journalctl", "-u", "hk-controller"); !strings.Contains(journal, "no longer active") || w.API.Stats().Writes != writes {
			t.Errorf("%d writes at Hetzner; its journal:\n%s", w.API.Stats().Writes-writes, journal)
		}
		w.Fault("heal", cutOff)
		w.AwaitReady()
	})
}

func TestEverydayChangesOnSystemdMachines(t *testing.T) {
	w := kubernetes(t)
	const (
		extra    = "  - {name: extra, type: cx23, location: fsn1, count: 1}\n"
		settings = lean + "controller: {node_certificate_lifetime: 20s}\n"
	)
	w.Apply(clusterFile("prod", 1, 1) + extra + settings)

	w.step(t, "reordering pools changes nothing", func(w *World, _ *testing.T) {
		w.expectNoEffect("prod-cp-1", func() {
			w.Apply(strings.Replace(clusterFile("prod", 1, 1), "workers:\n", "workers:\n"+extra, 1) + settings)
		})
	})

	w.step(t, "removing a pool needs leave", func(w *World, _ *testing.T) {
		w.Write("cluster.yaml", clusterFile("prod", 1, 1)+settings)
		w.Hkctl("apply", "--yes").Expect(2, "--allow-delete")
		w.ExpectServers("prod-cp-1", "prod-extra-1", "prod-general-1")
		w.Hkctl("apply", "--yes", "--allow-delete").Expect(0)
		w.ExpectServers("prod-cp-1", "prod-general-1")
	})

	w.step(t, "of two applies from one revision one is refused", func(w *World, _ *testing.T) {
		w.Write("slow.yaml", clusterFile("prod", 1, 1)+settings+"firewall: {icmp: false}\n")
		slow := onTerminal(w, "apply", "-f", "slow.yaml")
		slow.await("[y/N]")
		w.Apply(clusterFile("prod", 1, 1) + settings + "rollout: {max_unavailable: 2}\n")
		slow.press("y\n")
		slow.await("apply-conflict")
	})

	w.step(t, "a node that was off past its certificate's expiry returns", func(w *World, _ *testing.T) {
		w.Fault("power-off", "prod-general-1")
		time.Sleep(25 * time.Second) // Its certificate's whole life.
		w.Fault("power-on", "prod-general-1")
		w.Eventually("its agent to answer", func() bool { return w.Hkctl("exec", "prod-general-1", "--", "true").Exit == 0 })
		w.AwaitReady()
	})
}

func TestHostFirewallAdmitsOnlyPeers(t *testing.T) {
	w := kubernetes(t)
	w.Apply(clusterFile("open", 1, 1) + lean + "network: {private: false}\n")
	status := w.Status()
	kubelet := []string{"curl", "--silent", "--insecure", "--max-time", "5", "https://" + status.Node("open-general-1").PublicIP + ":10250/healthz"}
	w.on("open-cp-1", kubelet...)
	// The user's shell is a host of the lab's own internet, outside the peer set. Hetzner's firewall lets it through.
	const timedOut = 28
	w.Spawn(nil, kubelet[0], kubelet[1:]...).Wait().Expect(timedOut)
	w.Fault("stop-agent", "open-general-1")
	w.on("open-general-1", "nft", "flush", "ruleset")
	w.Spawn(nil, kubelet[0], kubelet[1:]...).Wait().Expect(0)
}
