package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hkctl/hkctl/controller/internal/model/config"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/operator/display"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func (a *app) configCommand() *cobra.Command {
	const example = "  hkctl config export > cluster.yaml\n  hkctl config export --name prod --revision 7 > before.yaml"
	var revision uint64
	request := new(hkctlv1.ExportRequest)
	export := &cobra.Command{
		Use:     "export",
		Short:   "Print the cluster file that was last applied, or an earlier one",
		Long:    "Print the cluster file that was last applied, or an earlier one. Each secret in it is a reference: the one that was applied, or else to an environment variable.\nAn admin gets the plain values, manifests and files as they were written, with any secret among them. A viewer gets none of their text.",
		Example: example,
		Args:    cobra.NoArgs,
		PreRun: func(cmd *cobra.Command, _ []string) {
			if a.writesClusterFile = true; cmd.Flags().Changed("revision") {
				request.Revision = &revision
			}
		},
		RunE: a.withCluster(func(ctx context.Context, s *session, _ []string) error {
			cluster, err := s.exportedSpec(ctx, request)
			if err != nil {
				return err
			}
			return a.yamlResult(a.exportFile(cluster))
		}),
	}
	export.Flags().Uint64Var(&revision, "revision", 0, "print this revision, of those that hkctl history lists")
	cmd := parent("config", "Work with the cluster file of a running cluster", export)
	cmd.Example = example
	return cmd
}

// exportFile writes the file, and says what it needs before it can be applied.
func (a *app) exportFile(cluster *spec.Cluster) (file []byte) {
	cluster.ReferToSecrets()
	if withheld := cluster.DropHidden(); len(withheld) > 0 {
		a.log.Tonef(display.Caution, "The cluster withheld what may be secret: %s. Put it back before you apply this file.", display.Some(withheld, 5, ", "))
		file = []byte("# These may be secret, and were withheld. Put them back before you apply this file.\n")
		for _, path := range withheld {
			file = fmt.Appendf(file, "#   %s\n", display.Safe(path))
		}
	}
	if variables := config.NameSecrets(cluster); len(variables) > 0 {
		a.log.Linef("Secrets that stood in the file itself now come from these variables: %s.", strings.Join(variables, ", "))
	}
	return append(file, config.Export(cluster)...)
}

func (s *session) exportedSpec(ctx context.Context, request *hkctlv1.ExportRequest) (*spec.Cluster, error) {
	exported, err := s.Export(ctx, request)
	if status.Code(err) == codes.Unimplemented && request.Revision == nil {
		return s.liveSpec(ctx) // The apply that updates an older controller needs this file.
	} else if err != nil {
		return nil, err
	}
	return spec.Unmarshal(exported.GetSpec())
}

// liveSpec returns the cluster file that was last applied, without its secrets.
func (s *session) liveSpec(ctx context.Context) (*spec.Cluster, error) {
	described, err := s.Describe(ctx, &hkctlv1.DescribeRequest{WithText: true})
	if err != nil {
		return nil, err
	}
	return spec.Unmarshal(described.GetRevision().GetSpec())
}
