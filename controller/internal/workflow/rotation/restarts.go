package rotation

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// obstacle says why k3s's secrets may not be changed in etcd now, or returns "". Every server must restart soon after.
func obstacle(w clusterstate.World) string {
	switch state := w.GetRollout(); {
	case state.GetPaused():
		return "the rollout is paused"
	case state.GetHalt() != nil:
		return "a rollout has stopped"
	case len(state.GetTasks()) > 0:
		return "a rollout is under way"
	}
	for _, n := range w.SortedNodes() {
		switch name := n.GetName(); {
		case node.IsControlPlane(n) && !w.UpWithAgent(n):
			return name + " is not healthy"
		case !node.IsGone(n) && !w.Describes(n): // It would be left with the old secrets.
			return name + " is of a pool that the cluster file lacks"
		case !node.IsGone(n) && n.GetRevision() != w.Current().GetNumber():
			return name + " has yet to take the last revision"
		}
	}
	return ""
}

// restartAll adds a revision with the next token epoch, which has the rollout engine restart every node.
func restartAll(r *hkctlv1.Record, actor string, forCAs bool) {
	next := proto.CloneOf(record.Current(r))
	next.Number, next.TokenEpoch, next.RotatesK3SCas = next.GetNumber()+1, next.GetTokenEpoch()+1, forCAs
	next.Author, next.Time, next.Unattended = cmp.Or(actor, "a restore"), timestamppb.Now(), false
	r.Revisions = append(r.Revisions, next)
}

// restarted reports whether no node runs, or may be put back to, the epoch before.
func restarted(w clusterstate.World) bool {
	behind := func(number uint64) bool {
		revision, _ := w.Revision(number)
		return revision.GetTokenEpoch() != w.Current().GetTokenEpoch()
	}
	return !slices.ContainsFunc(w.SortedNodes(), func(n *hkctlv1.NodeRecord) bool { return !node.IsGone(n) && behind(n.GetRevision()) }) &&
		!slices.ContainsFunc(w.GetRollout().GetTasks(), func(task *hkctlv1.Task) bool { return behind(task.GetFromRevision()) })
}
