package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/plan"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/operator/client"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

const (
	// updateStall is how long an update may go without any agent or controller moving on. It outlasts the wait for a dead control plane.
	updateStall = 5 * time.Minute
	updatePoll  = time.Second
	lookAfter   = 15 * time.Second
)

// updateFirst brings the cluster to this hkctl's programs, and plans again, since only they can read all of the file.
// It asks again if that plan has more than the first showed.
func (r *applying) updateFirst(ctx context.Context) error {
	if err := r.update(ctx); err != nil {
		return r.overtaken(r.session.explain(ctx, err))
	}
	r.updateTook = r.progress.Elapsed()
	if err := r.planAgain(ctx); err != nil {
		// It is no refusal any more, which would promise that nothing has changed.
		found := slices.DeleteFunc(explain(ctx, err), finding.NotConfirmed.Is)
		return append(found, finding.UpdatedOnly.Newf("cluster %s now runs hkctl %s, and the file was not applied", r.cluster.Name, r.version())).Err()
	}
	return nil
}

func (r *applying) planAgain(ctx context.Context) error {
	shown, shownWarnings := r.plan, r.warnings
	r.warnings = slices.DeleteFunc(slices.Clone(r.warnings), finding.PlanIncomplete.Is)
	base := r.base
	r.checkBase = r.stillAt(base)
	if err := r.makePlan(ctx, r.proposal); err != nil {
		return err
	}
	if err := r.stillAt(base)(r.base); err != nil {
		return err
	}
	whole := slices.Concat(slices.DeleteFunc(slices.Clone(shown.GetChanges()), func(c *hkctlv1.Change) bool { return c.GetKind() != plan.KindProgram }), r.plan.GetChanges())
	defer func() { r.plan.Changes = whole }()
	if !slices.ContainsFunc(r.plan.GetChanges(), func(c *hkctlv1.Change) bool {
		return !slices.ContainsFunc(shown.GetChanges(), func(seen *hkctlv1.Change) bool { return plan.Same(c, seen) })
	}) {
		return r.checkDeletions()
	}
	if r.approved != nil {
		return finding.PlanStale.Errorf("the updated controller's plan has more than the saved one")
	}
	r.log.Linef("Cluster %s runs hkctl %s. Its controller's plan has more than the one above.", r.cluster.Name, r.version())
	return r.confirmPlan(ctx, shownWarnings)
}

// stillAt returns a check that no revision has followed the one that the operator's plan was made from.
func (r *applying) stillAt(base uint64) func(uint64) error {
	return func(now uint64) error {
		current := &hkctlv1.Revision{Number: now, Author: r.baseAuthor}
		return record.CheckBase(&hkctlv1.Record{Revisions: []*hkctlv1.Revision{current}}, base)
	}
}

// checkBaseNow is for an older controller, which does not check the base of an offer itself.
func (r *applying) checkBaseNow(ctx context.Context) error {
	return reconnectWithProgress(r.progress).Run(ctx, func(func()) error {
		described, err := r.session.Describe(ctx, &hkctlv1.DescribeRequest{})
		if err != nil {
			return err
		}
		r.baseAuthor = described.GetRevision().GetAuthor()
		return r.stillAt(r.base)(described.GetRevision().GetNumber())
	})
}

func (r *applying) update(ctx context.Context) error {
	var stop func()
	r.progress, stop = r.track()
	defer stop()
	r.progress.Seen(r.warnings...)
	limited, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	programs, err := r.programs()
	if err == nil {
		err = r.checkBaseNow(limited)
	}
	if err == nil {
		// With no revision, the old controller has nothing to read that it may not know.
		err = r.supplyPrograms(limited, r.session, r.progress, nil, r.base, programs)
	}
	if err == nil {
		err = r.awaitControllers(limited)
	}
	if err != nil && errors.Is(limited.Err(), context.DeadlineExceeded) {
		return timeoutError(nil, r.progress, "the update to hkctl %s has not finished after %s", r.version(), r.timeout)
	}
	return err
}

