package cli

import (
	"bytes"
	"context"

	"github.com/spf13/cobra"

	"github.com/hkctl/hkctl/controller/internal/model/config"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/operator/display"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func (a *app) configCommand() *cobra.Command {
	const example = "  hkctl config export --name prod > prod.yaml"
	cmd := parent("config", "Work with the cluster file of a running cluster", &cobra.Command{
		Use:     "export",
		Short:   "Print the cluster file that was last applied",
		Long:    "Print the cluster file that was last applied. Each secret in it becomes a reference to an environment variable.",
		Example: example,
		Args:    cobra.NoArgs,
		RunE: a.withCluster(func(ctx context.Context, s *session, _ []string) error {
			cluster, err := s.liveSpec(ctx)
			if err != nil {
				return err
			}
			file := config.Write(cluster)
			if bytes.Contains(file, []byte(spec.Hidden)) {
				a.log.Tonef(display.Caution, "Some values read %s, since they may be secret. Put them back before you apply this file.", spec.Hidden)
			}
			return a.yamlResult(file)
		}),
	})
	cmd.Example = example
	return cmd
}

// liveSpec returns the cluster file that was last applied, without its secrets.
func (s *session) liveSpec(ctx context.Context) (*spec.Cluster, error) {
	described, err := s.Describe(ctx, &hkctlv1.DescribeRequest{WithText: true})
	if err != nil {
		return nil, err
	}
	return spec.Unmarshal(described.GetRevision().GetSpec())
}
