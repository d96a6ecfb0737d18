package finding

// Failures of k3s and of its embedded etcd.
var (
	K3sSELinux = define(Kind{Code: "k3s-selinux-domain", Area: AreaK3s,
		Cause: "k3s started from a mislabelled binary, or without its SELinux policy.",
		Fix:   "The agent relabels and restarts k3s. If this stays, build the image again with `hkctl image build`."})
	K3sUnconfined = define(Kind{Code: "k3s-selinux-off", Area: AreaK3s, Warning: true,
		Cause: "SELinux is on, and k3s was started without `selinux: true`.",
		Fix:   "Remove `node.selinux.enabled: false` from the cluster file, unless that is what you want."})
	K3sBadKey = define(Kind{Code: "k3s-bad-key", Area: AreaK3s, Blocking: true,
		Cause: "k3s does not know a key in its config, or cannot read its value. On a worker, a server's key is unknown.",
		Fix:   "Correct the key in `server_config`, `agent_config` or the pool's `k3s_config`, and apply."})
	K3sIgnoredKey = define(Kind{Code: "k3s-ignored-key", Area: AreaK3s, Warning: true,
		Cause: "A k3s server does not know a key in its config, and runs without it.",
		Fix:   "Correct or remove the key in `server_config`, and apply."})
	K3sBadArgument = define(Kind{Code: "k3s-bad-argument", Area: AreaK3s, Blocking: true,
		Cause: "The kubelet or another component refuses an argument or its value, which stops all of k3s.",
		Fix:   "Correct or remove it in `kubelet_args` or the `*-arg` key, and apply."})
	K3sBadLabel = define(Kind{Code: "k3s-bad-label", Area: AreaK3s, Blocking: true,
		Cause: "The kubelet was given a label that is malformed or reserved.",
		Fix:   "Give labels under the pool's `labels`, not as a kubelet argument or in a drop-in of your own."})
	K3sNodePassword = define(Kind{Code: "k3s-node-password", Area: AreaK3s, Blocking: true,
		Cause: "k3s holds another node password for this name, so the machine was rebuilt or lost its password file.",
		Fix:   "Run `kubectl -n kube-system delete secret NODE.node-password.k3s`, or `hkctl node replace NODE`."})
	K3sWrongCluster = define(Kind{Code: "k3s-wrong-cluster", Area: AreaK3s, Blocking: true,
		Cause: "The server that the node reached has another CA than its token names, or the API server shows another cluster than the recorded one.",
		Fix:   "Replace the control plane that was rebuilt with `hkctl node replace`, or run `hkctl restore`."})
	K3sBadToken = define(Kind{Code: "k3s-bad-token", Area: AreaK3s, Blocking: true,
		Cause: "The node's k3s token is malformed, or is not the cluster's.",
		Fix:   "Remove any token from drop-ins of your own. Change tokens only with `hkctl rotate`."})
	K3sConfigMismatch = define(Kind{Code: "k3s-config-mismatch", Area: AreaK3s, Blocking: true,
		Cause: "A setting that must be equal on all k3s servers is not.",
		Fix:   "Give every control-plane pool the value that the cluster was founded with, and apply."})
	K3sCredentialsChanged = define(Kind{Code: "k3s-credentials-changed", Area: AreaK3s, Blocking: true,
		Cause: "CA or credential files under /var/lib/rancher/k3s/server were changed on disk.",
		Fix:   "Move the files that the log line names aside with `hkctl exec`; k3s then takes them from the datastore."})
	K3sInterface = define(Kind{Code: "k3s-interface", Area: AreaK3s,
		Cause: "The interface or address that k3s was told to use is not on the machine.",
		Fix:   "Check that the server is attached to the cluster's network, then run `hkctl node reboot NODE`."})
	K3sServerUnreachable = define(Kind{Code: "k3s-server-unreachable", Area: AreaK3s,
		Cause: "The node cannot reach port 6443 on a control plane.",
		Fix:   "Check the control planes in `hkctl status`, and that the node is attached to the cluster's network."})
	K3sManifest = define(Kind{Code: "k3s-manifest", Area: AreaK3s, Warning: true,
		Cause: "A file in k3s's own manifests folder, or a HelmChart in it, cannot be applied.",
		Fix:   "Read `kubectl -n kube-system describe addon`, or move the file to the cluster file's `manifests`."})
	K3sRestarting = define(Kind{Code: "k3s-restarting", Area: AreaK3s,
		Cause: "k3s exits, for a reason that no rule knows. It may report ready first, and exit with status 0.",
		Fix:   "Mend what the quoted line names; if that is a setting, correct the cluster file and apply. `hkctl logs NODE -u UNIT` has the rest of the log."})
	K3sStuck = define(Kind{Code: "k3s-stuck", Area: AreaK3s,
		Cause: "k3s runs but has not reported ready within its deadline, for a reason that no rule knows.",
		Fix:   "Read its last lines here, or all of them with `hkctl logs NODE -u UNIT`. If it hangs, run `hkctl node reset NODE`, or else `hkctl node replace NODE`."})
	K3sStopped = define(Kind{Code: "k3s-stopped", Area: AreaK3s,
		Cause: "k3s should run and does not. The agent keeps starting it.",
		Fix:   "Read `hkctl logs NODE -u UNIT` and `hkctl events`."})
	EtcdDataLost = define(Kind{Code: "etcd-data-lost", Area: AreaK3s, Blocking: true,
		Cause: "The only control plane has no etcd data. Starting k3s would found an empty cluster, so it stays stopped.",
		Fix:   "Run `hkctl backup list` and `hkctl restore NAME`."})
	EtcdNoBootstrapData = define(Kind{Code: "etcd-no-bootstrap-data", Area: AreaK3s, Blocking: true,
		Cause: "etcd's files on this server are unfinished, as after a start that was cut short. On the first control plane of a new cluster, hkctl sets them aside and founds etcd again, three times at most.",
		Fix:   "If the cluster never came up, nothing is lost: run `hkctl destroy`, then `hkctl apply`. Otherwise run `hkctl node replace NODE` or, for the only control plane, `hkctl restore NAME`."})
	EtcdStaleMember = define(Kind{Code: "etcd-stale-member", Area: AreaK3s, Blocking: true,
		Cause: "etcd still lists an old member with this server's name or address.",
		Fix:   "Run `hkctl node replace NODE`, which removes the old member first."})
	EtcdNotAMember = define(Kind{Code: "etcd-not-a-member", Area: AreaK3s,
		Cause: "The server was removed from etcd, or its address changed.",
		Fix:   "It rejoins by itself if it was removed. If this stays, run `hkctl node replace NODE`."})
	EtcdSplit = define(Kind{Code: "etcd-split", Area: AreaK3s,
		Cause: "Control planes hold the data of different etcd clusters, as after a reset by hand.",
		Fix:   "Run `hkctl recover --node NODE` with the control plane whose data is right."})
	EtcdFull = define(Kind{Code: "etcd-full", Area: AreaK3s,
		Cause: "etcd's database has reached its quota, and refuses writes.",
		Fix:   "Reboot the control planes in turn, which defragments it, or raise `quota-backend-bytes` under `etcd-arg`."})
	EtcdResetRefused = define(Kind{Code: "etcd-reset-refused", Area: AreaK3s, Blocking: true,
		Cause: "k3s was started with `cluster-reset` beside a server to join, or twice.",
		Fix:   "Remove `cluster-reset` from drop-ins of your own, and use `hkctl restore` or `hkctl recover`."})
	EtcdJoinBlocked = define(Kind{Code: "etcd-join-blocked", Area: AreaK3s,
		Cause: "etcd admits no member while another is joining or down.",
		Fix:   "Start or replace the control plane that is down."})
	EtcdNoQuorum = define(Kind{Code: "etcd-no-quorum", Area: AreaK3s,
		Cause: "Fewer than a majority of the control planes run etcd, so Kubernetes takes no change. Running pods go on.",
		Fix:   "Run `hkctl apply`, which powers on the control planes that are off. Mend k3s on those that run. If most are lost, run `hkctl recover`."})
)
