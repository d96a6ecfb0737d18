package node

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// The changes in this file leave a node's phase as it is, and do nothing to a nil node.

// Any create call that failed may have made its server all the same, so their
// tokens stay valid. This bounds the list when Hetzner is down for long.
const maxTokens = 32

// Request records a call that is about to order a node's machine, with its join token's hash.
func Request(n *hkctlv1.NodeRecord, tokenHash []byte, revision uint64, now time.Time) {
	if n != nil {
		n.TokenHashes = append(n.TokenHashes[max(len(n.TokenHashes)-maxTokens+1, 0):], tokenHash)
		n.Revision, n.RequestedAt = revision, timestamppb.New(now)
	}
}

// Pin sets the revision that a node's desired state is built from.
func Pin(n *hkctlv1.NodeRecord, revision uint64) {
	if n != nil {
		n.Revision = revision
	}
}

// Approve lets a node enrol once more. An external one has no token to enrol with, and its recorded key counts again.
func Approve(n *hkctlv1.NodeRecord, until time.Time) {
	if IsExternal(n) {
		n.External.Unconfirmed = false
	} else if n != nil {
		n.ApprovedUntil = timestamppb.New(until)
	}
}

// RefreshServer takes a listing of a node's server, and keeps what a listing does not give. It
// also keeps a private address that has gone, so that the agent reports the missing interface.
func RefreshServer(n *hkctlv1.NodeRecord, listed *hkctlv1.Server) {
	known := n.GetServer()
	if known == nil {
		return
	}
	n.Server = proto.CloneOf(listed)
	n.Server.PrivateIp, n.Server.PrivateMac = cmp.Or(listed.GetPrivateIp(), known.GetPrivateIp()), cmp.Or(listed.GetPrivateMac(), known.GetPrivateMac())
	if HasFixedAddress(n) {
		n.Server.PrivateIp = cmp.Or(known.GetPrivateIp(), listed.GetPrivateIp())
	}
	n.Server.ImageId = cmp.Or(listed.GetImageId(), known.GetImageId())
	SetAttachments(n, known)
}

// HasFixedAddress reports whether etcd may know a node by its private address, which then must not change.
func HasFixedAddress(n *hkctlv1.NodeRecord) bool { return IsControlPlane(n) && HasEnrolled(n) }

// SetAttachments records what hkctl gave a node's server: volumes, floating addresses and labels.
func SetAttachments(n *hkctlv1.NodeRecord, from *hkctlv1.Server) {
	if n.GetServer() != nil {
		n.Server.Volumes, n.Server.FloatingIps, n.Server.LabelKeys = from.GetVolumes(), from.GetFloatingIps(), from.GetLabelKeys()
	}
}

// NoteVote records that a control plane's k3s came up before it had joined. A held one has the etcd of before a restore.
func NoteVote(n *hkctlv1.NodeRecord) {
	if n != nil && HoldOf(n) == NoHold {
		n.Voting = true
	}
}

// SetDetached takes away, or gives back, the server that a node's k3s joins.
func SetDetached(n *hkctlv1.NodeRecord, detached bool) {
	if n != nil {
		n.Detached = detached
	}
}

// NoteDead records when a node was first found dead, so that a failover does not restart that clock.
func NoteDead(n *hkctlv1.NodeRecord, now time.Time) {
	if n != nil && n.DeadSince == nil {
		n.DeadSince = timestamppb.New(now)
	}
}

// NoteAlive undoes NoteDead.
func NoteAlive(n *hkctlv1.NodeRecord) {
	if n != nil {
		n.DeadSince = nil
	}
}

// NoteOSUpdate records that a node's operating system is up to date.
func NoteOSUpdate(n *hkctlv1.NodeRecord, now time.Time) {
	if n != nil {
		n.OsUpdatedAt = timestamppb.New(now)
	}
}

// Ask gives a node an operation, unless it has one of that ID.
func Ask(n *hkctlv1.NodeRecord, operation *hkctlv1.Operation) {
	if n != nil && !slices.ContainsFunc(n.Operations, func(o *hkctlv1.Operation) bool { return o.GetId() == operation.GetId() }) {
		n.Operations = append(n.Operations, operation)
	}
}

// inheritedEtcd names the operation that SetInheritedEtcdAside asks for.
const inheritedEtcd = "inherited-etcd"

// SetInheritedEtcdAside has a new control plane's agent move its predecessor's etcd data away, before k3s first starts.
func SetInheritedEtcdAside(n *hkctlv1.NodeRecord) {
	Ask(n, &hkctlv1.Operation{Id: inheritedEtcd, Stage: hkctlv1.Stage_STAGE_BEFORE_UNITS, Action: &hkctlv1.Operation_WipeEtcd{WipeEtcd: &hkctlv1.WipeEtcd{Keys: true}}})
}

// HasOperation reports whether a node has an operation whose ID starts with a prefix.
func HasOperation(n *hkctlv1.NodeRecord, prefix string) bool {
	return slices.ContainsFunc(n.GetOperations(), idStartsWith(prefix))
}

// DropOperations removes a node's operations whose IDs start with a prefix.
func DropOperations(n *hkctlv1.NodeRecord, prefix string) {
	if n != nil {
		n.Operations = slices.DeleteFunc(n.Operations, idStartsWith(prefix))
	}
}

func idStartsWith(prefix string) func(*hkctlv1.Operation) bool {
	return func(o *hkctlv1.Operation) bool { return strings.HasPrefix(o.GetId(), prefix) }
}

// ShareUnchanged gives next the very nodes of previous that it left as they were,
// so that readers can tell so by pointer. It reports whether any node of next differs.
func ShareUnchanged(previous, next *hkctlv1.Record) (differ bool) {
	for name, n := range next.GetNodes() {
		if old := previous.GetNodes()[name]; proto.Equal(old, n) {
			next.Nodes[name] = old
		} else {
			differ = true
		}
	}
	return differ
}
