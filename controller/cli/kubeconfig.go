package cli

import (
	"context"

	"github.com/spf13/cobra"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func (a *app) kubeconfigCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "kubeconfig",
		Short:   "Print a kubeconfig",
		Long:    "Print a kubeconfig. It holds a key to the cluster, so keep it from other users. kubectl reads the JSON form too.\nIt has your credential's role, and ends when that does, after a year, or with hkctl rotate k3s-ca.",
		Example: "  hkctl kubeconfig > kubeconfig.yaml\n  kubectl --kubeconfig kubeconfig.yaml get nodes",
		Args:    cobra.NoArgs,
		PreRunE: a.keepOutputPrivate,
		RunE: a.withCluster(func(ctx context.Context, s *session, _ []string) error {
			reply, err := s.Kubeconfig(ctx, &hkctlv1.KubeconfigRequest{})
			if err != nil {
				return err
			}
			a.noteClosedAPI(ctx, s)
			return a.yamlResult(reply.GetKubeconfig())
		}),
	}
}
