package signature

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"
)

func logged(level, message string) string {
	return fmt.Sprintf(`time="2026-03-02T09:14:07Z" level=%s msg=%q`, level, message)
}

const notReady = "Waiting to retrieve agent configuration; server is not ready: "

// failures are worded as k3s, the kubelet and etcd word them, by the finding that each must give.
var failures = map[string][]string{
	"disk-full":               {logged("fatal", "extracting data: write /var/lib/rancher/k3s/data/x-tmp/bin/k3s: no space left on device")},
	"k3s-selinux-domain":      {logged("warning", "SELinux is enabled for k3s but process is not running in context 'container_runtime_t', k3s-selinux policy may need to be applied")},
	"k3s-selinux-off":         {logged("warning", "SELinux is enabled on this host, but k3s has not been started with --selinux - containerd SELinux support is disabled")},
	"selinux-policy-missing":  {"libsemanage.map_file: Unable to open /usr/share/selinux/packages/k3s.pp (No such file or directory)."},
	"k3s-bad-key":             {"Incorrect Usage: flag provided but not defined: -cluster-cidr", logged("fatal", `invalid value "x" for flag -https-listen-port: parse error`), logged("fatal", `Error: invalid boolean value "maybe" for -debug: parse error`)},
	"k3s-ignored-key":         {logged("warning", "Unknown flag --etcd-expose found in config.yaml, skipping\n")},
	"k3s-wrong-cluster":       {logged("error", "token CA hash does not match the Cluster CA certificate hash: 1a2b != 3c4d")},
	"k3s-node-password":       {logged("info", notReady+"Node password rejected, duplicate hostname or contents of '/etc/rancher/node/password' may not match server node-passwd entry")},
	"k3s-server-unreachable":  {logged("error", `failed to get CA certs: Get "https://127.0.0.1:6444/cacerts": context deadline exceeded`)},
	"k3s-config-mismatch":     {logged("fatal", "starting kubernetes: preparing server: failed to validate server configuration: critical configuration value mismatch between servers")},
	"k3s-credentials-changed": {logged("fatal", "/var/lib/rancher/k3s/server/cred/passwd newer than datastore and could cause a cluster outage. Remove the file(s) from disk and restart")},
	"etcd-no-bootstrap-data":  {logged("fatal", "Error: preparing server: failed to bootstrap cluster data: failed to reconcile with local datastore: no bootstrap data found in datastore - check server token value and verify datastore integrity"), logged("fatal", "Failed to reconcile with temporary etcd: failed to read consistent index")},
	"etcd-split":              {`{"level":"warn","caller":"rafthttp/http.go:500","msg":"request cluster ID mismatch","local-member-cluster-id":"a1","remote-peer-cluster-id":"b2"}`},
	"etcd-no-quorum":          {logged("info", "Failed to test etcd connection: failed to get etcd status: context deadline exceeded"), logged("info", "Failed to test data store connection: context deadline exceeded")},
	"etcd-full":               {`E0302 09:14:07.1 812 controller.go:195] "Failed to update lease" err="etcdserver: mvcc: database space exceeded"`},
	"node-address-unknown":    {`E0302 09:14:07.1 812 kubelet_node_status.go:654] "Failed to set some node status fields" err="failed to get node address from cloud provider that matches ip: 10.0.0.3"`},
	"cni-missing":             {`E0302 09:14:07.1 812 kubelet.go:3117] "Container runtime network not ready" networkReady="NetworkReady=false reason:NetworkPluginNotReady message:Network plugin returns error: cni plugin not initialized"`},
	"k3s-bad-argument": {
		logged("error", "Shutdown request received: kubelet exited: failed to parse kubelet flag: unknown flag: --max-pod"),
		"Error: unknown flag: --audit-log-pth",
		logged("error", `Shutdown request received: "kubelet exited: failed to set feature gates from initial flags-based config: unrecognized feature gate: Nope"`),
		logged("error", `apiserver exited: enable-admission-plugins plugin "Nope" is unknown`),
		logged("fatal", "Error: failed to validate kube-proxy conntrack configuration: unknown flag: --nope"),
		logged("fatal", "Error: start managed database: error unmarshaling JSON: while decoding JSON: json: cannot unmarshal string into Go struct field"),
		logged("fatal", `apiserver exited: invalid argument "soon" for "--request-timeout" flag: time: invalid duration "soon"`),
	},
	"k3s-bad-label": {
		"Error: failed to validate kubelet flags: unknown 'kubernetes.io' or 'k8s.io' labels specified with --node-labels: [node-role.kubernetes.io/worker]",
		"Error: failed to validate kubelet flags: invalid node labels: ''config'' - a valid label must be an empty string or consist of alphanumeric characters",
	},
	"k3s-bad-token": {
		logged("info", notReady+"failed to retrieve configuration from server: not authorized"),
		logged("fatal", "starting kubernetes: preparing server: invalid token format"),
		logged("fatal", "invalid token CA hash length"),
		logged("fatal", "Error: preparing server: failed to bootstrap cluster data: not authorized"),
		logged("fatal", "starting kubernetes: preparing server: bootstrap data already found and encrypted with different token"),
	},
	"etcd-stale-member": {
		logged("fatal", "etcd cluster join failed: duplicate node name found, please use a unique name for this node"),
		logged("fatal", "etcd cluster join failed: etcdserver: Peer URLs already exists"),
	},
	"etcd-join-blocked": {
		logged("info", "Waiting for other members to finish joining etcd cluster: etcdserver: unhealthy cluster"),
		logged("fatal", "ETCD join failed: etcdserver: too many learner members in cluster"),
		logged("info", "Failed to test etcd connection: this server has not yet been promoted from learner to voting member"),
	},
	"etcd-not-a-member": {
		logged("info", "Failed to test etcd connection: this server is not a member of the etcd cluster. Found [a-1=https://10.0.0.2:2380], expect: a-1=https://10.0.0.9:2380"),
		logged("info", "Failed to test data store connection: this server is a not a member of the etcd cluster. Found [a-1=https://10.0.0.2:2380], expect: a-1=10.0.0.9"),
		logged("fatal", "tombstone file has been detected but --server is empty: backup and delete ${datadir}/server/db to create a new cluster"),
	},
	"etcd-reset-refused": {
		logged("fatal", "cannot perform cluster-reset while server URL is set - remove server from configuration before resetting"),
		logged("fatal", "Managed etcd cluster membership was previously reset, please remove the cluster-reset flag and start k3s normally"),
	},
	"k3s-interface": {
		logged("info", notReady+"unable to find interface eth1: route ip+net: no such network interface"),
		logged("error", "Shutdown request received: error getting node subnet: failed to find interface with specified node ip"),
	},
	"node-uninitialized": {
		logged("info", "Network policy controller waiting for removal of node.cloudprovider.kubernetes.io/uninitialized taint"),
		logged("error", "network policy controller failed to wait for node.cloudprovider.kubernetes.io/uninitialized taint to be removed from Node a"),
	},
	"k3s-manifest": {
		logged("error", "Failed to process config: failed to process /var/lib/rancher/k3s/server/manifests/a.yaml: yaml: line 3: did not find expected key"),
		"Release status is 'failed' and failure policy is 'abort', not 'reinstall'; waiting for operator intervention",
	},
}

