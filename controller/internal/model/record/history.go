package record

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/model/content"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	// HistoryLength is how many revisions the history lists.
	HistoryLength = 64
	// HistoryBytes bounds what earlier specs add to etcd and to each backup.
	HistoryBytes = 128 << 20
)

// History returns the record's history, oldest first, with any revisions that it has yet to enter.
func History(r *hkctlv1.Record) []*hkctlv1.HistoryEntry {
	entries := slices.Clone(r.GetHistory())
	var before *hkctlv1.Revision
	for _, revision := range r.GetRevisions() {
		last := len(entries) - 1
		if last < 0 || revision.GetNumber() > entries[last].GetNumber() {
			if last >= 0 && entries[last].GetNumber() == before.GetNumber() {
				entries[last] = proto.CloneOf(entries[last])
				entries[last].OwnBytes = bytesNotIn(before, revision)
			}
			entries = trimmed(append(entries, &hkctlv1.HistoryEntry{
				Number: revision.GetNumber(), Author: revision.GetAuthor(), Time: revision.GetTime(),
				Summary: evidentChange(before, revision), Content: revision.GetContent(),
			}))
		}
		before = revision
	}
	return entries
}

// Summarise says in the history what the current revision changed.
func Summarise(r *hkctlv1.Record, summary string) {
	Seal(r, r)
	r.History[len(r.History)-1].Summary = summary
}

// evidentChange is the summary of a revision that no plan led to.
func evidentChange(before, revision *hkctlv1.Revision) string {
	switch from, to := before.GetK3S().GetVersion(), revision.GetK3S().GetVersion(); {
	case revision.GetNumber() == 1:
		return "created the cluster"
	case before.GetNumber()+1 != revision.GetNumber():
	case before.GetTokenEpoch() != revision.GetTokenEpoch() && revision.GetRotatesK3SCas():
		return "restarted k3s to rotate its CAs"
	case before.GetTokenEpoch() != revision.GetTokenEpoch():
		return "rotated the k3s tokens"
	case from != to:
		return fmt.Sprintf("k3s %s to %s", from, to)
	}
	return "not recorded"
}

func bytesNotIn(revision, next *hkctlv1.Revision) (size uint64) {
	if proto.Equal(revision.GetContent(), next.GetContent()) {
		return 0
	}
	_, own := content.Split(revision.GetSpec())
	_, shared := content.Split(next.GetSpec())
	for sum, part := range own {
		if shared[sum] == nil {
			size += uint64(len(part))
		}
	}
	return size
}

// trimmed drops the oldest entries, and lets go of the specs of those that are over the budget.
func trimmed(entries []*hkctlv1.HistoryEntry) []*hkctlv1.HistoryEntry {
	entries = entries[max(len(entries)-HistoryLength, 0):]
	var total uint64
	for i, entry := range slices.Backward(entries) {
		if total += entry.GetOwnBytes(); total > HistoryBytes && entry.GetContent() != nil {
			entries[i] = proto.CloneOf(entry)
			entries[i].Content = nil
		}
	}
	return entries
}

// Spec returns the spec of a revision that nodes run or the history holds, or content.ErrMissing.
func Spec(r *hkctlv1.Record, number uint64, from content.Source) ([]byte, error) {
	for _, revision := range r.GetRevisions() {
		if revision.GetNumber() == number {
			return revision.GetSpec(), nil
		}
	}
	for _, entry := range r.GetHistory() {
		if entry.GetNumber() == number && entry.GetContent() != nil {
			return from.Or(Parts(r)).Join(entry.GetContent())
		}
	}
	return nil, content.ErrMissing
}
