package alert

import (
	"slices"
	"strings"
	"time"
	"unicode"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	maxTextBytes     = 600
	maxEvidenceBytes = 200
	maxEvidence      = 3
	maxNodes         = 50
)

// told returns the first of several findings as a webhook gets it. The others' messages lead its evidence.
func told(alike finding.List, conceal func(string) string) *hkctlv1.Finding {
	first := alike[0]
	f := &hkctlv1.Finding{
		Severity: first.GetSeverity(), Code: first.GetCode(), Node: first.GetNode(), Addon: first.GetAddon(),
		Message: line(conceal(first.GetMessage()), maxTextBytes), Fix: line(first.GetFix(), maxTextBytes),
	}
	var evidence []string
	for _, other := range alike[1:min(len(alike), maxEvidence)] {
		evidence = append(evidence, "also: "+other.GetMessage())
	}
	for _, text := range append(evidence, first.GetEvidence()...) {
		if text != "" && len(f.GetEvidence()) < maxEvidence {
			f.Evidence = append(f.Evidence, line(conceal(text), maxEvidenceBytes))
		}
	}
	return f
}

// line makes any text one line of visible characters, so that a node's cannot pass for hkctl's own.
func line(text string, limit int) string {
	text = strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text)
	if len(text) > limit {
		text = strings.ToValidUTF8(text[:limit], "") + "..."
	}
	return text
}

// batch gathers one step's notices, with one for all the nodes that share a fault.
type batch struct {
	notices []*hkctlv1.Notice
	bytes   int
}

// add reports false if the batch is full. One step must not flood the outbox, so the rest is left for the next.
func (b *batch) add(kind hkctlv1.NoticeKind, f *hkctlv1.Finding, flapping bool) bool {
	i := slices.IndexFunc(b.notices, func(n *hkctlv1.Notice) bool {
		first := n.GetFinding()
		return n.GetKind() == kind && n.GetFlapping() == flapping && first.GetCode() == f.GetCode() && first.GetAddon() == f.GetAddon() && first.GetSeverity() == f.GetSeverity()
	})
	if i < 0 {
		if b.bytes > maxOutboxBytes/4 {
			return false
		}
		i, b.bytes = len(b.notices), b.bytes+proto.Size(f)
		b.notices = append(b.notices, &hkctlv1.Notice{Kind: kind, Finding: f, Flapping: flapping})
	}
	if n := b.notices[i]; f.GetNode() != "" {
		if n.NodeCount++; len(n.GetNodes()) < maxNodes {
			n.Nodes, b.bytes = append(n.Nodes, f.GetNode()), b.bytes+len(f.GetNode())
		}
	}
	return true
}

// post puts the notices in the outbox, and reports whether there were any.
func (b *batch) post(state *hkctlv1.Alerts, now time.Time) bool {
	for _, n := range b.notices {
		state.Sequence = record.NextSequence(state.GetSequence(), now)
		n.Sequence, n.Time = state.GetSequence(), timestamppb.New(now)
		state.Outbox = append(state.Outbox, n)
	}
	return len(b.notices) > 0
}
