package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/operator/client"
	"github.com/hkctl/hkctl/controller/internal/operator/display"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func (a *app) nodeResetCommand() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "reset NODE",
		Short: "Reset a hung server through Hetzner, with no drain",
		Long: `Cut a server's power and start it again, through Hetzner's API. Its pods are not drained, and what it had not written to disk is lost.
It needs the Hetzner token, and works when no controller answers. For a node that works, use "hkctl node reboot".
A dedicated server is reset by the controller, through Robot.`,
		Example:           "  hkctl node reset prod-general-2",
		Args:              namedArgs("the node", 0),
		ValidArgsFunction: a.completeNode,
		RunE: a.withCluster(func(ctx context.Context, s *session, args []string) error {
			name := args[0]
			if _, err := a.project(); err != nil {
				return err
			}
			if err := a.confirm(ctx, yes, fmt.Sprintf("Reset %s in cluster %s, with no drain?", name, s.cluster.Name)); err != nil {
				return err
			}
			done := a.waitFor("resetting " + name)
			wasOff, err := s.reset(ctx, name)
			if done(); err != nil {
				return refuseBadToken(err)
			}
			document := struct {
				Reset string `json:"reset"`
			}{name}
			return a.result(document, func(out *display.Printer) {
				what := "was reset"
				if wasOff {
					what = "was off, and is powered on"
				}
				out.Linef("The server of %s %s. Follow it with `hkctl status --watch`.", name, what)
			})
		}),
	}
	yesFlag(cmd, &yes)
	return cmd
}

func (s *session) reset(ctx context.Context, name string) (wasOff bool, err error) {
	var server *hetznerapi.Server
	switch reply, allowErr := s.AllowReset(ctx, &hkctlv1.AllowResetRequest{Node: name}); {
	case reply.GetDone():
		return reply.GetWasOff(), nil
	case allowErr == nil:
		server, err = s.hetzner.Server(ctx, reply.GetServerId())
	case client.Lost(allowErr): // The hung server may be the only control plane.
		if server, err = s.hetzner.ServerNamed(ctx, name); server != nil && !hetznerdata.Owned(server.Labels, s.cluster.ID) {
			server = nil
		}
	default:
		return false, allowErr
	}
	switch {
	case err != nil:
		return false, err
	case server == nil:
		return false, refuse(finding.NodeUnknown.Errorf("this token's project has no server %q of cluster %s", name, s.cluster.Name))
	case server.Status == hetznerdata.StatusOff:
		return true, provision.PowerOn(ctx, s.hetzner, server.GetId())
	}
	return false, provision.Reset(ctx, s.hetzner, server.GetId())
}
