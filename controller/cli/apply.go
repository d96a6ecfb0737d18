package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/hkctl/hkctl/controller/internal/adapter/archive"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/operator/display"
	"github.com/hkctl/hkctl/controller/internal/operator/progress"
	"github.com/hkctl/hkctl/controller/internal/operator/savedplan"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const bootTimeoutVariable = "HKCTL_BOOT_TIMEOUT"

// applying is one run of apply.
type applying struct {
	*app
	*proposal

	yes, allowDelete     bool
	timeout, bootTimeout time.Duration

	// approved is the plan that --plan names, or nil. It stands for the operator's consent, to that plan alone.
	approved *savedplan.File

	// programs hashes the node programs, once.
	programs func() ([]*hkctlv1.Program, error)
	progress *progress.Tracker
	// updateTook is the time for the programs, which has a tracker of its own.
	updateTook time.Duration
	// status is the last that a controller sent.
	status *hkctlv1.ClusterStatus
}

func (a *app) applyCommand() *cobra.Command {
	run := &applying{app: a}
	var planFile string
	cmd := &cobra.Command{
		Use:   "apply",
		Short: "Make the cluster match the file, and return when it does",
		Long: `Make the cluster match the file, creating it if need be, and return when it does.

It shows the plan and asks first. Once the controller has the change, closing hkctl stops nothing;
run apply again to go on watching. A fault that waiting cannot cure ends it at once, with its cause and its fix.`,
		Example: "  hkctl apply\n  hkctl apply -f prod.yaml --yes -o json\n  hkctl apply --allow-delete\n  hkctl apply --plan prod.plan",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if text := a.getenv(bootTimeoutVariable); text != "" && !cmd.Flags().Changed("boot-timeout") {
				if err := (*durationValue)(&run.bootTimeout).Set(text); err != nil {
					return refuse(finding.Usage.Errorf("%s is %q; %v", bootTimeoutVariable, text, err))
				}
			}
			if err := run.readSavedPlan(cmd, planFile); err != nil {
				return err
			}
			return run.apply(cmd.Context())
		},
	}
	yesFlag(cmd, &run.yes)
	cmd.Flags().BoolVar(&run.allowDelete, "allow-delete", false, "let the plan delete or replace servers, volumes and add-ons' data")
	cmd.Flags().StringVar(&planFile, "plan", "", "apply, without asking, exactly the plan that plan --out saved in this `FILE`")
	timeoutFlag(cmd, &run.timeout, time.Hour)
	durationFlag(cmd, &run.bootTimeout, "boot-timeout", 5*time.Minute, "how long the first server may take to answer; also "+bootTimeoutVariable)
	return cmd
}

func (r *applying) apply(ctx context.Context) (err error) {
	if r.proposal, err = r.readProposal(); err != nil {
		return err
	}
	defer r.close()
	if r.approved != nil {
		if err := r.approved.CheckFile(r.file, r.cluster); err != nil {
			return refuse(err)
		}
		r.checkBase = func(revision uint64) error {
			return refuse(r.approved.CheckBasis(savedplan.Basis{ClusterID: r.saved.ID, Revision: revision}, r.baseAuthor))
		}
	}
	// Hundreds of megabytes, so they are hashed while Hetzner is asked.
	r.programs = sync.OnceValues(r.libexec().Programs)
	go func() { _, _ = r.programs() }()

	if err := r.prepare(ctx); err != nil {
		return err
	}
	if r.approved != nil {
		if err := r.checkSavedPlan(); err != nil {
			return err
		}
	}
	if err := r.confirmPlan(ctx, nil); err != nil {
		return err
	}
	if r.updates {
		if err := r.updateFirst(ctx); err != nil {
			return err
		}
	}
	var stop func()
	r.progress, stop = r.track()
	defer stop()
	r.progress.Seen(r.warnings...)
	limited, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	if err = r.carryOut(limited); err == nil {
		r.backUp(ctx, r.session, archive.Apply)
	}
	stop()
	if err != nil {
		return r.stopped(ctx, err, errors.Is(limited.Err(), context.DeadlineExceeded))
	}
	return r.report()
}

