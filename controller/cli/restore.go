package cli

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/hkctl/hkctl/controller/internal/adapter/archive"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/operator/client"
)

func (a *app) restoreCommand() *cobra.Command {
	r := &recovering{app: a}
	cmd := r.command(&cobra.Command{
		Use:   "restore NAME",
		Short: "Put Kubernetes back to a backup, on the cluster's control planes or on new ones",
		Long: `Put all of Kubernetes' data back to a backup's. NAME is from ` + "`hkctl backup list`" + `, or is the path of a downloaded backup.

It works while Kubernetes is down. The cluster file, the servers and the credentials stay as they are now.
If every control plane was deleted, it creates new ones, and takes those three from the newest backup.
Closing hkctl stops nothing once the controller has begun; run the same command to go on.`,
		Example: "  hkctl restore prod-20260301-120000-scheduled\n  hkctl restore ./prod-20260301-120000-scheduled" + archive.Extension + " --yes",
		Args:    namedArgs("the backup, or its file", 0),
	}, func(ctx context.Context, args []string) error { return r.restore(ctx, args[0]) })
	cmd.Flags().StringVar(&r.identity, "identity", "", "a file with an age key that opens the backup, if no controller is left and HKCTL_HOME has none")
	durationFlag(cmd, &r.bootTimeout, "boot-timeout", 5*time.Minute, "how long a new control plane may take to answer")
	return cmd
}

func (r *recovering) restore(ctx context.Context, which string) error {
	if _, _, isName := archive.ParseName(which); isName {
		r.name = which
	} else if info, err := os.Stat(r.path(which)); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
		r.file = r.path(which)
	} else {
		return refuse(finding.BackupUnknown.Errorf("%q is neither the name of a backup nor a file that holds one", which))
	}
	done := r.waitFor("looking for a controller")
	_, err := r.session.Connect(ctx)
	if done(); client.Lost(err) {
		return r.rebuild(ctx, err)
	} else if err != nil {
		return err
	}
	return r.confirmed(ctx, fmt.Sprintf("Put cluster %s back to %s? What Kubernetes has stored since is lost.", r.session.cluster.Name, which), r.carryOut)
}
