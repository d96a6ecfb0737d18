package cli

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/hkctl/hkctl/controller/internal/adapter/archive"
	"github.com/hkctl/hkctl/controller/internal/model/config"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/operator/destroy"
	"github.com/hkctl/hkctl/controller/internal/operator/display"
	"github.com/hkctl/hkctl/controller/internal/operator/home"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/version"
)

// answerLimit is short because destroy does not need the controller: it deletes the control planes first in any case.
const answerLimit = 6 * time.Second

func (a *app) destroyCommand() *cobra.Command {
	var yes bool
	var options destroy.Options
	cmd := &cobra.Command{
		Use:   "destroy",
		Short: "Delete the cluster, and list what still bills",
		Long: `Delete the cluster's servers, load balancers, firewall and network, then list what still bills. Volumes are kept unless told.

It first copies a backup to HKCTL_HOME, if the cluster can make one. External machines are cleaned of k3s, and stay.
It needs only the Hetzner token and the cluster's name, works on a dead cluster, and can be run again if it is cut short.`,
		Example: "  hkctl destroy\n  hkctl destroy --name staging --volumes --yes",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.destroy(cmd.Context(), options, yes) },
	}
	yesFlag(cmd, &yes)
	cmd.Flags().BoolVar(&options.Volumes, "volumes", false, "delete the cluster's volumes too, with their data")
	cmd.Flags().BoolVar(&options.LiftProtection, "lift-protection", false, "override delete protection on the cluster and its resources")
	return cmd
}

func (a *app) destroy(ctx context.Context, options destroy.Options, yes bool) error {
	project, err := a.project()
	if err != nil {
		return err
	}
	survey, err := a.surveyForDestroy(ctx, project, options)
	if err != nil {
		return err
	}
	// Credentials only help here, so damaged ones are no obstacle.
	saved, _ := a.savedClusters(survey.Name)
	saved = where(saved, func(c *home.Cluster) bool { return slices.Contains(survey.ClusterIDs, c.ID) })
	var active []*session
	defer func() {
		for _, s := range active {
			s.Close()
		}
	}()
	for _, cluster := range saved {
		s, err := a.activeSession(ctx, cluster, project)
		if err != nil {
			return err
		} else if s != nil {
			active = append(active, s)
		}
	}
	doomed := slices.DeleteFunc(slices.Clone(survey.Items), func(item destroy.Item) bool { return item.Kind == destroy.Volume && !options.Volumes })
	var external map[*session][]*hkctlv1.NodeStatus
	var left finding.List
	if len(doomed) > 0 {
		a.log.Tonef(display.Strong, "Destroying cluster %s deletes %s:", survey.Name, display.Count(len(doomed), "resource"))
		printItems(a.log, doomed, survey.Currency)
		external, left = a.showExternal(ctx, survey.Name, active)
		if err := a.confirm(ctx, yes, fmt.Sprintf("Delete cluster %s and all data on its servers?", survey.Name)); err != nil {
			return err
		}
	}

	backup := ""
	for _, s := range active {
		backup = a.backUp(ctx, s, archive.Destroy)
	}
	if backup == "" && slices.ContainsFunc(doomed, func(item destroy.Item) bool { return item.Kind == destroy.Server }) {
		if len(saved) == 0 {
			a.noteSkipped(ctx, "no backup was made: this machine has no credential for the cluster")
		}
		// The first answer was given in the hope of a backup.
		a.log.Tonef(display.Caution, "%s", a.wayBack(survey))
		if err := a.confirm(ctx, yes, fmt.Sprintf("Delete cluster %s with no new backup?", survey.Name)); err != nil {
			return err
		}
	}
	tracker, stop := a.trackPlainly()
	defer stop()
	for _, s := range active {
		freeze(ctx, s)
		left = append(left, releaseExternal(ctx, s, external[s], tracker)...)
	}
	options.Progress = func(line string) { tracker.Step("%s", line) }
	receipt, err := destroy.Run(ctx, project.Client, survey, options)
	stop()
	if err == nil {
		a.forget(saved)
	}
	return a.printReceipt(ctx, survey.Name, backup, receipt, left, err)
}

// surveyForDestroy finds what the cluster has, and every reason not to delete it.
func (a *app) surveyForDestroy(ctx context.Context, project *project, options destroy.Options) (*destroy.Survey, error) {
	name, err := a.clusterName()
	if err != nil {
		return nil, err
	} else if name == "" {
		return nil, refuse(finding.ClusterUnknown.Errorf("there is no %s here, and --name was not given", a.file))
	}
	if file, err := config.Lenient(a.path(a.file)); err == nil && file.Name == name && file.DeleteProtection.Cluster && !options.LiftProtection {
		return nil, refuse(finding.DestroyProtected.Errorf("%s sets delete_protection.cluster", a.file))
	}
	defer a.waitFor("listing the resources of cluster " + name)()
	survey, err := destroy.TakeSurvey(ctx, project.Client, name)
	if err != nil {
		return nil, refuseUnlessOutage(err)
	}
	if a.clusterID != "" && !slices.Equal(survey.ClusterIDs, []string{a.clusterID}) {
		return nil, refuse(finding.ClusterUnknown.Errorf("--cluster-id is %s, but in this token's project the name %q belongs to %v", a.clusterID, name, survey.ClusterIDs))
	}
	return survey, refuse(survey.Refusal(options))
}

