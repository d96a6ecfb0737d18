package cli

import (
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/operator/display"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	// verdictWithin outlasts the longest that a controller is unsure of one thing.
	verdictWithin = 90 * time.Second
	verdictPoll   = 250 * time.Millisecond
)

type doctorDocument struct {
	findingsDocument
	Ready      bool     `json:"ready"`
	Verdict    string   `json:"verdict,omitempty"`
	WaitingFor []string `json:"waiting_for,omitempty"`
}

func (a *app) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Name everything that is wrong, with its cause and its fix",
		Long: `Name everything that is wrong, with its cause, its evidence and its fix.
It exits 0 if the cluster is well, or all that is not is work within its deadline, and otherwise 1.
If something has only just gone wrong, it waits up to a minute to see whether that passes.`,
		Example: "  hkctl doctor\n  hkctl doctor -o json",
		Args:    cobra.NoArgs,
		RunE: a.withCluster(func(ctx context.Context, s *session, _ []string) error {
			status, err := a.awaitVerdict(ctx, s)
			if err != nil {
				return err
			}
			findings := finding.List(status.GetFindings())
			document := doctorDocument{documentOf(findings), status.GetReady(), display.VerdictOf(status), status.GetWaitingFor()}
			err = a.result(document, func(out *display.Printer) {
				out.Findings(findings)
				switch {
				case findings.HasError():
				case status.GetReady():
					out.Tonef(display.Good, "No errors in cluster %s: %s.", status.GetName(), display.Tally(status))
				default:
					out.Tonef(display.Caution, "Cluster %s is not ready, and has work under way: %s.", status.GetName(), display.Tally(status))
					out.Linef("Waiting for: %s", display.Some(status.GetWaitingFor(), 10, "; "))
				}
			})
			if err == nil && findings.HasError() {
				return exitFailed
			}
			return err
		}),
	}
}

// awaitVerdict returns a status that is sure of itself, or else has an error that says what is in doubt.
func (a *app) awaitVerdict(ctx context.Context, s *session) (*hkctlv1.ClusterStatus, error) {
	tracker, stop := a.trackPlainly()
	defer stop()
	tracker.Await("waiting for a controller")
	for deadline := time.Now().Add(verdictWithin); ; {
		status, _, err := s.view(ctx)
		if err != nil || status.GetVerdict() != hkctlv1.Verdict_VERDICT_UNSURE {
			return status, err
		}
		if time.Now().After(deadline) {
			f := finding.Stalled.Newf("cluster %s has not been seen well for %s, and no work explains that", status.GetName(), verdictWithin)
			f.Evidence, f.Fix = status.GetWaitingFor(), "Look for what keeps coming and going in `hkctl events`."
			status.Verdict, status.Findings = hkctlv1.Verdict_VERDICT_FAULTY, slices.Insert(status.GetFindings(), 0, f)
			return status, nil
		}
		tracker.Await("waiting for: " + display.Some(status.GetWaitingFor(), 3, "; "))
		if err := sleep.OrFail(ctx, verdictPoll); err != nil {
			return nil, err
		}
	}
}
