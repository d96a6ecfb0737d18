package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hkctl/hkctl/controller/internal/adapter/archive"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/operator/client"
	"github.com/hkctl/hkctl/controller/internal/operator/display"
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
	Verified   bool         `json:"verified,omitempty"`
	// Where its copies are.
	ControlPlanes bool     `json:"control_planes"`
	Workers       []string `json:"workers,omitempty"`
	Bucket        string   `json:"bucket,omitempty"`
	File          string   `json:"file,omitempty"`
}

func backupOf(b *hkctlv1.Backup) backupDocument {
	at, kind, _ := archive.ParseName(b.GetName())
	return backupDocument{
		Name: b.GetName(), Time: at, Kind: kind, Size: b.GetSize(), Revision: b.GetRevision(), K3sVersion: b.GetK3SVersion(),
		ControlPlanes: b.GetSha256() != "", Workers: b.GetWorkers(), Bucket: b.GetBucket(), Verified: b.GetVerified(),
	}
}

func (b backupDocument) places() string {
	var places []string
	if b.ControlPlanes {
		places = append(places, "control planes")
	}
	if len(b.Workers) > 0 {
		places = append(places, "workers")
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
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := a.open(cmd.Context())
			if err != nil {
				if kept := a.keptHere(); len(kept) > 0 && finding.In(err).Has(finding.ClusterUnknown) {
					a.log.Linef("The cluster is gone, or this machine has no credential for it. These backups are kept here.")
					return a.printBackups(kept, nil)
				}
				return err
			}
			defer s.Close()
			listed, found, err := a.listBackups(cmd.Context(), s)
			if err != nil {
				return s.explain(cmd.Context(), err)
			}
			return a.printBackups(listed, found)
		},
	}
	ignoredYesFlag(cmd)
	return cmd
}

// listBackups also returns why the list may be incomplete.
func (a *app) listBackups(ctx context.Context, s *session) ([]backupDocument, finding.List, error) {
	reply, err := s.backups().ListBackups(ctx, &hkctlv1.ListBackupsRequest{})
	listed, found := reply.GetBackups(), finding.List(reply.GetFindings())
	if client.Lost(err) {
		a.log.Linef("No controller answers, so backups that are only on the cluster's servers are left out. `hkctl restore --newest` looks there too.")
		_, listed, err = a.listBucket(ctx, s.cluster)
		found = finding.Explain(err, finding.BucketFailing)
	} else if err != nil {
		return nil, nil, err
	}
	folder, _ := a.home() // With none, there is no copy.
	return withCopies(listed, string(folder.Backups(s.cluster))), found, nil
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