// prepare makes the plan. On the way it may mend the firewall or build an image, each with the operator's consent.
func (r *applying) prepare(ctx context.Context) error {
	done := r.waitFor("looking for cluster " + r.cluster.Name)
	err := r.findCluster(ctx, r.proposal)
	done()
	// A saved plan shows no repair, so it allows none.
	if err == nil && r.session != nil && r.approved == nil {
		err = r.reachController(ctx)
	}
	if err != nil {
		return err
	}
	makePlan := func() error {
		defer r.waitFor("checking " + r.file + " against Hetzner")()
		return r.makePlan(ctx, r.proposal)
	}
	fileWarnings := r.warnings
	if err = makePlan(); r.approved != nil || !r.canBuildImages(err) {
		return err
	}
	if err := r.buildMissingImages(ctx, finding.In(err)); err != nil {
		return err
	}
	r.warnings = fileWarnings
	return makePlan()
}

// confirmPlan shows the plan, and the warnings that have not been shown, and gets the operator's consent.
func (r *applying) confirmPlan(ctx context.Context, shown finding.List) error {
	r.log.Findings(slices.DeleteFunc(slices.Clone(r.warnings), func(f *hkctlv1.Finding) bool { return slices.Contains(shown, f) }))
	r.log.Plan(r.cluster.Name, r.plan)
	if err := r.checkDeletions(); err != nil || len(r.plan.GetChanges()) == 0 {
		return err
	}
	return r.confirm(ctx, r.yes || r.approved != nil, fmt.Sprintf("Apply this plan to cluster %s?", r.cluster.Name))
}

func (r *applying) checkDeletions() error {
	var doomed []string
	for _, change := range r.plan.GetChanges() {
		if change.GetDestructive() {
			doomed = append(doomed, change.GetKind()+" "+change.GetName())
		}
	}
	if len(doomed) > 0 && !r.allowDelete {
		return refuse(finding.DeleteNotAllowed.Errorf("the plan deletes or replaces %s, and --allow-delete was not given", display.Some(doomed, 5, ", ")))
	}
	return nil
}

func (r *applying) carryOut(ctx context.Context) error {
	commit, first := r.commit, r.session == nil
	if first {
		commit = r.create
	}
	attempt, err := commit(ctx)
	if err != nil {
		return err
	}
	if first {
		r.saveBackupKey(ctx, r.session) // Nobody else has it yet.
	} else {
		r.saveBackupKeyUnlessCI(ctx, r.session)
	}
	if r.status, err = r.session.await(ctx, r.progress, clusterReady, attempt); err != nil || !first {
		return err
	}
	return r.checkFirstServer()
}

func (r *applying) report() error {
	took := r.updateTook + r.progress.Elapsed()
	document := struct {
		display.Status
		Plan     display.Plan    `json:"plan"`
		Seconds  float64         `json:"seconds"`
		Timeline []progress.Span `json:"timeline"`
	}{display.StatusOf(r.status), display.PlanOf(r.plan), took.Round(time.Millisecond).Seconds(), r.progress.Timeline()}
	return r.result(document, func(out *display.Printer) {
		if len(r.plan.GetChanges()) > 0 {
			r.log.Blank()
			progress.PrintTimeline(r.log, document.Timeline)
			r.log.Blank()
		}
		out.Tonef(display.Good, "Cluster %s is ready: %s on k3s %s, in %s.",
			r.cluster.Name, display.Count(len(r.status.GetNodes()), "node"), r.status.GetK3SVersion(), display.Duration(took))
		out.Endpoints(r.status.GetEndpoints())
		if r.base == 0 {
			r.log.Blank()
			reach := "Get its kubeconfig with `hkctl kubeconfig`"
			if len(r.cluster.Firewall.APISources) == 0 {
				reach = "Reach its Kubernetes API with `hkctl proxy`"
			}
			r.log.Linef("%s. Its admin credential is %s; its backup and the key are in %s. Keep a copy of both.", reach, r.credentialsPath(), r.backupsPath())
		}
	})
}
