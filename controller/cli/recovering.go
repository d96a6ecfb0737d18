package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hkctl/hkctl/controller/internal/adapter/archive"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/operator/display"
	"github.com/hkctl/hkctl/controller/internal/operator/progress"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// recovering is one run of restore or recover.
type recovering struct {
	*app
	session  *session
	progress *progress.Tracker

	yes                  bool
	node, identity       string
	timeout, bootTimeout time.Duration
	took                 time.Duration

	// name or file says which backup to restore. With neither, etcd keeps its data.
	name, file string
	newest     bool
	// as names the second cluster of a restore that makes one.
	as string
	// plan is the last that was shown.
	plan *hkctlv1.Plan
	// rebuilt is set once a new control plane holds the record, which no backup knows yet.
	rebuilt bool
}

func (r *recovering) flags(cmd *cobra.Command) {
	yesFlag(cmd, &r.yes)
	timeoutFlag(cmd, &r.timeout, time.Hour)
}

// tracked asks, and does the work with its progress shown.
func (r *recovering) tracked(ctx context.Context, question string, work func(context.Context) (*hkctlv1.ClusterStatus, error)) (*hkctlv1.ClusterStatus, error) {
	if question != "" {
		if err := r.confirm(ctx, r.yes, question); err != nil {
			return nil, err
		}
	}
	var stop func()
	r.progress, stop = r.track()
	defer stop()
	limited, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	status, err := work(limited)
	r.took += r.progress.Elapsed()
	if stop(); err != nil && errors.Is(limited.Err(), context.DeadlineExceeded) {
		return nil, timeoutError(status, r.progress, "the recovery has not finished after %s", r.timeout)
	}
	return status, err
}

// confirmed is tracked for the last of the work, and prints the outcome.
func (r *recovering) confirmed(ctx context.Context, question string, work func(context.Context) (*hkctlv1.ClusterStatus, error)) error {
	status, err := r.tracked(ctx, question, work)
	if err != nil {
		return err
	}
	if r.rebuilt {
		r.saveBackupKey(ctx, r.session)
		r.backUp(ctx, r.session, archive.Restore)
	}
	document := struct {
		display.Status
		Plan *display.Plan `json:"plan,omitempty"`
	}{Status: display.StatusOf(status)}
	if r.plan != nil {
		document.Plan = new(display.PlanOf(r.plan))
	}
	return r.result(document, func(out *display.Printer) {
		if status.GetReady() {
			out.Tonef(display.Good, "Cluster %s is back and ready, in %s.", status.GetName(), display.Duration(r.took))
		} else {
			r.log.Findings(status.GetFindings())
			out.Linef("The control planes of cluster %s are back, but it is not ready; see `hkctl status`.", status.GetName())
		}
		if r.as != "" {
			out.Linef("Pass --name %s to use it. `hkctl config export --name %[1]s` prints its cluster file, and `hkctl destroy --name %[1]s --volumes` ends it.", r.as)
			return
		}
		out.Linef("Revision %d of its cluster file is in force; `hkctl plan` compares yours with it.", status.GetRevision())
	})
}

func (r *recovering) carryOut(ctx context.Context) (*hkctlv1.ClusterStatus, error) {
	id := strings.ToLower(rand.Text())
	var reply *hkctlv1.RecoverResponse
	err := reconnectWithProgress(r.progress).Run(ctx, func(func()) (err error) {
		reply, err = r.begin(ctx, id)
		found := finding.In(err)
		if path := r.localCopy(r.session, r.name); r.file == "" && path != "" && (found.Has(finding.BackupUnknown) || found.Has(finding.BucketFailing)) {
			r.file = path
			reply, err = r.begin(ctx, id)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	r.progress.Findings(reply.GetFindings()...)
	return r.session.await(ctx, r.progress, controlPlanesBack(reply.GetAttempt()), reply.GetAttempt())
}

func (r *recovering) begin(ctx context.Context, id string) (_ *hkctlv1.RecoverResponse, err error) {
	request := &hkctlv1.RecoverRequest{Id: id, Backup: r.name}
	if r.node != "" {
		err = r.session.ConnectTo(ctx, r.node)
	} else if r.file != "" {
		r.progress.Step("uploading the backup")
		request.ArchiveSha256, err = r.session.UploadFile(ctx, r.file)
	}
	if err != nil {
		return nil, err
	}
	r.progress.Step("putting one controller in charge")
	return r.session.backups().Recover(ctx, request)
}

// controlPlanesBack is what a recovery waits for. The faults of workers and add-ons are shown, and do not fail it.
func controlPlanesBack(attempt uint64) goal {
	return goal{
		// A controller that has not taken part may still describe the cluster as it was.
		hidden: func(s *hkctlv1.ClusterStatus) bool { return s.GetAttempt() < attempt || !s.GetControllerActive() },
		stale: func(s *hkctlv1.ClusterStatus) bool {
			return s.GetRecovering() && !finding.List(s.GetFindings()).Has(finding.RecoveryStopped)
		},
		failed:     func(s *hkctlv1.ClusterStatus) bool { return s.GetRecovering() || blockedBy(keepsControlPlaneOut)(s) },
		reached:    (*hkctlv1.ClusterStatus).GetReady,
		goodEnough: func(s *hkctlv1.ClusterStatus) bool { return !slices.ContainsFunc(s.GetNodes(), controlPlaneAway) },
		// A rollout that has stopped has nodes to change for as long as it stays so.
		stuck: func(s *hkctlv1.ClusterStatus) bool {
			return !s.GetChanging() && blocked(s) || slices.ContainsFunc(s.GetFindings(), finding.StopsRollout)
		},
	}
}

func controlPlaneAway(node *hkctlv1.NodeStatus) bool {
	return node.GetRole() == hkctlv1.Role_ROLE_CONTROL_PLANE && !node.GetReady()
}

// keepsControlPlaneOut reports whether a finding may be why a control plane is not ready.
func keepsControlPlaneOut(status *hkctlv1.ClusterStatus, f *hkctlv1.Finding) bool {
	return !finding.StopsRollout(f) && !finding.RolloutPaused.Is(f) && !finding.RolloutCancelled.Is(f) && slices.ContainsFunc(status.GetNodes(), func(node *hkctlv1.NodeStatus) bool {
		return controlPlaneAway(node) && (f.GetNode() == node.GetName() || f.GetNode() == "" && f.GetAddon() == "")
	})
}
