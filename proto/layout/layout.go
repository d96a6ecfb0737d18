// Package layout fixes the ports, paths and boot files that the agent, the
// controller and the images agree on. Old snapshots rely on all of them.
package layout

// Ports on a control plane.
const (
	ControllerPort = 7443
	// UploadPort is where the first server of a stock image takes its programs, once.
	UploadPort = 7444
	APIPort    = 6443
)

// hkctl's own programs, units and folders on a node.
const (
	AgentProgram      = "hk-agent"
	ControllerProgram = "hk-controller"
	AgentBinary       = "/usr/local/bin/hk-agent"
	ControllerBinary  = "/usr/local/bin/hk-controller"
	AgentUnit         = "hk-agent.service"
	ControllerUnit    = "hk-controller.service"
	UnitDir           = "/etc/systemd/system"
	AgentStateDir     = "/var/lib/hkctl/agent"
	// ControllerStateDir is under /var, which an OS rollback leaves alone.
	ControllerStateDir = "/var/lib/hkctl/controller"
	// KeptBackupsDir has a worker's copies of the cluster's backups.
	KeptBackupsDir = "/var/lib/hkctl/backups"
	// MultipathRules is read by multipathd, which Ubuntu runs by default.
	MultipathRules = "/etc/multipath/conf.d/hkctl.conf"

	// JoinPath holds a Join, from user data.
	JoinPath = "/etc/hkctl/agent.json"
	// ClaimPath holds a Claim, from the first server's user data.
	ClaimPath = "/etc/hkctl/claim.json"
	// MemberPath holds a Member, from a control plane's desired state.
	MemberPath = "/etc/hkctl/controller.json"
	// RecordKeysPath holds the keys that open the shared record, one a line in hex, from a control plane's desired state.
	RecordKeysPath = "/etc/hkctl/record-keys"
	// FirewallRules is the host firewall as a script, which k3s's unit loads before each start.
	FirewallRules = "/etc/hkctl/firewall.nft"
)

// k3s's usual paths and units, and the drop-ins that hkctl adds.
const (
	K3sBinary       = "/usr/local/bin/k3s"
	K3sServerUnit   = "k3s.service"
	K3sAgentUnit    = "k3s-agent.service"
	K3sConfig       = "/etc/rancher/k3s/config.yaml"
	K3sRegistries   = "/etc/rancher/k3s/registries.yaml"
	K3sKubeconfig   = "/etc/rancher/k3s/k3s.yaml"
	K3sNodePassword = "/etc/rancher/node/password"
	K3sDataDir      = "/var/lib/rancher/k3s"
	K3sServerToken  = K3sDataDir + "/server/token"
	K3sDatabaseDir  = K3sDataDir + "/server/db"
	K3sEtcdData     = K3sDatabaseDir + "/etcd/member/wal"
	K3sSnapshotDir  = K3sDatabaseDir + "/snapshots"
	K3sJoinDropIn   = K3sConfig + ".d/50-hkctl-join.yaml"
	// K3sTokenDropIn sorts after the join drop-in, whose token it overrides.
	K3sTokenDropIn   = K3sConfig + ".d/60-hkctl-token.yaml"
	K3sFoundDropIn   = K3sConfig + ".d/50-hkctl-found.yaml"
	K3sFlannelDropIn = K3sConfig + ".d/50-hkctl-interface.yaml"
)
