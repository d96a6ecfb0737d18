package cli

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/operator/display"
	"github.com/hkctl/hkctl/controller/internal/operator/osimage"
)

func (a *app) imageCommand() *cobra.Command {
	return parent("image", "Build, list and prune the snapshots that MicroOS and Leap Micro nodes boot from",
		a.imageBuildCommand(), a.imageListCommand(), a.imagePruneCommand())
}

// imagesDocument is what each image command prints with -o json: what it built, found or deleted.
type imagesDocument struct {
	Images []osimage.Snapshot `json:"images"`
}

func (a *app) imageListCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Short:   "List the project's hkctl snapshots",
		Example: "  hkctl image list",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, snapshots, err := a.listSnapshots(cmd.Context())
			if err != nil {
				return err
			}
			return a.result(imagesDocument{snapshots}, func(out *display.Printer) {
				if len(snapshots) == 0 {
					out.Linef("The project has no hkctl snapshot. `hkctl image build` makes one.")
					return
				}
				printSnapshots(out, snapshots)
			})
		},
	}
}

func (a *app) imagePruneCommand() *cobra.Command {
	var yes bool
	var keep uint
	command := &cobra.Command{
		Use:   "prune",
		Short: "Delete old snapshots that no server uses",
		Long: `Delete old hkctl snapshots.

It keeps the newest of each operating system and architecture, those with delete protection,
and every snapshot of an hkctl version that some server in the project was made from.`,
		Example: "  hkctl image prune\n  hkctl image prune --keep 0 --yes",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			hetzner, snapshots, err := a.listSnapshots(cmd.Context())
			if err != nil {
				return err
			}
			stale := osimage.Stale(snapshots, int(min(keep, uint(len(snapshots)))))
			if len(stale) > 0 {
				printSnapshots(a.log, stale)
				if err := a.confirm(cmd.Context(), yes, "Delete "+display.Count(len(stale), "snapshot")+"?"); err != nil {
					return err
				}
			}
			for _, s := range stale {
				if err := osimage.Delete(cmd.Context(), hetzner, s); err != nil {
					return refuseBadToken(err)
				}
			}
			return a.result(imagesDocument{stale}, func(out *display.Printer) {
				out.Linef("Deleted %s, and kept %d.", display.Count(len(stale), "snapshot"), len(snapshots)-len(stale))
			})
		},
	}
	yesFlag(command, &yes)
	command.Flags().UintVar(&keep, "keep", 1, "how many to keep of each operating system and architecture")
	return command
}

func (a *app) listSnapshots(ctx context.Context) (*hetznerapi.Client, []osimage.Snapshot, error) {
	project, err := a.project()
	if err != nil {
		return nil, nil, err
	}
	snapshots, err := osimage.List(ctx, project.Client)
	return project.Client, snapshots, refuseBadToken(err)
}

func printSnapshots(out *display.Printer, snapshots []osimage.Snapshot) {
	rows := [][]display.Cell{display.Row(display.Faint, "ID", "OS", "ARCH", "VERSION", "CREATED", "SIZE", "SERVERS", "STATE")}
	for _, s := range snapshots {
		state := "ready"
		if !s.Ready {
			state = "not ready"
		} else if s.Protected {
			state = "protected"
		}
		rows = append(rows, display.Row(display.Plain, strconv.FormatInt(s.ID, 10), string(s.OS), s.Arch, s.Version,
			s.Created.UTC().Format(time.DateOnly), fmt.Sprintf("%.1f GB", s.SizeGB), strconv.Itoa(s.Servers), state))
	}
	out.Table("", rows)
}
