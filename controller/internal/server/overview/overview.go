// Package overview puts the record, the observations and the diagnosis together as the cluster's status.
package overview

import (
	"bytes"
	"context"
	"slices"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/base/notify"
	"github.com/hkctl/hkctl/controller/internal/model/diagnose"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/internal/model/redact"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Options say what the status is made of, besides the record and the observations.
type Options struct {
	// Version is this controller's.
	Version  string
	Redactor *redact.Redactor
	// Hetzner returns the client, which says when it waits for the rate limit.
	Hetzner func() *hetznerapi.Client
	// Workflows must all have reported before an active controller calls the cluster ready.
	Workflows []observed.Source
}

// StatusBuilder keeps the latest status.
type StatusBuilder struct {
	*clusterstate.Shared
	Options

	latest  atomic.Pointer[hkctlv1.ClusterStatus]
	whole   atomic.Pointer[wholeStatus]
	changed notify.Signal
	passed  notify.Signal

	timelines map[string][]*hkctlv1.PhaseStart
	judge     diagnose.Judge
	raised    finding.List
}

// New returns a builder that has no status until it runs.
func New(shared *clusterstate.Shared, options Options) *StatusBuilder {
	return &StatusBuilder{Shared: shared, Options: options, timelines: map[string][]*hkctlv1.PhaseStart{}}
}

// Run keeps the status current until the context ends.
func (b *StatusBuilder) Run(ctx context.Context) {
	var told []byte
	b.Loop(ctx, func(w clusterstate.World) {
		status, all := b.compose(w)
		b.whole.Store(&wholeStatus{status, all})
		if w.Standing.Active {
			b.announce(status.GetFindings())
		}
		// For a thousand nodes, encoding takes a fraction of the time of proto.Equal.
		encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(status)
		if err != nil || !bytes.Equal(encoded, told) {
			told = encoded
			b.latest.Store(status)
			b.changed.Notify()
		}
		b.passed.Notify()
	})
}

// Latest returns the status, which must not be changed; nil before the first pass.
func (b *StatusBuilder) Latest() *hkctlv1.ClusterStatus { return b.latest.Load() }

type wholeStatus struct {
	status   *hkctlv1.ClusterStatus
	findings finding.List
}

// Whole is Latest, with all findings, of which the status has only the first.
func (b *StatusBuilder) Whole() (*hkctlv1.ClusterStatus, finding.List) {
	if whole := b.whole.Load(); whole != nil {
		return whole.status, whole.findings
	}
	return nil, nil
}

// Changed returns a channel that the next change of the status closes.
func (b *StatusBuilder) Changed() <-chan struct{} { return b.changed.Next() }

// Fresh returns a status that reflects all that happened before the call.
func (b *StatusBuilder) Fresh(ctx context.Context) (*hkctlv1.ClusterStatus, error) {
	for range 2 { // The first pass may have begun earlier.
		passed := b.passed.Next()
		b.Observed.Wake()
		select {
		case <-passed:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	return b.Latest(), nil
}

// announce records an event for each finding that has appeared or gone.
func (b *StatusBuilder) announce(findings finding.List) {
	for _, f := range unmatched(findings, b.raised) {
		b.Events.Add(&hkctlv1.Event{Kind: "finding", Severity: f.GetSeverity(), Node: f.GetNode(), Message: f.GetCode() + ": " + f.GetMessage(), Evidence: f.GetEvidence()})
	}
	for _, f := range unmatched(b.raised, findings) {
		b.Events.Infof("finding-cleared", f.GetNode(), "no longer so: %s", f.GetMessage())
	}
	b.raised = findings
}

// unmatched returns the findings that have no counterpart among the others. A message may change while its
// fault lasts, so it only tells apart several findings of one kind about one thing.
func unmatched(findings, others finding.List) finding.List {
	type key struct{ code, node, addon, message string }
	for _, keyOf := range []func(*hkctlv1.Finding) key{
		func(f *hkctlv1.Finding) key { return key{f.GetCode(), f.GetNode(), f.GetAddon(), f.GetMessage()} },
		func(f *hkctlv1.Finding) key { return key{f.GetCode(), f.GetNode(), f.GetAddon(), ""} },
	} {
		without := func(from, taken finding.List) finding.List {
			counts := map[key]int{}
			for _, f := range taken {
				counts[keyOf(f)]++
			}
			return slices.DeleteFunc(slices.Clone(from), func(f *hkctlv1.Finding) bool {
				counts[keyOf(f)]--
				return counts[keyOf(f)] >= 0
			})
		}
		findings, others = without(findings, others), without(others, findings)
	}
	return findings
}

// redacted returns copies of the findings with no secret in them, errors first.
func (b *StatusBuilder) redacted(findings finding.List) finding.List {
	safe := make(finding.List, len(findings))
	for i, f := range findings {
		safe[i] = b.Redactor.Finding(finding.OfClusterToken(f))
	}
	slices.SortStableFunc(safe, func(a, b *hkctlv1.Finding) int { return int(b.GetSeverity() - a.GetSeverity()) })
	return safe
}
