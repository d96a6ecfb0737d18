package leader

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/store"
	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/taskqueue"
	"github.com/hkctl/hkctl/controller/kube"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Source names this package's report. A sole writer waits in it until the
// Secret names it as such, which no other control plane may join before.
const Source observed.Source = "leader"

// shareAt is the number of control planes from which etcd survives the loss of one.
const shareAt = 3

var (
	errLeaseLost = errors.New("the Lease could not be renewed in time")
	errHandOver  = errors.New("this node is about to be removed or resized")
	errReplaced  = errors.New("another controller has become the writer")
)

// term is one stretch as the active controller. It goes on while the record moves into or out of Kubernetes.
type term struct {
	Election
	lease  *lease
	secret *secret
	// pushing is held, as a semaphore, for any use of the secret.
	pushing chan struct{}
	end     context.CancelCauseFunc
	// expiry ends a shared term whose Lease was not renewed.
	expiry *time.Timer
	// marked is the Kubernetes connection on which the Secret is known to name this sole writer.
	marked    kube.Cluster
	markedKey []byte
	// standbys asks each other controller, once, whether it holds the record.
	standbys clusterstate.Jobs
	// lastResort is the task that was under way on this node when no other controller would take the Lease.
	lastResort string
}

func newTerm(election Election, lease *lease, secret *secret) *term {
	return &term{Election: election, lease: lease, secret: secret, pushing: make(chan struct{}, 1)}
}

func (t *term) serve(parent context.Context, act func(context.Context)) {
	ctx, end := context.WithCancelCause(parent)
	t.end, t.standbys = end, t.NewJobs(ctx, finding.RecordUnsaved)
	t.expiry = time.AfterFunc(renewDeadline, func() {
		if t.Store.View().GetWriter() == "" {
			end(errLeaseLost)
		}
	})
	t.armExpiry()
	self := t.Self()
	if view := t.Store.View(); view.GetWriter() == "" {
		t.lastResort = taskqueue.Running(view.Record, self).GetId()
	}
	t.Store.SetCommit(func(previous, next *hkctlv1.Record) error { return t.commit(ctx, previous, next) })
	if was := t.Store.View().GetActive(); was != self && t.Store.Update(ctx, func(r *hkctlv1.Record) error { r.Active = self; return nil }) == nil {
		t.Events.Infof("controller-active", self, "the controller on %s has taken over from the one on %s", self, was)
	}
	t.Observed.SetStanding(true, nil)

	var work sync.WaitGroup
	work.Go(func() { act(ctx) })
	work.Go(func() { t.sweepRegularly(ctx) })
	work.Go(func() {
		t.Reconcile(ctx, Source, func(w clusterstate.World) observed.Report { return t.maintain(ctx, w) })
	})
	<-ctx.Done()
	t.Store.SetCommit(nil)
	t.Observed.SetStanding(false, nil)
	work.Wait()
	t.standbys.Wait()
	t.expiry.Stop()
	if cause := context.Cause(ctx); parent.Err() == nil {
		t.Log.Warn("this controller is no longer active", "why", cause)
		if errors.Is(cause, errHandOver) {
			t.lease.release(parent)
		}
	}
}

func (t *term) armExpiry() { t.expiry.Reset(time.Until(t.lease.heldAt.Add(renewDeadline))) }

// commit makes a change count: at once for a sole writer, and otherwise once Kubernetes has it.
func (t *term) commit(ctx context.Context, previous, next *hkctlv1.Record) error {
	if ctx.Err() != nil || previous.GetWriter() != "" && previous.GetWriter() != t.Self() {
		return store.ErrReadOnly
	}
	if previous.GetWriter() != "" {
		return nil
	}
	return t.publish(ctx, next)
}

// publish writes the record to the Secret, and keeps trying for as long as the term lasts.
func (t *term) publish(ctx context.Context, next *hkctlv1.Record) error {
	t.pushing <- struct{}{}
	defer func() { <-t.pushing }()
	for next.GetSequence() > t.secret.sequence {
		err := t.secret.push(ctx, next)
		switch {
		case err == nil, len(finding.In(err)) > 0:
			return err
		case t.secret.landed(ctx, next):
			return nil
		case errors.Is(err, kube.ErrConflict):
			t.end(fmt.Errorf("write the record: %w", err))
		}
		if !sleep.For(ctx, renewEvery/4) {
			return store.ErrReadOnly
		}
	}
	return nil
}

