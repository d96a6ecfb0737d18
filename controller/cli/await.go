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

// timeoutError is the error of a command whose --timeout has passed. The status may be nil.
func timeoutError(last *hkctlv1.ClusterStatus, tracker *progress.Tracker, format string, args ...any) error {
	late := finding.ApplyTimedOut.Newf(format, args...)
	late.Evidence, late.Fix = []string{tracker.Waiting()}, "The controller goes on. Watch it with `hkctl status --watch`."
	return append(finding.List(last.GetFindings()), late).Err()
}

// settleLimit is how long the rest of a cluster is waited for, once a goal is good enough.
const settleLimit = 5 * time.Minute

// statusTest asks one question of a status. A nil one answers no.
type statusTest func(*hkctlv1.ClusterStatus) bool

func (t statusTest) holds(s *hkctlv1.ClusterStatus) bool { return t != nil && t(s) }

// goal is what a command waits for once the controller has taken its request.
type goal struct {
	// late says what is undone at the timeout.
	late string
	// ofFile is set if the goal is a file's, which an apply of another file replaces.
	ofFile bool
	// hidden tells a status that would mislead, and is not even shown.
	hidden statusTest
	// stale tells a status whose findings the request may be about to cure.
	stale statusTest
	// failed tells a status whose findings fail the command. Other findings are only shown.
	failed  statusTest
	reached statusTest
	// Once goodEnough has held, the wait also ends, and well, at a status that is stuck or after settleLimit.
	goodEnough, stuck statusTest
}

// blockedBy tells a status with a blocking error that concerns the command.
func blockedBy(concerns func(*hkctlv1.ClusterStatus, *hkctlv1.Finding) bool) statusTest {
	return func(s *hkctlv1.ClusterStatus) bool {
		return slices.ContainsFunc(s.GetFindings(), func(f *hkctlv1.Finding) bool { return blocks(f) && concerns(s, f) })
	}
}

func blocked(s *hkctlv1.ClusterStatus) bool { return slices.ContainsFunc(s.GetFindings(), blocks) }

// await shows progress until the controller has brought an attempt to a goal. It returns the last status shown, even with an error.
func (s *session) await(ctx context.Context, tracker *progress.Tracker, g goal, attempt uint64) (last *hkctlv1.ClusterStatus, err error) {
	watching, cancel := context.WithCancel(ctx)
	defer cancel()
	var settling *time.Timer
	var told uint64
	err = s.Watch(watching, reconnectWithProgress(tracker), func(current *hkctlv1.ClusterStatus) (bool, error) {
		if g.hidden.holds(current) {
			return false, nil
		}
		last = current
		tracker.Status(current)
		if current.GetChangedInAttempt() > max(attempt, told) {
			if told = current.GetChangedInAttempt(); g.ofFile {
				return false, replaced(current, "which replaces the one that this apply was waiting for")
			}
			tracker.Note("%s has applied revision %d; this command goes on", current.GetChangedBy(), current.GetChangedToRevision())
		}
		// The findings of an earlier attempt may be what this one cures.
		if current.GetAttempt() < attempt || g.stale.holds(current) {
			return false, nil
		}
		if g.failed.holds(current) {
			return false, finding.List(current.GetFindings()).Err()
		}
		tracker.Findings(current.GetFindings()...)
		if settling == nil && g.goodEnough.holds(current) {
			settling = time.AfterFunc(settleLimit, cancel)
		}
		return g.reached(current) || settling != nil && g.stuck.holds(current), nil
	})
	if settling != nil && !settling.Stop() && ctx.Err() == nil {
		err = nil
	}
	return last, err
}

func replaced(status *hkctlv1.ClusterStatus, outcome string) error {
	return finding.Conflict(finding.ApplyReplaced.Newf("%s has applied revision %d, %s", status.GetChangedBy(), status.GetChangedToRevision(), outcome))
}

