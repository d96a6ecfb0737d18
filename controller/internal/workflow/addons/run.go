package addons

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/kube"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// state is what a job last reported.
type state struct {
	ready bool
	// stalled is set while it waits for something that another job may bring.
	stalled  bool
	detail   string
	findings finding.List
}

func (s state) equal(other state) bool {
	return s.ready == other.ready && s.stalled == other.stalled && s.detail == other.detail &&
		slices.EqualFunc(s.findings, other.findings, func(a, b *hkctlv1.Finding) bool { return proto.Equal(a, b) })
}

func cloned(findings finding.List) finding.List {
	copies := make(finding.List, len(findings))
	for i, f := range findings {
		copies[i] = proto.CloneOf(f)
	}
	return copies
}

// run is one go at a job, and its view of the Workflow.
type run struct {
	workflow *Workflow
	task     *task
	job      job
	cluster  kube.Cluster
	// retry is set when an apply found the job failed, so that it is done again even if it looks current.
	retry bool
}

// report publishes the state, and takes over its findings.
func (r *run) report(s state) {
	w, t := r.workflow, r.task
	redact := w.options.Redact
	s.detail = firstLine(redact(s.detail))
	for _, f := range s.findings {
		f.Addon, f.Message = r.job.name, firstLine(redact(f.GetMessage()))
		f.Evidence = evidence(f.GetEvidence(), redact)
	}
	w.mu.Lock()
	if t.current != r || t.state.equal(s) {
		w.mu.Unlock()
		return
	}
	t.state = s
	announce := s.ready && t.readyAt.IsZero() && !t.startedAt.IsZero() && r.job.listed
	if s.ready && t.readyAt.IsZero() {
		t.readyAt = time.Now()
	}
	w.mu.Unlock()
	if announce {
		r.event("addon-ready", "%s is ready", r.job.name)
	}
	w.progress.Notify()
	w.options.Changed()
}

func (r *run) event(kind, format string, args ...any) {
	r.workflow.options.Event(&hkctlv1.Event{
		Time: timestamppb.Now(), Severity: hkctlv1.Severity_SEVERITY_INFO, Kind: kind, Message: fmt.Sprintf(format, args...),
	})
}

// locked calls f under the Workflow's lock, unless another run has taken this one's place.
func (r *run) locked(f func()) {
	r.workflow.mu.Lock()
	defer r.workflow.mu.Unlock()
	if r.task.current == r {
		f()
	}
}

// awaitJobs has no deadline of its own: each job that it waits for has one, and names the root cause.
func (r *run) awaitJobs(ctx context.Context, keys ...string) bool {
	pending := slices.Clone(keys)
	for ctx.Err() == nil {
		next := r.workflow.progress.Next()
		var names []string
		r.locked(func() {
			pending = slices.DeleteFunc(pending, func(key string) bool {
				other := r.workflow.find(key)
				if other == nil || other.state.ready {
					return true
				}
				names = append(names, other.job.name)
				return false
			})
		})
		if len(pending) == 0 {
			return true
		}
		r.report(state{detail: "waiting for " + strings.Join(names, " and ")})
		sleep.Until(ctx, time.Minute, next)
	}
	return false
}

// awaitLeavers waits for the jobs that left the plan, so that none installs what has just been removed.
func (r *run) awaitLeavers(ctx context.Context) bool {
	var leavers []<-chan struct{}
	r.locked(func() { leavers = slices.Collect(maps.Values(r.workflow.leaving)) })
	for _, done := range leavers {
		sleep.Until(ctx, installTimeout, done)
	}
	return ctx.Err() == nil
}

// othersAtWork reports whether another job may yet bring a kind, a namespace or a webhook that this one lacks.
func (r *run) othersAtWork() (working bool) {
	r.locked(func() {
		working = slices.ContainsFunc(r.workflow.tasks, func(t *task) bool {
			waitsForThis := slices.Contains(t.job.after, r.job.key)
			return t != r.task && !waitsForThis && !t.state.ready && !t.state.stalled && !t.state.findings.HasError()
		})
	})
	return working
}

// recheckDependents withdraws what the jobs that wait for this one have reported, since their pods are being replaced.
func (r *run) recheckDependents() {
	r.locked(func() {
		for _, t := range r.workflow.tasks {
			if slices.Contains(t.job.after, r.job.key) && !t.busy {
				t.current, t.state = nil, state{detail: "checking"}
			}
		}
	})
	r.workflow.wake.Notify()
}