// maintain keeps the Lease, and moves the record to where the number of control planes asks for it.
func (t *term) maintain(ctx context.Context, w clusterstate.World) observed.Report {
	self := t.Self()
	leaving := node.IsLeaving(w.Node(self)) && len(settled(w.View)) > 0
	switch {
	case w.GetWriter() == self:
		return t.maintainAsSoleWriter(ctx, w, !w.Recovering() && (len(settled(w.View)) >= shareAt || leaving))
	case w.GetWriter() != "":
		t.end(errReplaced)
		return observed.Report{}
	}
	if w.Now.Sub(t.lease.heldAt) >= renewEvery {
		if err := t.lease.hold(ctx); errors.Is(err, errLeaseTaken) {
			t.end(err)
		}
		t.armExpiry()
	}
	var err error
	switch {
	case leaving, taskqueue.Resizing(w.Record, self) && taskqueue.Running(w.Record, self).GetId() != t.lastResort:
		t.end(errHandOver)
	case staysSmall(w.View):
		// It must be able to work while the loss of one k3s has etcd down.
		err = t.Store.Update(ctx, func(r *hkctlv1.Record) error { r.Writer = self; return nil })
	}
	report := observed.Report{Findings: finding.In(err)}
	switch {
	case w.Spec.ControlPlaneCount() < shareAt:
		// Said early, or the cluster would be ready for a moment when the last one has left.
		report.WaitingFor = []string{"the cluster record to move out of Kubernetes"}
	case !t.standbysReady(w):
		report.WaitingFor = []string{awaitsCopies}
	}
	return report
}

func (t *term) maintainAsSoleWriter(ctx context.Context, w clusterstate.World, share bool) observed.Report {
	waiting := observed.Report{WaitingFor: []string{awaitsCopies}}
	if !w.Kubernetes.Up {
		t.marked = nil // etcd may come back with older data.
		return observed.Report{WaitingFor: []string{"the Kubernetes API"}}
	}
	// A Secret from a time with three control planes must not stay under an old key, or under none.
	if t.marked != w.Kubernetes.Cluster || !bytes.Equal(t.markedKey, keyOf(w.Record)) || share || w.Recovering() && t.secret.sequence < w.GetSequence() {
		// After a recovery there must be a Secret, or a control plane that missed it would lead from its own copy.
		if err := t.mark(ctx, share || w.GetRecovery() != nil); err != nil {
			waiting.Findings = finding.In(err)
			return waiting
		}
		t.marked, t.markedKey = w.Kubernetes.Cluster, keyOf(w.Record)
	}
	switch {
	case share:
	case w.Spec.ControlPlaneCount() >= shareAt:
		return waiting // Said early, or the cluster would be ready for a moment when the last one joins.
	default:
		return observed.Report{}
	}
	// Giving up sole writing comes before sharing, so that a crash in between leaves no second writer.
	if t.lease.hold(ctx) != nil || t.Store.Update(ctx, func(r *hkctlv1.Record) error { r.Writer = ""; return nil }) != nil {
		return waiting
	}
	t.armExpiry()
	if err := t.publish(ctx, t.Store.View().Record); err != nil {
		return waiting
	}
	t.Events.Infof("record-shared", "", "the cluster record now lives in Kubernetes, and any control plane can take over")
	return waiting
}

// mark overwrites a Secret from an earlier time, as a restore brings back, so that no other controller leads from it.
func (t *term) mark(ctx context.Context, create bool) error {
	t.pushing <- struct{}{}
	defer func() { <-t.pushing }()
	t.secret.pushed = nil // etcd may have lost the specs too.
	stored, err := t.secret.get(ctx)
	if err != nil || stored.Version == "" && !create {
		return err
	}
	t.secret.version = stored.Version
	return t.secret.push(ctx, t.Store.View().Record)
}

// staysSmall reports whether the cluster has settled at too few control planes to share the record.
func staysSmall(view *record.View) bool {
	members := view.Members()
	return view.Spec.ControlPlaneCount() < shareAt && len(members) < shareAt && !slices.ContainsFunc(members, func(member *hkctlv1.NodeRecord) bool {
		return node.IsLeaving(member) || slices.Contains(view.Current().GetDeletableNodes(), member.GetName())
	})
}
