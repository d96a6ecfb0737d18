package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hkctl/hkctl/controller/internal/operator/client"
	"github.com/hkctl/hkctl/controller/internal/operator/display"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func (a *app) statusCommand() *cobra.Command {
	var watch bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show nodes, add-ons and findings",
		Long: `Show nodes, add-ons and findings. It works while Kubernetes is down, and without a Hetzner token.
If no controller answers, it shows the servers as Hetzner sees them, and exits 1.`,
		Example: "  hkctl status\n  hkctl status --watch\n  hkctl status --name prod -o json",
		Args:    cobra.NoArgs,
		RunE: a.withCluster(func(ctx context.Context, s *session, _ []string) error {
			if watch {
				return a.watchStatus(ctx, s)
			}
			status, answered, err := s.view(ctx)
			if err != nil {
				return err
			}
			if err := a.result(display.StatusOf(status), func(out *display.Printer) { out.Status(status) }); err != nil || answered {
				return err
			}
			return exitFailed
		}),
	}
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "show it again whenever it changes")
	return cmd
}

// view returns the controller's status or, if none answers, what Hetzner shows of the cluster.
func (s *session) view(ctx context.Context) (status *hkctlv1.ClusterStatus, answered bool, err error) {
	status, err = s.CurrentStatus(ctx)
	if client.Lost(err) {
		return client.FromOutside(ctx, s.cluster, s.hetzner, err), false, nil
	}
	return status, true, err
}

func (a *app) watchStatus(ctx context.Context, s *session) error {
	if _, err := s.Connect(ctx); err != nil {
		return err
	}
	var last string
	err := s.Watch(ctx, a.reconnectWhileFollowing(), func(status *hkctlv1.ClusterStatus) (bool, error) {
		var text strings.Builder
		if a.json() {
			a.out.Into(&text).JSONLine(display.StatusOf(status))
		} else {
			a.out.Into(&text).Status(status)
			text.WriteString("\n")
		}
		if text.String() == last {
			return false, nil
		}
		last = text.String()
		clearScreen := ""
		if a.out.IsTerminal() && !a.json() && a.getenv("TERM") != "dumb" {
			clearScreen = "\x1b[H\x1b[2J"
		}
		_, err := a.env.Stdout.Write([]byte(clearScreen + last))
		return false, err
	})
	return unlessInterrupted(ctx, err)
}
