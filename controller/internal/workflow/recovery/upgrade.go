package recovery

import (
	"cmp"
	"slices"

	"golang.org/x/mod/semver"

	"github.com/hkctl/hkctl/controller/internal/adapter/archive"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/taskqueue"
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

// takeBackUpgrade returns the nodes to their k3s of before, if the backup is the one that an
// unfinished upgrade began with. An older k3s is safe only on data that no newer one has written.
func takeBackUpgrade(r *hkctlv1.Record, backup *archive.Head) {
	then := backup.Record
	before, target := revisionOf(then, then.GetNodes()[then.GetActive()].GetRevision()), minorOf(record.Current(r))
	_, kind, _ := archive.ParseName(backup.Name)
	if kind != archive.Upgrade || !taskqueue.MidChange(r) || minorOf(record.Current(then)) != target || minorOf(before) == target {
		return
	}
	for name, n := range r.GetNodes() {
		if node.RunsK3s(n) && minorOf(revisionOf(r, n.GetRevision())) == target {
			node.Pin(n, before.GetNumber())
			if was := then.GetNodes()[name]; was != nil && minorOf(revisionOf(then, was.GetRevision())) != target {
				node.Pin(n, was.GetRevision())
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
	halt := finding.RolloutFailed.Newf("the upgrade to k3s %s was taken back by the restore of %s", record.Current(r).GetK3S().GetVersion(), backup.Name)
	halt.Fix = "Apply `k3s.version: " + before.GetK3S().GetVersion() + "`, or try the upgrade again with `hkctl rollout resume`."
	taskqueue.TakeBack(r, halt)
}
