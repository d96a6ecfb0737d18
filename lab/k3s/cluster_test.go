//go:build linux

package k3s_test

import (
	"strings"
	"testing"

	"github.com/hkctl/hkctl/lab/k3s/release"
)

const (
	serverDir = "/var/lib/rancher/k3s/server"
	joinFirst = "server: https://10.0.0.2:6443"
	lean      = "disable: [traefik, metrics-server, local-storage]"
)

const webPods = `apiVersion: apps/v1
kind: DaemonSet
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      tolerations: [{operator: Exists}]
      containers:
      - {name: web, image: "localhost/busybox:lab", command: [sh, -c, "mkdir /www; echo hello | tee /www/index.html; exec httpd -f -h /www"]}
`

func TestServerAndAgent(t *testing.T) {
	w := newWorld(t)
	server := w.boot(2, "server", release.Latest)
	server.start("cluster-init: true", "token: servers", "agent-token: agents", "secrets-encryption: true", "tls-san: [198.18.1.2]", lean)
	agent := w.boot(3, "agent", release.Latest)
	server.awaitActive()
	server.expect("curl -s --cacert "+serverDir+"/tls/server-ca.crt https://198.18.1.2:6443/ping", "pong")
	server.expect("curl -sk -H 'X-Remote-User: system:admin' -H 'X-Remote-Group: system:masters' https://127.0.0.1:6443/api", "Unauthorized")

	server.await("k3s kubectl get endpointslice kubernetes -o jsonpath={.ports[0].port}", "6443")

	agentToken := "token: " + server.run("cat "+serverDir+"/agent-token")
	for fragment, lines := range map[string][]string{
		"flag provided but not defined: -tls-san": {agentToken, "tls-san: [a]"},
		"token CA hash does not match":            {"token: K10" + strings.Repeat("0", 64) + "::node:agents"},
		"not authorized":                          {"token: wrong"},
		"Node password rejected":                  {agentToken, "node-name: node-2"},
	} {
		agent.start(append(lines, joinFirst)...)
		agent.awaitLog(fragment)
	}
	agent.start(joinFirst, agentToken, `node-label: ["disk='config'"]`)
	agent.awaitLog("invalid node labels")

	agent.start(joinFirst, agentToken, "node-label: [pool=a]", "node-taint: [only=a:NoSchedule]")
	agent.awaitActive()
	server.await(condition("Ready"), "True True")
	server.expect(nodes(".status.nodeInfo.kubeletVersion"), release.Latest+" "+release.Latest)
	server.expect("k3s kubectl get nodes -l pool=a -o jsonpath='{.items[0].spec.taints}'", `"key":"only"`)

	server.write("/root/web.yaml", webPods)
	server.run("k3s kubectl apply -f /root/web.yaml")
	server.await("k3s kubectl get ds web -o jsonpath={.status.numberReady}", "2")
	pod := func(node, field string) string {
		return server.run("k3s kubectl get pods --field-selector spec.nodeName=" + node + " -o jsonpath='{.items[0]" + field + "}'")
	}
	remote := pod("node-3", ".metadata.name")
	server.expect("k3s kubectl logs "+remote, "hello")
	server.await("k3s kubectl exec "+remote+" -- timeout 5 wget -qO- "+pod("node-2", ".status.podIP"), "hello")

	process := agent.run("pgrep -x httpd")
	agent.run("systemctl restart k3s")
	agent.expect("pgrep -x httpd", process)

	agent.run("systemctl stop k3s")
	server.run("k3s kubectl -n kube-system get secret node-3.node-password.k3s; k3s kubectl delete node node-3")
	server.await("k3s kubectl -n kube-system get secret node-3.node-password.k3s --ignore-not-found", "")
}

