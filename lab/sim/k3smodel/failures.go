package k3smodel

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/hkctl/hkctl/lab/k3s/signature"
)

// Failure makes k3s fail at every start, with a line of the real one's.
type Failure struct {
	Message string
	Ending  Ending
}

// Ending is what k3s does about a Failure.
type Ending int

// The endings.
const (
	// Exits ends with status 1.
	Exits Ending = iota
	// ShutsDown ends with status 0.
	ShutsDown
	// Waits repeats the message and stays activating.
	Waits
)

// Failures returns the well-known failures by name.
func Failures() map[string]Failure {
	return map[string]Failure{
		"unknown-flag":      {signature.UndefinedFlag("cluster-cidr"), Exits},
		"kubelet-flag":      {"kubelet exited: failed to parse kubelet flag: unknown flag: --max-pod", ShutsDown},
		"reserved-label":    {signature.ReservedLabel("node-role.kubernetes.io/worker"), ShutsDown},
		"invalid-label":     {signature.InvalidLabel("'config'"), ShutsDown},
		"node-password":     {signature.WaitingForConfig(signature.PasswordRejected), Waits},
		"ca-hash":           {"Failed to validate connection to cluster: token CA hash does not match the Cluster CA certificate hash", Waits},
		"unreachable":       {signature.NoCACerts(`Get "https://127.0.0.1:6444/cacerts": context deadline exceeded`), Waits},
		"not-authorized":    {signature.WaitingForConfig(signature.NotAuthorized), Waits},
		"join-token":        {signature.JoinNotAuthorized, Exits},
		"unfinished-etcd":   {"Failed to reconcile with temporary etcd: failed to read consistent index", Exits},
		"token-format":      {"invalid token format", Exits},
		"critical-mismatch": {signature.CriticalMismatch, Exits},
		"different-token":   {signature.DifferentToken, Exits},
		"newer-files":       {signature.NewerThanDatastore(tlsDir + "/server-ca.crt"), Exits},
		"duplicate-member":  {"etcd cluster join failed: " + signature.DuplicateMember, ShutsDown},
		"peer-exists":       {"etcd cluster join failed: " + errPeerExists.Error(), ShutsDown},
		"not-a-member":      {signature.EtcdNotReady(signature.NotAMember([]string{"a=https://10.0.0.2:2380"}, "a=https://10.0.0.9:2380")), Waits},
		"tombstone":         {signature.TombstoneNoServer, Exits},
		"cluster-id":        {"request cluster ID mismatch", Waits},
		"no-quorum":         {signature.EtcdNotReady("context deadline exceeded"), Waits},
		"database-full":     {"etcdserver: mvcc: database space exceeded", Exits},
		"no-interface":      {signature.NoInterface("eth1"), Exits},
		"no-node-ip":        {signature.NoNodeIP("10.0.0.99"), ShutsDown},
		"ccm-wait":          {signature.WaitingForCCM, Waits},
		"hangs":             {"Waiting for containerd startup: rpc error: code = Unknown desc = server is not initialized yet", Waits},
		"crash":             {"panic: a failure that no rule knows", Exits},
	}
}

// FailureNames returns the keys of Failures, sorted.
func FailureNames() []string { return slices.Sorted(maps.Keys(Failures())) }

// Fail makes k3s fail from its next start on; nil ends that.
func (n *Node) Fail(f *Failure) { n.failure.Store(f) }

// StartPolicyLate makes k3s's network policy controller start just after the kubelet has reported Ready.
func (n *Node) StartPolicyLate(late bool) { n.latePolicy.Store(late) }

func (r *run) suffer(ctx context.Context, f Failure) error {
	switch f.Ending {
	case Exits:
		return errors.New(f.Message)
	case ShutsDown:
		return shutdown{errors.New(f.Message)}
	}
	return r.await(ctx, func() (string, error) {
		if r.failure.Load() == nil {
			return "", shutdown{errors.New("the injected failure has ended")}
		}
		return f.Message, nil
	})
}