// awaitControllers returns once the controllers can take a change from this hkctl, or one of them was put back.
func (r *applying) awaitControllers(ctx context.Context) error {
	var waitingFor string
	var seen updateEvents
	movedAt, lookedAt := time.Now(), time.Now()
	return reconnectWithProgress(r.progress).Run(ctx, func(heard func()) error {
		for {
			info, err := r.session.Info(ctx, &hkctlv1.InfoRequest{})
			if err != nil {
				return err
			}
			heard()
			now := info.GetUpdating()
			if info.GetVersion() != r.version() && r.updates {
				now = "the controllers to be replaced, the active one last"
			} else if now == "" && (info.GetActive() || !r.updates) {
				return nil
			}
			if now = cmp.Or(now, "a controller to be active"); now != waitingFor {
				waitingFor, movedAt = now, time.Now()
				r.progress.Step("waiting for %s", now)
			}
			if moved, err := seen.read(ctx, r, info); err != nil {
				return err
			} else if moved {
				movedAt = time.Now()
			}
			// A step takes about this long, so what holds one up for longer is shown.
			if time.Since(movedAt) > lookAfter && time.Since(lookedAt) > lookAfter {
				current, _ := r.session.CurrentStatus(ctx) // The next call notices a lost controller.
				r.progress.Findings(current.GetFindings()...)
				lookedAt = time.Now()
			}
			if time.Since(movedAt) > updateStall {
				return r.stalledUpdate(ctx, waitingFor)
			}
			if !info.GetActive() {
				r.session.Close() // So that it looks for the active one.
			}
			if err := sleep.OrFail(ctx, updatePoll); err != nil {
				return err
			}
		}
	})
}

func (r *applying) stalledUpdate(ctx context.Context, waitingFor string) error {
	now, _ := r.session.CurrentStatus(ctx) // Only the evidence is lost with it.
	f := finding.UpdateUnfinished.Newf("the update to hkctl %s has waited %s for %s", r.version(), updateStall, waitingFor)
	f.Evidence = now.GetWaitingFor()
	return append(finding.List(now.GetFindings()), f).Err()
}

// updateEvents follows what the agents report of an update. Events pass through a controller of any version.
type updateEvents struct {
	// Each controller numbers its events itself.
	controller string
	after      uint64
	// putBack holds each node's put-back of this version, unless it has taken another controller since.
	putBack map[string]*hkctlv1.Event
	// until is the time of the newest event that has been shown.
	until time.Time
}

// read takes the events that are new, reports whether any is a step of the update, and fails for a put-back.
func (u *updateEvents) read(ctx context.Context, r *applying, info *hkctlv1.InfoResponse) (moved bool, err error) {
	first := u.putBack == nil
	if first || u.controller != info.GetNode() {
		u.controller, u.after, u.putBack = info.GetNode(), 0, map[string]*hkctlv1.Event{}
	}
	stream, err := r.session.Events(ctx, &hkctlv1.EventsRequest{After: u.after})
	if err != nil {
		return false, err
	}
	err = client.Receive(stream, func(batch *hkctlv1.EventsResponse) error {
		for _, event := range batch.GetEvents() {
			at := event.GetTime().AsTime()
			if u.after = event.GetSequence(); u.take(event, r.version()) && at.After(u.until) {
				if u.until, moved = at, true; !first && event.GetKind() == layout.ControllerUpdated {
					r.progress.Note("%s: %s", event.GetNode(), event.GetMessage())
				}
			}
		}
		return nil
	})
	for node, event := range u.putBack {
		f := finding.ControllerPutBack.Newf("on %s, %s", node, event.GetMessage())
		f.Node, f.Evidence, f.Fix = node, event.GetEvidence(), finding.Fill(f.GetFix(), node, "")
		return moved, finding.List{f}.Err()
	}
	return moved, err
}

// take reports whether an event is a step of an update.
func (u *updateEvents) take(event *hkctlv1.Event, version string) bool {
	switch event.GetKind() {
	case layout.ControllerPutBack:
		if strings.HasPrefix(event.GetMessage(), "controller "+version+" ") {
			u.putBack[event.GetNode()] = event
		}
	case layout.ControllerUpdated, layout.ControllerOnTrial, "node-removed":
		delete(u.putBack, event.GetNode())
	case "programs-updated":
		clear(u.putBack) // Agents forget a build once another is wanted.
	case "agent-updated":
	default:
		return false
	}
	return true
}
