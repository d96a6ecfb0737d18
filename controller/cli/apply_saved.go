package cli

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/operator/savedplan"
)

// readSavedPlan reads the file that --plan names. Unless -f is given, the cluster file is the one that was planned.
func (r *applying) readSavedPlan(cmd *cobra.Command, path string) (err error) {
	if !cmd.Flags().Changed("plan") {
		return nil
	}
	if r.approved, err = savedplan.Read(r.path(path)); err != nil {
		return refuse(err)
	}
	if _, err := os.Stat(r.path(r.approved.ClusterFile)); err == nil && !cmd.Flags().Changed("file") {
		r.file = r.approved.ClusterFile
	}
	return nil
}

// checkSavedPlan refuses unless the plan that was just made is the saved one.
func (r *applying) checkSavedPlan() error {
	if err := r.approved.CheckBasis(r.basis(), r.baseAuthor); err != nil {
		return refuse(err)
	}
	return refuse(r.approved.CheckChanges(r.plan))
}

// overtaken makes a refusal of a conflict, which says that the saved plan is stale and that nothing was changed.
func (r *applying) overtaken(err error) error {
	if r.approved != nil && finding.In(err).Has(finding.ApplyConflict) {
		return refuse(err)
	}
	return err
}

func (p *proposal) basis() savedplan.Basis {
	if p.session == nil {
		return savedplan.Basis{Cluster: p.cluster.Name}
	}
	return savedplan.Basis{Cluster: p.cluster.Name, ClusterID: p.saved.ID, Revision: p.base}
}

func (a *app) savePlan(p *proposal, path string) error {
	file, err := savedplan.New(a.file, p.cluster, p.basis(), p.plan, p.forViewer)
	if err != nil {
		return err
	}
	return refuse(file.Write(a.path(path)))
}
