package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/hkctl/hkctl/controller/internal/adapter/archive"
	"github.com/hkctl/hkctl/controller/internal/adapter/blobs"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/operator/client"
	"github.com/hkctl/hkctl/controller/internal/operator/display"
	"github.com/hkctl/hkctl/controller/internal/operator/home"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// backupLimit outlasts the controller's own limits on a snapshot and a transfer, whose messages are better.
const backupLimit = 45 * time.Minute

// takeoverLimit outlasts one controller's taking over from another.
const takeoverLimit = time.Minute

func (a *app) backupCommand() *cobra.Command {
	return parent("backup", "Make, list, verify, download and delete backups of etcd and the cluster record",
		a.backupCreateCommand(), a.backupListCommand(), a.backupVerifyCommand(), a.backupDownloadCommand(), a.backupDeleteCommand())
}

func (s *session) backups() hkctlv1.BackupServiceClient { return hkctlv1.NewBackupServiceClient(s) }

func (a *app) backupCreateCommand() *cobra.Command {
	var noCopy bool
	cmd := &cobra.Command{
		Use:   "create",
		Short: "Make a backup now",
		Long: `Make a backup now, and keep it until it is deleted.

It is stored on every control plane and in the bucket of backup.s3. With no bucket, two workers and HKCTL_HOME keep a copy.`,
		Example: "  hkctl backup create\n  hkctl backup create -o json | jq -r .name",
		Args:    cobra.NoArgs,
		RunE:    a.withCluster(func(ctx context.Context, s *session, _ []string) error { return a.createBackup(ctx, s, !noCopy) }),
	}
	ignoredYesFlag(cmd)
	cmd.Flags().BoolVar(&noCopy, "no-copy", false, "keep no copy on this machine, even with no bucket")
	return cmd
}

// askForBackup has the active controller make one.
func (a *app) askForBackup(ctx context.Context, s *session, kind archive.Kind) (reply *hkctlv1.CreateBackupResponse, err error) {
	// A repeat after a takeover costs at worst a second backup.
	if _, err = s.Connect(ctx); err == nil {
		err = client.Reconnect{Limit: takeoverLimit}.Run(ctx, func(func()) (err error) {
			reply, err = s.backups().CreateBackup(ctx, &hkctlv1.CreateBackupRequest{Kind: string(kind)})
			return err
		})
	}
	return reply, err
}

func (a *app) createBackup(ctx context.Context, s *session, copyHere bool) error {
	limited, cancel := context.WithTimeout(ctx, backupLimit)
	defer cancel()
	done := a.waitFor("making a backup")
	reply, err := a.askForBackup(limited, s, archive.Manual)
	if done(); err != nil {
		return err
	}
	a.saveBackupKey(ctx, s)
	made, found := backupOf(reply.GetBackup()), finding.List(reply.GetFindings())
	if copyHere && made.Bucket == "" {
		done := a.waitFor("copying " + made.Name + " to this machine")
		made.File, err = a.saveLocalCopy(limited, s, made.Name)
		if done(); err != nil {
			found = append(found, finding.BackupSkipped.Newf("%s could not be copied to this machine: %s", made.Name, client.Reason(err)))
		}
	}
	err = a.result(struct {
		backupDocument
		Findings []display.Finding `json:"findings,omitempty"`
	}{made, display.FindingsOf(found)}, func(out *display.Printer) {
		a.log.Findings(found)
		out.Tonef(display.Good, "Made %s (%s). It is kept on: %s.", made.Name, byteSize(made.Size), made.places())
	})
	if err == nil && found.HasError() {
		return exitFailed
	}
	return err
}

// readBackup streams an archive from the controller, until the context ends.
func (s *session) readBackup(ctx context.Context, name string) (io.Reader, error) {
	stream, err := s.backups().ReadBackup(ctx, &hkctlv1.ReadBackupRequest{Name: name})
	if err != nil {
		return nil, err
	}
	return blobs.Chunks(nil, func() ([]byte, error) {
		message, err := stream.Recv()
		return message.GetChunk(), err
	}), nil
}

func (a *app) backupDownloadCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "download NAME [FILE]",
		Short:   "Save a backup, still encrypted, in a new file or in a folder",
		Example: "  hkctl backup download prod-20260301-120000-scheduled\n  hkctl restore ./prod-20260301-120000-scheduled" + archive.Extension,
		Args:    namedArgs("the backup", 1),
		RunE: a.withCluster(func(ctx context.Context, s *session, args []string) error {
			name, file := args[0], args[0]+archive.Extension
			if _, _, ok := archive.ParseName(name); !ok {
				return refuse(finding.BackupUnknown.Errorf("%q is not the name of a backup", name))
			}
			if len(args) == 2 {
				if info, err := os.Stat(a.path(args[1])); err == nil && info.IsDir() {
					file = filepath.Join(args[1], file)
				} else {
					file = args[1]
				}
			}
			if _, err := os.Lstat(a.path(file)); !errors.Is(err, fs.ErrNotExist) {
				return refuse(finding.FileExists.Errorf("%s exists already", file))
			}
			limited, cancel := context.WithTimeout(ctx, backupLimit)
			defer cancel()
			done := a.waitFor("downloading " + name)
			content, err := s.readBackup(limited, name)
			if err == nil {
				err = home.WriteWhole(a.path(file), content)
			}
			if done(); err != nil {
				return err
			}
			a.saveBackupKey(ctx, s)
			return a.result(struct {
				Name string `json:"name"`
				File string `json:"file"`
			}{name, file}, func(out *display.Printer) { out.Tonef(display.Good, "Saved %s.", file) })
		}),
	}
}

func (a *app) backupDeleteCommand() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:     "delete NAME",
		Short:   "Delete a backup from the cluster, the bucket and HKCTL_HOME",
		Example: "  hkctl backup delete prod-20260301-120000-manual",
		Args:    namedArgs("the backup", 0),
		RunE: a.withCluster(func(ctx context.Context, s *session, args []string) error {
			name := args[0]
			if err := a.confirm(ctx, yes, fmt.Sprintf("Delete every copy of the backup %s?", name)); err != nil {
				return err
			}
			_, err := s.backups().DeleteBackup(ctx, &hkctlv1.DeleteBackupRequest{Name: name})
			if path := a.localCopy(s, name); path != "" && (err == nil || finding.In(err).Has(finding.BackupUnknown)) {
				err = os.Remove(path)
			}
			if err != nil {
				return err
			}
			return a.result(struct {
				Name string `json:"name"`
			}{name}, func(out *display.Printer) { out.Tonef(display.Good, "Deleted %s.", name) })
		}),
	}
	yesFlag(cmd, &yes)
	return cmd
}
