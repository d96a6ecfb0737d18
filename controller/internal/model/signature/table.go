package signature

import (
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
)

const (
	// A server that is still starting refuses connections.
	graceReachable = 90 * time.Second
	// etcd admits one learner at a time, and looks at it every 15 seconds.
	graceEtcd = 3 * time.Minute
)

// podsWords mark the kubelet's lines that quote a pod, whose program may say anything.
var podsWords = []string{`"Probe failed"`, `"Error syncing pod, skipping"`, "lifecycle hook for Container"}

var table = []Signature{
	{Kind: finding.DiskFull, Says: "has no disk space left", Fragments: []string{"no space left on device"},
		// The kernel says the same of its limits on watches and cgroups, and of a pod's own volume.
		Unless: []string{"inotify", "watch", "/sys/fs/cgroup", "/var/lib/kubelet/pods/"}},
	{Kind: finding.K3sSELinux, Says: "does not run in SELinux's container runtime domain", Fragments: []string{"but process is not running in context"}},
	{Kind: finding.SELinuxPolicyMissing, Says: "lacks its SELinux policy", Fragments: []string{"k3s.pp…No such file or directory"}},
	{Kind: finding.K3sBadKey, Says: "refuses a key in its config", Fragments: []string{"flag provided but not defined", "invalid value…for flag", "invalid boolean value…for"}},
	{Kind: finding.K3sBadArgument, Says: "refuses an argument for a Kubernetes component", Fragments: []string{"failed to parse kubelet flag", "Error: unknown flag: --", "exited: unknown flag: --", "Error: invalid argument…flag: ", "exited: invalid argument…flag: "}},
	{Kind: finding.K3sBadArgument, Says: "refuses an argument for a Kubernetes component", Fatal: true, Fragments: []string{
		"failed to validate kube-proxy conntrack configuration", "unrecognized feature gate", "cannot set feature gate", "unsupported eviction signal",
		"admission-plugins plugin…is unknown", "failed to validate kubelet configuration",
	}},
	// k3s turns etcd's arguments into a config file, which etcd reads as JSON.
	{Kind: finding.K3sBadArgument, Says: "refuses a value under etcd-arg", Fatal: true, Fragments: []string{"error unmarshaling JSON"}},
	{Kind: finding.K3sBadLabel, Says: "refuses a node label", Fragments: []string{"labels specified with --node-labels", "invalid node labels"}},
	{Kind: finding.K3sNodePassword, Says: "is refused because its name was used by another machine", Doubtful: true, Fragments: []string{"Node password rejected"}},
	{Kind: finding.K3sWrongCluster, Says: "reached a server of another cluster", Fragments: []string{"token CA hash does not match"}},
	{Kind: finding.K3sBadToken, Says: "has a malformed token", Fragments: []string{"invalid token format", "invalid token CA hash length"},
		// A server logs this of a client's token.
		Unless: []string{"to authenticate"}},
	{Kind: finding.K3sBadToken, Says: "has a token that the servers refuse", Doubtful: true, Fragments: []string{"Waiting to retrieve agent configuration…not authorized", "failed to validate token…not authorized", "failed to bootstrap cluster data…not authorized"}},
	{Kind: finding.K3sBadToken, Says: "has a token that does not open its datastore", Fragments: []string{"encrypted with different token"}},
	// A server that was cut short while it joined gets over this once it reaches another.
	{Kind: finding.EtcdNoBootstrapData, Says: "cannot start from etcd data that lacks its keys", Doubtful: true, Fragments: []string{"no bootstrap data found in datastore", "failed to read consistent index"}},
	{Kind: finding.K3sConfigMismatch, Says: "differs from the other servers in a setting that must be equal", Fragments: []string{"critical configuration value mismatch"}},
	{Kind: finding.K3sCredentialsChanged, Says: "found CA or credential files newer than the datastore's", Fragments: []string{"newer than datastore and could cause a cluster outage"}},
	{Kind: finding.EtcdStaleMember, Says: "cannot join etcd, where an old member has its name or address", Doubtful: true, Fragments: []string{"duplicate node name found", "Peer URLs already exists"}},
	{Kind: finding.EtcdNotAMember, Says: "is no longer a member of etcd", Doubtful: true, Fragments: []string{"this server is…not a member of the etcd cluster", "tombstone file has been detected but"}},
	{Kind: finding.EtcdSplit, Says: "holds the data of another etcd cluster", Doubtful: true, Fragments: []string{"request cluster ID mismatch"}},
	{Kind: finding.EtcdFull, Says: "has filled etcd's quota", WhileActive: true, Fragments: []string{"mvcc: database space exceeded"}},
	{Kind: finding.EtcdResetRefused, Says: "refuses to reset etcd", Fragments: []string{"cannot perform cluster-reset while server URL is set", "membership was previously reset"}},
	{Kind: finding.K3sInterface, Says: "cannot find its network interface", Doubtful: true, Fragments: []string{"unable to find interface", "failed to find interface with specified node ip"}},
	{Kind: finding.NodeAddressUnknown, Says: "has an address that the cloud controller manager does not know", Grace: graceReachable, WhileActive: true, Fragments: []string{"failed to get node address from cloud provider that matches ip"}},
	{Kind: finding.NodeUninitialized, Says: "gave up waiting for the cloud controller manager", Fragments: []string{"failed to wait for node.cloudprovider"}},
	{Kind: finding.NodeUninitialized, Says: "waits for the cloud controller manager", Grace: graceEtcd, Fragments: []string{"aiting for removal of node.cloudprovider"}},
	{Kind: finding.EtcdJoinBlocked, Says: "waits to join etcd", Grace: graceEtcd, Fragments: []string{"too many learner members", "Waiting for other members to finish joining", "not yet been promoted from learner"}},
	{Kind: finding.EtcdNoQuorum, Says: "finds no etcd quorum", Grace: graceReachable, Fragments: []string{"Failed to test etcd connection", "Failed to test data store connection"}},
	{Kind: finding.K3sServerUnreachable, Says: "cannot reach a server", Grace: graceReachable, Fragments: []string{"failed to get CA certs"}},
	{Kind: finding.CNIMissing, Says: "has no pod network", Grace: graceEtcd, WhileActive: true, Fragments: []string{"cni plugin not initialized"}},
	{Kind: finding.K3sIgnoredKey, Says: "ignores a key in its config", WhileActive: true, Fragments: []string{"found in config.yaml, skipping"}},
	{Kind: finding.K3sUnconfined, Says: "runs containers without SELinux labels", WhileActive: true, Fragments: []string{"has not been started with --selinux"}},
	{Kind: finding.K3sManifest, Says: "cannot apply a file in its manifests folder", Grace: graceReachable, WhileActive: true, Fragments: []string{"Failed to process config", "waiting for operator intervention"}},
}