func TestEveryKnownFailureIsRecognised(t *testing.T) {
	shown := map[ID]bool{}
	for code, lines := range failures {
		for _, line := range lines {
			id, ok := Match([]byte(line))
			if shown[id] = true; !ok || Get(id).Kind.Code != code {
				t.Errorf("got %s (matched: %t), want %s for %s", Get(id).Kind.Code, ok, code, line)
			}
		}
	}
	for id, signature := range All() {
		if !shown[ID(id)] {
			t.Errorf("no line shows that k3s %s", signature.Says)
		}
	}
}

func TestLinesThatSayNothingAgainstThisNodeDoNotMatch(t *testing.T) {
	for _, line := range []string{
		logged("info", "Running kubelet --cloud-provider=external --node-labels=tier=web --register-with-taints=a=b:NoSchedule"),
		logged("info", notReady+"https://127.0.0.1:6443/v1-k3s/serving-kubelet.crt: 503 Service Unavailable"),
		logged("info", "Waiting to retrieve kube-proxy configuration; server is not ready: https://127.0.0.1:6443/v1-k3s/readyz: 500 Internal Server Error"),
		logged("error", "Sending HTTP/1.1 503 response to 127.0.0.1:40466: runtime core not ready"),
		logged("info", "Node authorization rejected, retrying without client certificate authentication"),
		logged("info", "tombstone file has been detected, removing ${datadir}/server/db to rejoin the cluster"),
		logged("info", "Managed etcd cluster membership has been reset, restart without --cluster-reset flag now."),
		"Flag --containerd has been deprecated, This is a cadvisor flag that was mistakenly registered with the Kubelet.",
		`E0302 09:14:07.1 812 kubelet.go:1643] "Image garbage collection failed once." err="invalid capacity 0 on image filesystem"`,
		`{"level":"warn","logger":"etcd-client","msg":"retrying of unary invoker failed","error":"etcdserver: can only promote a learner member which is in sync with leader"}`,
		`E0302 09:14:07.1 812 reflector.go:205] "Failed to watch" err="error unmarshaling JSON: unexpected field"`,
		// These are about another machine, which logs its own side.
		logged("error", "Sending HTTP 403 response to 10.0.0.4:51234: unable to verify password for node b: hash does not match"),
		logged("error", "Failed to authenticate request from 10.0.0.4:51234: invalid token format"),
		`Setting node b condition EtcdIsVoter: Node is not a member of the etcd cluster`,
		// These are about a pod, or a limit that is not the disk's.
		`I0302 09:14:07.1 812 prober.go:120] "Probe failed" probeType="Readiness" pod="web/a" output="flag provided but not defined: -ping"`,
		`E0302 09:14:07.1 812 pod_workers.go:1301] "Error syncing pod, skipping" err="Error: unknown flag: --port" pod="web/a"`,
		`W0302 09:14:07.1 812 watcher.go:93] Error while processing event: inotify_add_watch /sys/fs/cgroup/kubepods.slice: no space left on device`,
		`E0302 09:14:07.1 812 atomic_writer.go:210] write /var/lib/kubelet/pods/1/volumes/kubernetes.io~secret/a: no space left on device`,
	} {
		if id, ok := Match([]byte(line)); ok {
			t.Errorf("%s for %s", Get(id).Kind.Code, line)
		}
	}
}