// activeSession returns nil unless an active controller answers quickly. It fails only if
// this hkctl is too old for the cluster, which may have resources that it does not know.
func (a *app) activeSession(ctx context.Context, cluster *home.Cluster, project *project) (*session, error) {
	s, err := a.sessionOf(cluster, project)
	if err != nil {
		return nil, nil // Credentials only help here.
	}
	limited, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	switch info, _ := s.Connect(limited); {
	case version.Older(a.version(), info.GetVersion()):
		err = refuse(finding.TooOldFor(info.GetVersion()))
	case !info.GetActive():
		a.noteSkipped(ctx, "no backup was made: no active controller answers")
	default:
		return s, nil
	}
	s.Close()
	return nil, err
}

// freeze asks a controller to stop creating things.
func freeze(ctx context.Context, s *session) {
	ctx, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	_, _ = s.Freeze(ctx, &hkctlv1.FreezeRequest{})
}

// wayBack says what this machine could restore of a cluster that is destroyed with no new backup.
func (a *app) wayBack(survey *destroy.Survey) string {
	for _, kept := range slices.Backward(a.keptHereOf(survey.Name)) {
		if slices.Contains(survey.ClusterIDs, home.BackupFolder(filepath.Dir(kept.File)).ClusterID()) {
			return fmt.Sprintf("The newest backup on this machine is %s. Those on the cluster's servers are deleted with them.", kept.File)
		}
	}
	return "This machine has no backup of the cluster. Those on its servers are deleted with them."
}

func (a *app) forget(clusters []*home.Cluster) {
	for _, cluster := range clusters {
		folder, err := a.home()
		if err = errors.Join(err, folder.Remove(cluster)); err != nil {
			a.log.Tonef(display.Caution, "The cluster's credentials are of no more use, but stay: %v", err)
		}
	}
}

// printReceipt prints what was deleted and what is left, even of a destroy that failed.
func (a *app) printReceipt(ctx context.Context, name, backup string, receipt *destroy.Receipt, findings finding.List, failure error) error {
	if failure != nil {
		findings = append(explain(ctx, failure), findings...)
	}
	document := struct {
		Name   string `json:"name"`
		Backup string `json:"backup,omitempty"`
		*destroy.Receipt
		findingsDocument
	}{name, backup, receipt, documentOf(findings)}
	err := a.result(document, func(out *display.Printer) {
		switch deleted := display.Count(len(receipt.Deleted), "resource"); {
		case failure != nil:
			out.Tonef(display.Bad, "Cluster %s is not fully destroyed: deleted %s. Run `hkctl destroy` again to go on.", name, deleted)
		case len(receipt.Deleted) == 0:
			out.Linef("This token's project has nothing of cluster %s to delete.", name)
		default:
			out.Tonef(display.Good, "Destroyed cluster %s: deleted %s.", name, deleted)
		}
		if len(receipt.Kept) > 0 {
			out.Linef("Still there, at %s a month without VAT:", display.Money(receipt.MonthlyCents, receipt.Currency))
			printItems(out, receipt.Kept, receipt.Currency)
		} else if failure == nil {
			out.Linef("Nothing of it bills any more.")
		}
		if backup != "" {
			except := ""
			if slices.ContainsFunc(receipt.Deleted, func(item destroy.Item) bool { return item.Kind == destroy.Volume }) {
				except = ", but not what its volumes held"
			}
			out.Linef("`hkctl restore %s` brings it back%s.", backup, except)
		}
		a.log.Findings(findings)
	})
	switch {
	case failure == nil:
		return err
	case findings.Has(finding.TokenReadOnly) && len(receipt.Deleted) == 0:
		return exitRefused
	default:
		return exitFailed
	}
}

func printItems(out *display.Printer, items []destroy.Item, currency string) {
	var rows [][]display.Cell
	for _, item := range items {
		price := ""
		if item.MonthlyCents > 0 {
			price = display.Money(item.MonthlyCents, currency)
		}
		rows = append(rows, append(display.Row(display.Plain, string(item.Kind), item.Name, price), display.Cell{Text: item.Note, Tone: display.Faint}))
	}
	out.Table("  ", rows)
}
