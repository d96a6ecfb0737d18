// Package signature holds the lines that k3s logs at its milestones and
// failures, so that every kind of lab machine says what the real one says.
package signature

import (
	"fmt"
	"time"
)

// Level is the severity of a line.
type Level string

// The levels.
const (
	Info    Level = "info"
	Warning Level = "warning"
	Error   Level = "error"
	Fatal   Level = "fatal"
)

// Line formats a message as it appears in the journal.
func Line(at time.Time, level Level, message string) string {
	return fmt.Sprintf("time=%q level=%s msg=%q", at.UTC().Format(time.RFC3339), level, message)
}

// Messages with no variable part.
const (
	ServerUp         = "k3s is up and running"
	AgentUp          = "k3s agent is up and running"
	NotAuthorized    = "not authorized"
	CriticalMismatch = "failed to validate server configuration: critical configuration value mismatch between servers"
	DifferentToken   = "bootstrap data already found and encrypted with different token"
	DuplicateMember  = "duplicate node name found, please use a unique name for this node"
	NoEtcd           = "etcd datastore disabled"
	StillLearner     = "this server has not yet been promoted from learner to voting member"
	NoLeader         = "etcdserver: no leader"
	WaitingForCCM    = "Network policy controller waiting for removal of node.cloudprovider.kubernetes.io/uninitialized taint"
	GaveUpOnCCM      = "network policy controller failed to wait for node.cloudprovider.kubernetes.io/uninitialized taint to be removed from Node"
	PasswordRejected = "Node password rejected, duplicate hostname or contents of '/etc/rancher/node/password' may not match " +
		"server node-passwd entry, try enabling a unique node name with the --with-node-id flag"
	TombstoneRejoin   = "tombstone file has been detected, removing ${datadir}/server/db to rejoin the cluster"
	TombstoneNoServer = "tombstone file has been detected but --server is empty: backup and delete ${datadir}/server/db " +
		"to create a new cluster, or set --server to rejoin the cluster"
	ResetWithServer = "cannot perform cluster-reset while server URL is set - remove server from configuration before resetting"
	ResetDone       = "Managed etcd cluster membership has been reset, restart without --cluster-reset flag now. " +
		"Backup and delete ${datadir}/server/db on each peer etcd server and rejoin the nodes"
	JoinNotAuthorized = "preparing server: failed to bootstrap cluster data: not authorized"
	NoBootstrapData   = "preparing server: failed to bootstrap cluster data: failed to reconcile with local datastore: " +
		"no bootstrap data found in datastore - check server token value and verify datastore integrity"
	// ShutdownNoise is among the errors that follow the cause of a shutdown.
	ShutdownNoise = "Failed to test etcd connection: context canceled"
	ResetTwice    = "Managed etcd cluster membership was previously reset, please remove the cluster-reset flag and start k3s normally"
)

// Shutdown is logged at error level for a failure after which k3s exits with status 0.
func Shutdown(cause string) string { return "Shutdown request received: " + cause }

// UndefinedFlag stops an agent that has an unknown or server-only key.
func UndefinedFlag(key string) string { return "flag provided but not defined: -" + key }

// UnknownServerKey is the warning of a server that has an unknown key.
func UnknownServerKey(key string) string {
	return "Unknown flag --" + key + " found in config.yaml, skipping"
}

// WaitingForConfig is repeated by an agent that the server refuses.
func WaitingForConfig(cause string) string {
	return "Waiting to retrieve agent configuration; server is not ready: " + cause
}

// NoCACerts is the error of a joiner that cannot reach the server.
func NoCACerts(cause string) string { return "failed to get CA certs: " + cause }

// PasswordMismatch is the server's side of PasswordRejected.
func PasswordMismatch(node string) string {
	return "unable to verify password for node " + node + ": hash does not match"
}

// EtcdNotReady is repeated by a server without quorum.
func EtcdNotReady(cause string) string { return "Failed to test etcd connection: " + cause }

// WaitingToJoinEtcd is repeated while another member joins or is down.
func WaitingToJoinEtcd(cause string) string {
	return "Waiting for other members to finish joining etcd cluster: " + cause
}

// NotAMember is the error of a server whose address changed. Members read name=URL.
func NotAMember(members []string, self string) string {
	return fmt.Sprintf("this server is a not a member of the etcd cluster. Found %v, expect: %s", members, self)
}

// NewerThanDatastore stops a server whose CA files were changed.
func NewerThanDatastore(files string) string {
	return files + " newer than datastore and could cause a cluster outage. Remove the file(s) from disk and restart to be recreated from datastore."
}

// NoInterface is the error for a flannel-iface that does not exist.
func NoInterface(name string) string {
	return "unable to find interface " + name + ": route ip+net: no such network interface"
}

// NoNodeIP is the error for a node-ip that is on no interface.
func NoNodeIP(ip string) string {
	return "unable to initialize network policy controller: error getting node subnet: failed to find interface with specified node ip " + ip
}

// SnapshotSaved reports a snapshot by its file name.
func SnapshotSaved(name string) string { return "Snapshot " + name + " saved." }

// InvalidLabel is the kubelet's refusal of a malformed key or value.
func InvalidLabel(text string) string {
	return "failed to validate kubelet flags: invalid node labels: '" + text + "' - a valid label must be an empty string or " +
		"consist of alphanumeric characters, '-', '_' or '.', and must start and end with an alphanumeric character"
}

// ReservedLabel is the kubelet's refusal of a key that only the API may set.
func ReservedLabel(key string) string {
	return "failed to validate kubelet flags: unknown 'kubernetes.io' or 'k8s.io' labels specified with --node-labels: [" + key + "]"
}

// UnknownProxyFlag stops a node that has an unknown kube-proxy-arg.
func UnknownProxyFlag(name string) string {
	return "failed to validate kube-proxy conntrack configuration: unknown flag: --" + name
}

// BadEtcdValue stops a server whose etcd-arg has text for a number.
func BadEtcdValue(name string) string {
	return "error unmarshaling JSON: while decoding JSON: json: cannot unmarshal string into Go struct field configYAML." + name + " of type int64"
}
