package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hkctl/hkctl/controller/internal/archive"
	"github.com/hkctl/hkctl/controller/internal/bucket"
	"github.com/hkctl/hkctl/controller/internal/client"
	"github.com/hkctl/hkctl/controller/internal/config"
	"github.com/hkctl/hkctl/controller/internal/display"
	"github.com/hkctl/hkctl/controller/internal/finding"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// backupDocument is a backup as -o json prints it.
type backupDocument struct {
	Name       string       `json:"name"`
	Time       time.Time    `json:"time"`
	Kind       archive.Kind `json:"kind"`
	Size       int64        `json:"size"`
	Revision   uint64       `json:"revision,omitempty"`
	K3sVersion string       `json:"k3s_version,omitempty"`
	// Where its copies are.
	ControlPlanes bool   `json:"control_planes"`
	Bucket        string `json:"bucket,omitempty"`
	File          string `json:"file,omitempty"`
}

func backupOf(b *hkctlv1.Backup) backupDocument {
	at, kind, _ := archive.ParseName(b.GetName())
	return backupDocument{
		Name: b.GetName(), Time: at, Kind: kind, Size: b.GetSize(), Revision: b.GetRevision(), K3sVersion: b.GetK3SVersion(),
		ControlPlanes: b.GetSha256() != "", Bucket: b.GetBucket(),
	}
}

func (b backupDocument) places() string {
	var places []string
	if b.ControlPlanes {
		places = append(places, "control planes")
	}
	if b.Bucket != "" {
		places = append(places, "bucket")
	}
	if b.File != "" {
		places = append(places, "this machine")
	}
	return strings.Join(places, ", ")
}

func byteSize(bytes int64) string {
	if bytes < 1<<20 {
		return fmt.Sprintf("%d KiB", (bytes+1023)>>10)
	}
	return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20))
}

func (a *app) backupListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the backups, oldest first",
		Long:    "List the backups, oldest first. If no controller answers, it lists those in the cluster file's bucket and on this machine.",
		Example: "  hkctl backup list\n  hkctl backup list -o json | jq -r '.backups[-1].name'",
		Args:    cobra.NoArgs,
		RunE: a.withCluster(func(ctx context.Context, s *session, _ []string) error {
			reply, err := s.backups().ListBackups(ctx, &hkctlv1.ListBackupsRequest{})
			listed, found := reply.GetBackups(), finding.List(reply.GetFindings())
			if client.Lost(err) {
				a.log.Linef("No controller answers, so backups that are only on the control planes are left out.")
				_, listed, err = a.listBucket(ctx, s)
				found = finding.Explain(err, finding.BucketFailing)
			} else if err != nil {
				return err
			}
			return a.printBackups(a.withShelved(s, listed), found)
		}),
	}
	idleYesFlag(cmd)
	return cmd
}

func (a *app) printBackups(backups []backupDocument, found finding.List) error {
	err := a.result(struct {
		Backups  []backupDocument  `json:"backups"`
		Findings []display.Finding `json:"findings,omitempty"`
	}{backups, display.FindingsOf(found)}, func(out *display.Printer) {
		a.log.Findings(found)
		rows := [][]display.Cell{display.Row(display.Faint, "NAME", "SIZE", "K3S", "KEPT ON")}
		for _, b := range backups {
			rows = append(rows, display.Row(display.Plain, b.Name, byteSize(b.Size), b.K3sVersion, b.places()))
		}
		if len(backups) > 0 {
			out.Table("", rows)
		} else if len(found) == 0 {
			a.log.Linef("There is no backup yet. `hkctl backup create` makes one.")
		}
	})
	if err == nil && found.HasError() {
		return exitFailed
	}
	return err
}

// listBucket reads the cluster file's bucket from this machine. It returns nil if there is no file, or that names no bucket.
func (a *app) listBucket(ctx context.Context, s *session) (*bucket.Bucket, []*hkctlv1.Backup, error) {
	if _, err := os.Stat(a.path(a.file)); errors.Is(err, fs.ErrNotExist) && a.file == defaultFile {
		return nil, nil, nil
	}
	cluster, _, err := a.load()
	if err != nil || cluster.Name != s.cluster.Name || cluster.Backup.S3 == nil {
		return nil, nil, err
	}
	// The file's other secrets are of no use here.
	unread := slices.DeleteFunc(config.Resolve(cluster, a.path(a.file), a.env.LookupEnv), func(f *hkctlv1.Finding) bool {
		return !strings.HasPrefix(f.GetPath(), "backup.")
	})
	if unread.HasError() {
		return nil, nil, refuse(unread.Err())
	}
	remote, err := bucket.Of(cluster, s.cluster.ID, a.env.Transport)
	if err != nil {
		return nil, nil, err
	}
	listed, err := remote.List(ctx)
	return remote, listed, err
}

// shelved returns the path of this machine's copy of a backup, or "" if it has none.
func (a *app) shelved(s *session, name string) string {
	folder, err := a.home()
	if _, _, ok := archive.ParseName(name); err != nil || !ok {
		return ""
	}
	path := folder.Shelf(s.cluster).Path(name + archive.Extension)
	if _, err := os.Stat(path); err != nil {
		return ""
	}
	return path
}

// withShelved adds this machine's copies to a list, and sorts it.
func (a *app) withShelved(s *session, listed []*hkctlv1.Backup) []backupDocument {
	backups := []backupDocument{}
	for _, b := range listed {
		backups = append(backups, backupOf(b))
	}
	var entries []os.DirEntry
	if folder, err := a.home(); err == nil {
		entries, _ = os.ReadDir(string(folder.Shelf(s.cluster))) // There is no folder before the first copy.
	}
	for _, entry := range entries {
		name := strings.TrimSuffix(entry.Name(), archive.Extension)
		info, err := entry.Info()
		path := a.shelved(s, name)
		if err != nil || path == "" {
			continue
		}
		i := slices.IndexFunc(backups, func(b backupDocument) bool { return b.Name == name })
		if i < 0 {
			i, backups = len(backups), append(backups, backupOf(&hkctlv1.Backup{Name: name, Size: info.Size()}))
		}
		backups[i].File = path
	}
	slices.SortFunc(backups, func(x, y backupDocument) int { return strings.Compare(x.Name, y.Name) })
	return backups
}
