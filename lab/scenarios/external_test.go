package scenarios

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/mod/semver"

	"github.com/hkctl/hkctl/lab"
)

// podOnEveryNode is not drained, so a node that leaves still has a pod to end, with a token mounted in it.
const podOnEveryNode = `apiVersion: apps/v1
kind: DaemonSet
metadata: {name: web, namespace: default}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: web
          image: "localhost/busybox:lab"
          env: [{name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]
          command: [sh, -c, "mkdir /www; echo $NODE >/www/index.html; exec httpd -f -h /www"]
`

// footprint lists all that a cluster could leave on a machine.
const footprint = `find /etc /usr/local /var/lib/hkctl /var/lib/rancher /var/lib/kubelet /var/log/pods /run/k3s /run/netns ! -type d 2>/dev/null | sort
	cat /etc/motd /etc/resolv.conf /proc/sys/kernel/hostname
	ls /sys/class/net; ip -4 route; iptables-save | grep -e '^-A' -e KUBE; nft list tables | grep hkctl
	grep -E 'k3s|kubelet/|netns' /proc/mounts; pgrep -l 'k3s|containerd|kube|httpd|hk-agent'; true`

func (w *World) invite(name string, flags ...string) string {
	w.T.Helper()
	return Decode[struct{ Command string }](w.Hkctl(append([]string{"node", "invite", "metal", name, "-o", "json"}, flags...)...).Expect(0)).Command
}

// typeOn types a command into a machine's root shell.
func (w *World) typeOn(name, command string) Result {
	w.T.Helper()
	return w.Spawn(strings.NewReader(command+"\n"), "hk-lab", "exec", name, "--", "sh").Wait()
}

// expectPodsReachEachOther has the pod of podOnEveryNode on each of two nodes fetch the other's page.
func (w *World) expectPodsReachEachOther(controlPlane string, nodes [2]string) {
	w.T.Helper()
	pod := func(node, field string) string {
		out, _ := w.Kubectl(w.T.Context(), controlPlane, "get", "pods", "-l", "app=web", "--field-selector=spec.nodeName="+node, "-o", "jsonpath={.items[0]"+field+"}")
		return out
	}
	for i, from := range nodes {
		to := nodes[1-i]
		w.Eventually("a pod on "+from+" to reach one on "+to, func() bool {
			out, _ := w.Kubectl(w.T.Context(), controlPlane, "exec", pod(from, ".metadata.name"), "--", "timeout", "2", "wget", "-qO-", pod(to, ".status.podIP"))
			return out == to+"\n"
		})
	}
}

func TestInvitedMachineJoinsIsUpgradedAndLeavesClean(t *testing.T) {
	w := kubernetes(t)
	const controlPlane, metal, other = "prod-cp-1", "metal-1", "metal-2"
	from, to := w.Releases.Versions[max(len(w.Releases.Versions)-2, 0)], w.Releases.Versions[len(w.Releases.Versions)-1]
	w.Write("web.yaml", podOnEveryNode)
	file := func(k3s string) string {
		return clusterFile("prod", 1, 1) + "  - {name: metal, external: true, labels: {tier: metal}}\n" + lean +
			"network: {private: false}\nmanifests: [web.yaml]\nk3s: {version: " + semver.MajorMinor(k3s) + "}\n" +
			"node: {files: [{path: /etc/motd, content: \"the cluster's\\n\"}]}\n"
	}
	w.Apply(file(from))

	stock := map[string]string{}
	for _, name := range []string{metal, other} {
		w.Spawn(nil, "hk-lab", "machine", "create", name).Wait().Expect(0)
		w.typeOn(name, `systemctl is-system-running --wait; echo "the owner's" >/etc/motd; mkdir -p /srv; echo rows >/srv/database
			iptables -A INPUT -p tcp --dport 5432 -j DROP`).Expect(0)
		stock[name] = w.on(name, "sh", "-c", footprint)
	}
	w.ExpectServers(controlPlane, "prod-general-1")
	expectStock := func(w *World, name string) {
		w.T.Helper()
		w.Eventually("the agent to end", func() bool { return w.typeOn(name, "pgrep -x hk-agent").Exit == 1 })
		if diff := cmp.Diff(strings.Split(stock[name], "\n"), strings.Split(w.on(name, "sh", "-c", footprint), "\n")); diff != "" || w.on(name, "cat", "/srv/database") != "rows" {
			w.T.Errorf("%s is not as it was (-before +now):\n%s", name, diff)
		}
	}
	awaitNode := func(w *World, k3s string) {
		w.T.Helper()
		w.Eventually("its node to be ready", func() bool { return w.Status().Node(metal).Ready })
		if node := w.AwaitReady().Node(metal); node.K3sVersion != k3s || node.Pool != "metal" {
			w.T.Errorf("%+v", node)
		}
	}

	command := w.invite(metal)
	w.step(t, "it joins", func(w *World, t *testing.T) {
		w.typeOn(metal, command).Expect(0, "has joined the cluster prod as metal-1")
		awaitNode(w, from)
		if got := w.kubectlOn(controlPlane, "get", "nodes", "-l", "tier=metal", "-o", "name"); got != "node/"+metal {
			t.Errorf("the pool's label is on %q", got)
		}
		w.Hkctl("exec", metal, "--", "cat", "/etc/motd").Expect(0, "the cluster's")
		w.expectPodsReachEachOther(controlPlane, [2]string{metal, "prod-general-1"})
	})

	w.step(t, "a used or expired invitation admits nobody", func(w *World, _ *testing.T) {
		w.typeOn(metal, command).Expect(1, "already joined")
		w.typeOn(other, command).Expect(1, "has been used")
		expired := w.invite(other, "--expires", "1s")
		time.Sleep(time.Second) // Its whole life.
		w.typeOn(other, expired).Expect(1, "expired")
		expectStock(w, other)
		w.Fault("power-off", other)
	})

	w.step(t, "it is upgraded", func(w *World, t *testing.T) {
		if semver.MajorMinor(from) == semver.MajorMinor(to) {
			t.Skipf("an upgrade needs binaries of two minors in %s", lab.K3sVariable)
		}
		w.Apply(file(to))
		awaitNode(w, to)
		w.expectPodsReachEachOther(controlPlane, [2]string{metal, "prod-general-1"})
	})

	// The lab's own settings for a real k3s are among the files that leaving removes.
	w.NeedsStandIn("it compares every file of the machine")
	w.step(t, "it is removed clean", func(w *World, t *testing.T) {
		w.Hkctl("node", "remove", metal, "--yes").Expect(0)
		expectStock(w, metal)
		if nodes := w.kubectlOn(controlPlane, "get", "nodes", "-o", "name"); strings.Contains(nodes, metal) {
			t.Errorf("Kubernetes has %s", nodes)
		}
		w.typeOn(metal, command).Expect(1, "refused")
	})

	// Robot's installer runs its post-install script in a bare chroot, with no /proc, /sys or /run.
	w.step(t, "it joins again from an installer's chroot, and destroy cleans it", func(w *World, _ *testing.T) {
		w.typeOn(metal, "unshare --mount sh -ec '/usr/bin/mount --bind / /mnt; chroot /mnt bash' <<'END'\n"+w.invite(metal)+"\nEND").Expect(0, "starts at its next boot")
		w.Fault("reset", metal)
		w.typeOn(metal, "iptables -A INPUT -p tcp --dport 5432 -j DROP").Expect(0)
		awaitNode(w, to)
		w.Hkctl("destroy", "--yes").Expect(0)
		expectStock(w, metal)
	})
}