func TestEtcdMembership(t *testing.T) {
	w := newLongWorld(t)
	const members = `curl -sk https://127.0.0.1:6443/db/info | grep -o '"name":"node-.' | cut -c9- | sort | xargs`
	join := []string{joinFirst, "token: secret", lean}
	first := w.boot(2, "server", release.Latest)
	first.start("cluster-init: true", "token: secret", lean)
	second, third := w.boot(3, "server", release.Latest), w.boot(4, "server", release.Latest)
	first.awaitActive()

	second.start(append(join, "cluster-cidr: 10.50.0.0/16")...)
	third.start(append(join, "node-name: node-2")...)
	second.awaitLog("critical configuration value mismatch")
	third.awaitLog("duplicate node name found")
	second.start(join...)
	third.start(join...)
	first.await(condition("EtcdIsVoter"), "True True True")
	agent := w.boot(5, "agent", release.Latest)
	agent.start(joinFirst, "token: secret")
	agent.await("grep -o '10.0.0.[34]:' /var/lib/rancher/k3s/agent/etc/*balancer.json | wc -l", "2")

	// The first server leads etcd, and has no peer to rejoin through.
	second.run("k3s kubectl annotate node node-2 etcd.k3s.cattle.io/remove=true")
	second.await(`k3s kubectl get node node-2 -o jsonpath='{.metadata.annotations.etcd\.k3s\.cattle\.io/removed-node-name}' | cut -c-7`, "node-2-")
	second.await(members, "node-3 node-4")
	first.awaitLog("tombstone file has been detected but --server is empty")
	agent.run("systemctl restart k3s")

	first.start("server: https://10.0.0.3:6443", "token: secret", lean)
	first.awaitActive()
	second.await(condition("EtcdIsVoter"), "True True True")

	third.run("systemctl stop k3s")
	second.await("k3s kubectl delete node node-4 --ignore-not-found >/dev/null", "")
	second.await(members, "node-2 node-3")
}

func TestUpgradeSnapshotAndRestore(t *testing.T) {
	w := newLongWorld(t)
	const (
		identity = "k3s kubectl get namespace kube-system -o jsonpath={.metadata.uid}"
		secret   = "k3s kubectl -n kube-system get secret kept -o jsonpath={.data.k}"
		restore  = "k3s server --cluster-reset --cluster-reset-restore-path=/root/snapshot"
	)
	founder := func(token string) []string {
		return []string{"cluster-init: true", "secrets-encryption: true", "token: " + token, lean}
	}
	old := w.boot(2, "server", release.Previous)
	old.start(founder("first")...)
	old.await(nodes(".status.nodeInfo.kubeletVersion"), release.Previous)
	uid := old.run(identity)
	old.run("k3s kubectl -n kube-system create secret generic kept --from-literal k=abc")

	old.expect("k3s token rotate --token first --new-token second", "Token rotated")
	old.start(founder("first")...)
	old.awaitLog("encrypted with different token")
	old.install(release.Latest)
	old.start(founder("second")...)
	old.await(nodes(".status.nodeInfo.kubeletVersion"), release.Latest)

	old.expect("k3s etcd-snapshot save --name mine", "saved.")
	old.expect("k3s etcd-snapshot ls", "file://"+serverDir+"/db/snapshots/mine-node-2-")
	snapshot := old.run("base64 " + serverDir + "/db/snapshots/mine-*")
	old.run("systemctl stop k3s")
	old.expect("k3s server --cluster-reset", "membership has been reset")
	old.expect("k3s server --cluster-reset", "membership was previously reset")
	old.start(founder("second")...)
	old.await(secret, "YWJj")
	old.run("systemctl stop k3s")

	// The same config on an empty disk founds another cluster, until it restores.
	fresh := w.boot(3, "server", release.Latest)
	fresh.start(founder("second")...)
	fresh.awaitActive()
	if fresh.run(identity) == uid {
		t.Error("an empty disk resumed the old cluster")
	}
	fresh.write("/root/snapshot.txt", snapshot)
	fresh.run("systemctl stop k3s; base64 -d /root/snapshot.txt >/root/snapshot")
	fresh.expect(restore+" --token first", "encrypted with different token")
	fresh.expect(restore+" && test -e "+serverDir+"/db/reset-flag && echo status 0", "\nstatus 0")
	fresh.start(founder("second")...)
	fresh.await(identity, uid)
	fresh.await(secret, "YWJj")
	fresh.await(`k3s kubectl get node node-3 -o jsonpath='{.status.conditions[?(@.type=="Ready")].status}'`, "True")
}
