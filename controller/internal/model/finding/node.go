package finding

// Faults of a machine, its agent and its place in Kubernetes.
var (
	NodeGone = define(Kind{Code: "node-server-gone", Area: AreaNode,
		Cause: "The node's server was deleted outside hkctl.",
		Fix:   "Run `hkctl apply`, which replaces it."})
	NodeOff = define(Kind{Code: "node-server-off", Area: AreaNode, Blocking: true,
		Cause: "The node's server is powered off. It is still billed.",
		Fix:   "Run `hkctl apply`, which powers it on, or `hkctl node replace NODE`."})
	NodeAddressMoved = define(Kind{Code: "node-address-moved", Area: AreaNode,
		Cause: "A control plane was given another private address outside hkctl. etcd and the other nodes know it by the old one, so it keeps that in its settings.",
		Fix:   "Run `hkctl apply`, which gives it the old address again."})
	NodeNeverDialled = define(Kind{Code: "node-never-dialled", Area: AreaNode, Blocking: true,
		Cause: "The server runs, and its agent has not reached a controller in time: the image lacks the agent, cloud-init failed, or the network blocks it.",
		Fix:   "Look at its console, then run `hkctl node replace NODE`."})
	NodeRefused = define(Kind{Code: "node-enrolment-refused", Area: AreaNode, Blocking: true,
		Cause: "The agent was refused a certificate: it came too late, with a second key, or from an address that is not its server's.",
		Fix:   "If you rebuilt or started this server yourself, run `hkctl node approve NODE`. Otherwise run `hkctl node replace NODE`."})
	NodeConnected = define(Kind{Code: "node-connected", Area: AreaCommand, Blocking: true,
		Cause: "The node's agent is connected with its key. An approval would let any program on that server take its place.",
		Fix:   "Approve only a node that `hkctl doctor` shows as refused. To give this one a new key, run `hkctl node replace NODE`."})
	OSUpdatesWaiting = define(Kind{Code: "os-updates-waiting", Area: AreaNode, Warning: true,
		Cause: "A node has not been updated for 30 days, or has an update that waits for a reboot, and hkctl does not reboot it unasked.",
		Fix:   "Run `hkctl node update NODE` when it may be down for a moment, or set `rollout.os_updates: true`."})
	NodeUnreachable = define(Kind{Code: "node-unreachable", Area: AreaNode,
		Cause: "The agent was connected and no longer is.",
		Fix:   "Read its last lines with `hkctl logs NODE`. If it hangs, run `hkctl node reset NODE`, or else `hkctl node replace NODE`."})
	ExecDenied = define(Kind{Code: "selinux-exec-denied", Area: AreaNode,
		Cause: "SELinux refused to let systemd execute a binary (status 203/EXEC), because of its label.",
		Fix:   "The agent gives it the policy's label. If this stays, something keeps changing the label: see `hkctl events`."})
	ExecFailed = define(Kind{Code: "exec-failed", Area: AreaNode,
		Cause: "systemd could not execute a binary (status 203/EXEC): it is missing, not executable, or for another architecture.",
		Fix:   "The agent installs it again. If this stays, check that /usr/local is not mounted noexec."})
	SELinuxPolicyMissing = define(Kind{Code: "selinux-policy-missing", Area: AreaNode, Blocking: true,
		Cause: "The booted image has no SELinux policy for k3s.",
		Fix:   "Build the image again with `hkctl image build`, and replace the node."})
	SELinuxBusy = define(Kind{Code: "selinux-busy", Area: AreaNode,
		Cause: "Another program has held SELinux's transaction lock through every retry.",
		Fix:   "The agent keeps trying. Find the holder with `hkctl exec NODE -- ps -ef`."})
	RepairRepeating = define(Kind{Code: "repair-repeating", Area: AreaNode,
		Cause: "The agent has made the same repair several times, so something keeps undoing it.",
		Fix:   "Find what changes it: a hook, a DaemonSet or another tool. Make lasting changes in the cluster file."})
	DiskFull = define(Kind{Code: "disk-full", Area: AreaNode,
		Cause: "A file system that k3s or the agent needs is full.",
		Fix:   "Free space (`hkctl exec NODE -- du -xh -d2 /var`), or move the pool to a type with a larger disk."})
	OutOfMemory = define(Kind{Code: "out-of-memory", Area: AreaNode,
		Cause: "The kernel has killed processes for want of memory. It is a warning while k3s is unharmed.",
		Fix:   "Use a larger server type, set memory limits on pods, or reserve memory with `node.kube_reserved`."})
	ClockSkew = define(Kind{Code: "clock-skew", Area: AreaNode,
		Cause: "The node's clock differs from the controller's, which breaks certificates and leases.",
		Fix:   "Let the node reach NTP (UDP 123), and check `hkctl exec NODE -- timedatectl`."})
	DNSFailing = define(Kind{Code: "dns-failing", Area: AreaNode,
		Cause: "The node cannot resolve names.",
		Fix:   "Check `node.dns_servers`, and that the firewall lets port 53 out."})
	DownloadUnreachable = define(Kind{Code: "download-unreachable", Area: AreaNode,
		Cause: "The node cannot reach the address of a download.",
		Fix:   "Check the firewall's outbound rules and, on a private-only node, the NAT server. GitHub needs IPv4."})
	DownloadRefused = define(Kind{Code: "download-refused", Area: AreaNode,
		Cause: "A download's server refuses the node, or does not have the file.",
		Fix:   "If only this node's address is blocked, run `hkctl node replace NODE`. Otherwise set HKCTL_K3S_RELEASES to a mirror, and apply."})
	DownloadCorrupt = define(Kind{Code: "download-corrupt", Area: AreaNode,
		Cause: "A download does not have the SHA-256 that its release lists, so it was not installed.",
		Fix:   "Check any mirror or proxy between the node and the release."})
	PrivateInterfaceMissing = define(Kind{Code: "private-interface-missing", Area: AreaNode,
		Cause: "No interface has the private address or MAC that Hetzner gives for the server. k3s waits for it.",
		Fix:   "Attach the server to the cluster's network again, or run `hkctl node reboot NODE`."})
	VolumeMissing = define(Kind{Code: "volume-device-missing", Area: AreaNode,
		Cause: "A volume's device is not on the machine.",
		Fix:   "Run `hkctl apply`, which attaches the volume again."})
	MountRefused = define(Kind{Code: "mount-refused", Area: AreaNode, Blocking: true,
		Cause: "The file adds, moves or removes a volume on running nodes, where that would hide files or take k3s's data away.",
		Fix:   "To have this on new servers instead, also give the pool another name, which replaces its nodes one by one."})
	MountHidesFiles = define(Kind{Code: "mount-hides-files", Area: AreaNode, Blocking: true,
		Cause: "A volume's mount point holds files, so the agent does not mount it. k3s does not start without it.",
		Fix:   "Move the files away with `hkctl exec NODE`, and the agent mounts it. Or give the volume another `mount`, and apply."})
	StepFailing = define(Kind{Code: "step-failing", Area: AreaNode,
		Cause: "A step of the agent keeps failing, for a reason that no rule knows.",
		Fix:   "Read its output here, and `hkctl logs NODE -u hk-agent`."})
	HookFailed = define(Kind{Code: "hook-failed", Area: AreaNode, Blocking: true,
		Cause: "One of your hooks exited with an error. A hook runs once; one before k3s keeps k3s from starting.",
		Fix:   "Correct the hook and apply; a changed hook runs again."})
	UnitFailing = define(Kind{Code: "unit-failing", Area: AreaNode,
		Cause: "A unit other than k3s, which the node needs, does not stay up.",
		Fix:   "Read `hkctl logs NODE -u UNIT`."})
	AgentUpdateRejected = define(Kind{Code: "agent-update-rolled-back", Area: AreaNode, Warning: true,
		Cause: "A new agent did not reconnect, so systemd put the old one back; or its program is not of the version that it was given as.",
		Fix:   "Read `hkctl logs NODE -u hk-agent`, and apply with another version of hkctl."})
	JournalDropped = define(Kind{Code: "journal-lines-dropped", Area: AreaNode, Warning: true,
		Cause: "The node logs faster than the controller keeps, so the controller's copy has gaps. The node's own journal is whole.",
		Fix:   "Find the noisy unit with `hkctl logs NODE`."})

	NodeUnregistered = define(Kind{Code: "node-unregistered", Area: AreaKubernetes,
		Cause: "k3s runs, and Kubernetes has no Node of that name even after one restart.",
		Fix:   "Read `hkctl logs NODE -u UNIT`, or run `hkctl node replace NODE`."})
	NodeUninitialized = define(Kind{Code: "node-uninitialized", Area: AreaKubernetes,
		Cause: "The cloud controller manager has not removed the node's uninitialized taint, so no pod runs there.",
		Fix:   "Read `kubectl -n kube-system logs deploy/hcloud-cloud-controller-manager`."})
	NodeAddressUnknown = define(Kind{Code: "node-address-unknown", Area: AreaKubernetes,
		Cause: "The cloud controller manager does not know the network that the node's address is in.",
		Fix:   "Remove any override of `networking` or HCLOUD_NETWORK from the values of hcloud-ccm."})
	NodeNotReady = define(Kind{Code: "node-not-ready", Area: AreaKubernetes,
		Cause: "Kubernetes says that the node is not Ready.",
		Fix:   "Read `kubectl describe node NODE` and `hkctl logs NODE -u UNIT`."})
	NodePressure = define(Kind{Code: "node-pressure", Area: AreaKubernetes, Warning: true,
		Cause: "The kubelet is short of disk, memory or process IDs, and evicts pods.",
		Fix:   "Free the resource, or use a larger server type."})
	CNIMissing = define(Kind{Code: "cni-missing", Area: AreaKubernetes,
		Cause: "No pod network is installed on the node.",
		Fix:   "Check the CNI's pods. With `cni: none`, install one under `charts`."})
	KubernetesDown = define(Kind{Code: "kubernetes-down", Area: AreaKubernetes,
		Cause: "The Kubernetes API does not answer on the controller's own node.",
		Fix:   "Read `hkctl logs NODE -u k3s` for each control plane."})
	NodeUpdateFailing = define(Kind{Code: "node-labels-failing", Area: AreaKubernetes,
		Cause: "Kubernetes refuses a node's labels, taints or annotations.",
		Fix:   "Correct them in the cluster file, or check your admission rules."})
)
