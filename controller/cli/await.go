package cli

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/operator/progress"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func blocks(f *hkctlv1.Finding) bool {
	return f.GetBlocking() && f.GetSeverity() == hkctlv1.Severity_SEVERITY_ERROR
}

// lateness is the error of a command whose --timeout has passed. The status may be nil.
func lateness(last *hkctlv1.ClusterStatus, tracker *progress.Tracker, format string, args ...any) error {
	late := finding.ApplyTimedOut.Newf(format, args...)
	late.Evidence, late.Fix = []string{tracker.Waiting()}, "The controller goes on. Watch it with `hkctl status --watch`."
	return append(finding.List(last.GetFindings()), late).Err()
}

// goal is what a command waits for once the controller has taken its request.
type goal struct {
	// late says what is undone at the timeout.
	late string
	// stale, if set, tells a status whose findings the request may be about to cure.
	stale func(*hkctlv1.ClusterStatus) bool
	// concerns tells the blocking findings that fail the command. The others are only shown.
	concerns func(*hkctlv1.ClusterStatus, *hkctlv1.Finding) bool
	reached  func(*hkctlv1.ClusterStatus) bool
}

// rolloutDone is reached when the rollout has nothing left to do, and every new node has joined.
var rolloutDone = goal{
	late:     "the rollout has not finished",
	concerns: func(s *hkctlv1.ClusterStatus, f *hkctlv1.Finding) bool { return !joinedAndIdle(s, f) },
	reached:  func(s *hkctlv1.ClusterStatus) bool { return !s.GetChanging() },
}

// addonsRestarted is reached when the add-ons run on the secrets that the record now holds.
var addonsRestarted = goal{
	late: "the controller has the new secret, but the add-ons are not all running with it",
	// Until the old pods and the last listing are gone, they still complain of the old token.
	stale: func(s *hkctlv1.ClusterStatus) bool {
		found := finding.List(s.GetFindings())
		return found.Has(finding.AddonTokenRefused) || found.Has(finding.TokenRejected)
	},
	concerns: func(_ *hkctlv1.ClusterStatus, f *hkctlv1.Finding) bool { return f.GetAddon() != "" },
	reached:  (*hkctlv1.ClusterStatus).GetAddonsSettled,
}

// awaitGoal shows progress until the controller has brought an attempt to a goal.
func (a *app) awaitGoal(ctx context.Context, s *session, g goal, attempt uint64, timeout time.Duration) (*hkctlv1.ClusterStatus, error) {
	tracker, stop := a.track()
	defer stop()
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var last *hkctlv1.ClusterStatus
	err := s.Watch(limited, patience(tracker), func(current *hkctlv1.ClusterStatus) (bool, error) {
		last = current
		tracker.Status(current)
		if current.GetAttempt() < attempt || g.stale != nil && g.stale(current) {
			return false, nil
		}
		found := finding.List(current.GetFindings())
		if slices.ContainsFunc(found, func(f *hkctlv1.Finding) bool { return blocks(f) && g.concerns(current, f) }) {
			return false, found.Err()
		}
		tracker.Findings(found...)
		return g.reached(current), nil
	})
	if err != nil && errors.Is(limited.Err(), context.DeadlineExceeded) {
		return nil, lateness(last, tracker, "%s after %s", g.late, timeout)
	}
	return last, err
}

// joinedAndIdle reports whether a finding is about a node that was down before, and that the rollout has not touched.
func joinedAndIdle(status *hkctlv1.ClusterStatus, f *hkctlv1.Finding) bool {
	if finding.StopsRollout(f) {
		return false
	}
	for _, node := range status.GetNodes() {
		if node.GetName() == f.GetNode() {
			return node.GetPhase() == hkctlv1.Phase_PHASE_DOWN || node.GetPhase() == hkctlv1.Phase_PHASE_READY
		}
	}
	return false
}
