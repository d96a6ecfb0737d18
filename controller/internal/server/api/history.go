package api

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/hkctl/hkctl/controller/internal/model/content"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func (s *clusterService) History(context.Context, *hkctlv1.HistoryRequest) (*hkctlv1.HistoryResponse, error) {
	reply := new(hkctlv1.HistoryResponse)
	for _, entry := range record.History(s.Store.View().Record) {
		// Without the spec's hash, against which a weak secret could be guessed.
		reply.Entries = append(reply.Entries, &hkctlv1.HistoryEntry{
			Number: entry.GetNumber(), Author: entry.GetAuthor(), Time: entry.GetTime(), Summary: s.Redactor.Text(entry.GetSummary()),
		})
	}
	return reply, nil
}

func (s *clusterService) Export(ctx context.Context, in *hkctlv1.ExportRequest) (*hkctlv1.ExportResponse, error) {
	view := s.Store.View()
	number := view.Current().GetNumber()
	if in.Revision != nil {
		number = in.GetRevision()
	}
	stored, err := record.Spec(view.Record, number, s.Store.Contents().Source())
	if errors.Is(err, content.ErrMissing) {
		return nil, &finding.Error{Code: codes.NotFound, Findings: finding.List{unknownRevision(view, number)}}
	} else if err != nil {
		return nil, fmt.Errorf("read revision %d: %w", number, err)
	}
	cluster, err := spec.Unmarshal(stored)
	if err != nil {
		return nil, err
	}
	cluster.ReferToSecrets()
	if kind, _, _ := callerOf(ctx).standing(view, time.Now()); kind != admin {
		cluster = cluster.Withheld()
	}
	shown, err := spec.Marshal(cluster)
	return &hkctlv1.ExportResponse{Spec: shown}, err
}

func unknownRevision(view *record.View, number uint64) *hkctlv1.Finding {
	entries, current := record.History(view.Record), view.Current().GetNumber()
	oldest := current
	for _, entry := range entries {
		if entry.GetContent() != nil {
			oldest = min(oldest, entry.GetNumber())
		}
	}
	switch {
	case number >= oldest && number <= current:
		return finding.RevisionUnknown.Newf("this controller has no copy of revision %d, which is missing from its disk", number)
	case number >= entries[0].GetNumber() && number < oldest:
		return finding.RevisionUnknown.Newf("the file of revision %d is no longer kept; the cluster has revisions %d to %d", number, oldest, current)
	default:
		return finding.RevisionUnknown.Newf("there is no revision %d; the cluster has revisions %d to %d", number, oldest, current)
	}
}
