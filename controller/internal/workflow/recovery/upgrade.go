package recovery

import (
	"cmp"
	"slices"

	"golang.org/x/mod/semver"

	"github.com/hkctl/hkctl/controller/internal/adapter/archive"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func revisionOf(r *hkctlv1.Record, number uint64) *hkctlv1.Revision {
	if i := slices.IndexFunc(r.GetRevisions(), func(revision *hkctlv1.Revision) bool { return revision.GetNumber() == number }); i >= 0 {
		return r.GetRevisions()[i]
	}
	return record.Current(r)
}

func minorOf(revision *hkctlv1.Revision) string {
	return semver.MajorMinor(revision.GetK3S().GetVersion())
}

func reconfigures(task *hkctlv1.Task) bool {
	return task.GetKind() == hkctlv1.TaskKind_TASK_KIND_RECONFIGURE
}

// takeBackUpgrade returns the nodes to their k3s of before, if the backup is the one that an
// unfinished upgrade began with. An older k3s is safe only on data that no newer one has written.
func takeBackUpgrade(r *hkctlv1.Record, backup *archive.Head) {
	state, then := r.GetRollout(), backup.Record
	before, target := revisionOf(then, then.GetNodes()[then.GetActive()].GetRevision()), minorOf(record.Current(r))
	_, kind, _ := archive.ParseName(backup.Name)
	unfinished := state.GetHalt() != nil || slices.ContainsFunc(state.GetTasks(), reconfigures)
	if kind != archive.Upgrade || !unfinished || minorOf(record.Current(then)) != target || minorOf(before) == target {
		return
	}
	for name, node := range r.GetNodes() {
		if record.RunsK3s(node) && minorOf(revisionOf(r, node.GetRevision())) == target {
			node.Revision = before.GetNumber()
			if was := then.GetNodes()[name]; was != nil && minorOf(revisionOf(then, was.GetRevision())) != target {
				node.Revision = was.GetRevision()
			}
		}
	}
	// Those that no node runs are dropped as the record is written.
	for _, revision := range then.GetRevisions() {
		if revisionOf(r, revision.GetNumber()).GetNumber() != revision.GetNumber() && revision.GetNumber() < record.Current(r).GetNumber() {
			r.Revisions = slices.Insert(r.Revisions, 0, revision)
		}
	}
	slices.SortFunc(r.Revisions, func(a, b *hkctlv1.Revision) int { return cmp.Compare(a.GetNumber(), b.GetNumber()) })
	state.Tasks, state.Proven, state.SnapshotRevision = slices.DeleteFunc(state.Tasks, reconfigures), nil, 0
	state.Halt = finding.RolloutFailed.Newf("the upgrade to k3s %s was taken back by the restore of %s", record.Current(r).GetK3S().GetVersion(), backup.Name)
	state.Halt.Fix = "Apply `k3s.version: " + before.GetK3S().GetVersion() + "`, or try the upgrade again with `hkctl rollout resume`."
}
