package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/hkctl/hkctl/controller/internal/adapter/archive"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/operator/client"
	"github.com/hkctl/hkctl/controller/internal/operator/restore"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func (a *app) restoreCommand() *cobra.Command {
	r := &recovering{app: a}
	cmd := &cobra.Command{
		Use:   "restore NAME",
		Short: "Put a cluster back to a backup: in place, on new servers, or as a second cluster",
		Long: `Put all of Kubernetes' data back to a backup's. NAME is from ` + "`hkctl backup list`" + `, or is the path of a backup's file. It shows a plan first.
On a cluster with a control plane it works while Kubernetes is down, and the cluster file, the servers and the credentials stay as they are.
With none left it creates what is missing, and needs only the backup, its key and a Hetzner token: also after a destroy, or in another project.
Closing hkctl stops nothing once the controller has begun; run the same command to go on.`,
		Example: "  hkctl restore prod-20260301-120000-scheduled\n  hkctl restore ./prod-20260301-120000-destroy" + archive.Extension +
			" --identity key.txt\n  hkctl restore --newest --as drill",
		Args: func(cmd *cobra.Command, args []string) error {
			if r.newest && len(args) > 0 {
				return errors.New("name a backup or give --newest, not both")
			} else if r.newest {
				return nil
			}
			return namedArgs("the backup or its file, or give --newest", 0)(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if len(args) > 0 {
				if r.name, r.file, err = a.nameOrFile(args[0]); err != nil {
					return err
				}
			}
			if cmd.Flags().Changed("as") && r.as == "" {
				return refuse(finding.Usage.Errorf("--as needs a name for the second cluster"))
			}
			return r.restore(cmd.Context())
		},
	}
	r.flags(cmd)
	identityFlag(cmd, &r.identity)
	cmd.Flags().BoolVar(&r.newest, "newest", false, "restore the newest backup, wherever it is kept")
	cmd.Flags().StringVar(&r.as, "as", "", "restore into a second cluster of this `NAME`, and leave the first alone")
	durationFlag(cmd, &r.bootTimeout, "boot-timeout", 5*time.Minute, "how long a new control plane may take to answer")
	return cmd
}

func (r *recovering) restore(ctx context.Context) (err error) {
	defer func() {
		if r.session != nil {
			err = r.session.explain(ctx, err)
			r.session.Close()
		}
	}()
	// away is why the cluster cannot be asked.
	var away error
	if r.session, away = r.open(ctx); away == nil {
		done := r.waitFor("looking for a controller")
		_, away = r.session.Connect(ctx)
		done()
	}
	found := finding.In(away)
	switch {
	case r.as != "":
		return r.restoreCopy(ctx, away == nil)
	case client.Lost(away), found.Has(finding.ClusterUnknown), found.Has(finding.CredentialsMissing):
		return r.rebuild(ctx, away)
	case away != nil:
		return away
	}
	return r.inPlace(ctx)
}

func (r *recovering) inPlace(ctx context.Context) error {
	status, err := r.session.CurrentStatus(ctx)
	if err != nil {
		return err
	}
	// An earlier run may have made the control plane, and stopped there.
	if r.rebuilt = status.GetRecovering(); r.rebuilt {
		done := r.waitFor("looking for backups on the workers")
		reply, _ := r.collect(ctx) // The restore says what is wrong, if it needed any of them.
		done()
		r.log.Findings(reply.GetFindings())
	}
	if err := r.chooseNewest(ctx); err != nil {
		return err
	}
	which := cmp.Or(r.name, filepath.Base(r.file))
	r.show(r.session.cluster.Name, restore.InPlace(status, which))
	return r.confirmed(ctx, fmt.Sprintf("Put cluster %s back to %s? What Kubernetes has stored since is lost.", r.session.cluster.Name, which), r.carryOut)
}

func (r *recovering) collect(ctx context.Context) (reply *hkctlv1.CollectBackupsResponse, err error) {
	ctx, cancel := context.WithTimeout(ctx, backupLimit)
	defer cancel()
	err = client.Reconnect{Limit: takeoverLimit}.Run(ctx, func(func()) (err error) {
		reply, err = r.session.backups().CollectBackups(ctx, &hkctlv1.CollectBackupsRequest{})
		return err
	})
	return reply, err
}

// chooseNewest settles what --newest means, by the list of a controller.
func (r *recovering) chooseNewest(ctx context.Context) error {
	if !r.newest {
		return nil
	}
	listed, found, err := r.listBackups(ctx, r.session)
	if err = cmp.Or(err, found.Err()); err != nil {
		return err
	} else if len(listed) == 0 {
		return refuse(finding.BackupUnknown.Errorf("the cluster has no backup"))
	}
	r.name, r.file = listed[len(listed)-1].Name, ""
	return nil
}

func (r *recovering) show(cluster string, plan *hkctlv1.Plan) {
	r.plan = plan
	r.log.Findings(plan.GetFindings())
	r.log.Plan(cluster, plan)
}