func TestWhatAHealthyStartMayLogIsGivenTime(t *testing.T) {
	for _, code := range []string{"k3s-server-unreachable", "etcd-no-quorum", "etcd-join-blocked", "cni-missing", "node-uninitialized", "k3s-manifest"} {
		if id, _ := Match([]byte(failures[code][0])); Get(id).Grace < graceReachable || Get(id).Kind.Blocking {
			t.Errorf("%s has a grace of %s, or blocks", code, Get(id).Grace)
		}
	}
	// A server answers 403 whenever it cannot read the node's Secret, and lists a new member a moment late.
	for _, code := range []string{"k3s-node-password", "k3s-bad-token", "etcd-not-a-member", "etcd-stale-member", "etcd-split", "etcd-no-bootstrap-data", "k3s-interface"} {
		if id, _ := Match([]byte(failures[code][0])); !Get(id).Doubtful {
			t.Errorf("one sighting of %s is believed", code)
		}
	}
}

func TestLineIsBoundedValidText(t *testing.T) {
	for _, message := range []string{"\xff\xfe", strings.Repeat("é", 100), "a" + strings.Repeat("é", 100)} {
		if line := Line([]byte(message), 50); !utf8.ValidString(line) || len(line) > 50+len("…") || line == "" {
			t.Errorf("got %q for %q", line, message)
		}
	}
}

func TestFatalLinesAreToldFromErrorsAndGiveTheirWords(t *testing.T) {
	for line, want := range map[string]string{
		logged("error", `Shutdown request received: "kubelet exited: unknown policy: \"nope\""`): `kubelet exited: unknown policy: "nope"`,
		logged("error", "kube-proxy exited: no such mode"):                                       "kube-proxy exited: no such mode",
		logged("fatal", "Error: one\ntwo"):                                                       "one",
		"F0302 09:14:07.1 812 hooks.go:204] PostStartHook failed":                                "PostStartHook failed",
		"panic: nil map":                                       "panic: nil map",
		`{"level":"fatal","msg":"x"}`:                          `{"level":"fatal","msg":"x"}`,
		logged("error", "etcd exited: server is stopping"):     "",
		logged("info", "Shutdown request received"):            "",
		logged("error", "Sending HTTP 503: level=fatal"):       "",
		`E0302 09:14:07.1 812 prober.go:120] output="panic: "`: "",
	} {
		if fatal := IsFatal([]byte(line)); fatal != (want != "") || fatal && Words(line) != want {
			t.Errorf("%s: fatal is %t, with the words %q; want %q", line, fatal, Words(line), want)
		}
	}
}

func TestAnyFailureOfTheDatastoreMayBeHalfWrittenFiles(t *testing.T) {
	for line, want := range map[string]bool{
		logged("fatal", "Error: starting kubernetes: failed to start cluster: context deadline exceeded"): true, // Seen with k3s 1.34.3.
		failures["etcd-no-bootstrap-data"][0]:                                                   true,
		logged("error", `Shutdown request received: "apiserver exited: no such file"`):          false,
		logged("fatal", "Error: start managed database: error unmarshaling JSON: not a number"): false,
		"": false,
	} {
		if got := HalfWritten(line, true); got != want {
			t.Errorf("got %t for %s", got, line)
		}
	}
	if HalfWritten(logged("fatal", "Error: invalid cluster-cidr"), false) {
		t.Error("a start that wrote no files was blamed on them")
	}
}