// checkNodesStayed fails a task whose nodes another apply has removed, so that it may never have run.
func checkNodesStayed(last *hkctlv1.ClusterStatus, attempt uint64, names []string) error {
	for _, name := range names {
		if last.GetChangedInAttempt() > attempt && !hasNode(last, name) {
			return replaced(last, "which removed "+name)
		}
	}
	return nil
}

// checkNodesLeft fails a removal that a later apply has called off.
func checkNodesLeft(last *hkctlv1.ClusterStatus, names []string) error {
	for _, name := range names {
		if hasNode(last, name) {
			return finding.ApplyReplaced.Errorf("%s is still there, since a later apply has called off its removal", name)
		}
	}
	return nil
}

// checkNotCancelled fails a task that `rollout cancel` dropped. No names stand for every node.
func checkNotCancelled(last *hkctlv1.ClusterStatus, attempt uint64, names []string) error {
	cancellation := last.GetCancellation()
	for _, name := range cancellation.GetNodes() {
		if cancellation.GetAttempt() >= attempt && (len(names) == 0 || slices.Contains(names, name)) {
			f := finding.RolloutCancelled.Newf("%s cancelled the rollout before it reached %s", cancellation.GetAuthor(), name)
			f.Fix = "Run the command again if it is still wanted."
			return finding.List{f}.Err()
		}
	}
	return nil
}

func hasNode(status *hkctlv1.ClusterStatus, name string) bool {
	return slices.ContainsFunc(status.GetNodes(), func(n *hkctlv1.NodeStatus) bool { return n.GetName() == name })
}

// clusterReady is what apply waits for. Any fault that waiting cannot cure fails it.
var clusterReady = goal{ofFile: true, failed: blocked, reached: (*hkctlv1.ClusterStatus).GetReady}

// rolloutDone is reached when the rollout has nothing left to do, and every new node has joined.
var rolloutDone = goal{
	late:    "the rollout has not finished",
	failed:  blockedBy(func(s *hkctlv1.ClusterStatus, f *hkctlv1.Finding) bool { return !joinedAndIdle(s, f) }),
	reached: func(s *hkctlv1.ClusterStatus) bool { return !s.GetChanging() },
}

// tasksDone is rolloutDone for a command about single nodes, which a cancelled change of the file does not concern.
var tasksDone = goal{
	late: rolloutDone.late, reached: rolloutDone.reached,
	failed: blockedBy(func(s *hkctlv1.ClusterStatus, f *hkctlv1.Finding) bool {
		return !joinedAndIdle(s, f) && !finding.RolloutCancelled.Is(f)
	}),
}

// addonsRestarted is reached when the add-ons run on the secrets that the record now holds.
var addonsRestarted = goal{
	late: "the controller has the new secret, but the add-ons are not all running with it",
	// Until the old pods and the last listing are gone, they still complain of the old token.
	stale: func(s *hkctlv1.ClusterStatus) bool {
		found := finding.List(s.GetFindings())
		return found.Has(finding.AddonTokenRefused) || found.Has(finding.TokenRejected)
	},
	failed:  blockedBy(func(_ *hkctlv1.ClusterStatus, f *hkctlv1.Finding) bool { return f.GetAddon() != "" }),
	reached: (*hkctlv1.ClusterStatus).GetAddonsSettled,
}

// awaitGoal is await for a command that has no progress or deadline of its own.
func (a *app) awaitGoal(ctx context.Context, s *session, g goal, attempt uint64, timeout time.Duration) (*hkctlv1.ClusterStatus, error) {
	tracker, stop := a.track()
	defer stop()
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	last, err := s.await(limited, tracker, g, attempt)
	if err != nil && errors.Is(limited.Err(), context.DeadlineExceeded) {
		return nil, timeoutError(last, tracker, "%s after %s", g.late, timeout)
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
			return node.GetQueued() || slices.Contains([]hkctlv1.Phase{hkctlv1.Phase_PHASE_DOWN, hkctlv1.Phase_PHASE_UNKNOWN, hkctlv1.Phase_PHASE_READY}, node.GetPhase())
		}
	}
	return false
}
