package record

import (
	"testing"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func TestHistoryNamesWhatTheChannelChanged(t *testing.T) {
	r := &hkctlv1.Record{Format: Format, Revisions: []*hkctlv1.Revision{
		{Number: 4, K3S: &hkctlv1.K3SRelease{Version: "v1.34.2+k3s1"}},
		{Number: 5, K3S: &hkctlv1.K3SRelease{Version: "v1.34.3+k3s1"}, Author: "the k3s channel"},
	}}
	Seal(r, nil)
	if all := r.GetHistory(); len(all) != 2 || all[1].GetAuthor() != "the k3s channel" || all[1].GetSummary() != "k3s v1.34.2+k3s1 to v1.34.3+k3s1" {
		t.Errorf("got %v", all)
	}
}

func TestHistoryLetsGoOfTheSpecsThatAreOverItsBudget(t *testing.T) {
	r := &hkctlv1.Record{Format: Format, Revisions: []*hkctlv1.Revision{{Number: 4}}}
	for number := range uint64(3) {
		r.History = append(r.History, &hkctlv1.HistoryEntry{Number: number + 1, Content: &hkctlv1.Content{Sha256: "some"}, OwnBytes: HistoryBytes / 2})
	}
	Seal(r, nil)
	if all := r.GetHistory(); len(all) != 4 || all[0].GetContent() != nil || all[1].GetContent() == nil {
		t.Errorf("got %v", all)
	}
}
